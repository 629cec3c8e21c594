"""What rlbuf 0.1.0 offered to agents, as thin layers over today's seams. Keep all such here."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import Field
from torch import nn

from rlbuf.buffers.data import Array, Nested, leaves

from .networks import Head
from .policy import Decision, Mode, Policy
from .settings import Settings


class LogSettings(Settings):
    """Every saved spec of ddpg, td3 and bc has these, which only `rlbuf.recsys` reads."""

    state_encoder: str = Field("flat", description="On a log: flat, gru, attention, or your own.")
    dropout: float = Field(0.5, ge=0, lt=1, description="On a log: the share of the state dropped.")
    negatives: int = Field(
        2048, ge=1, description="On a log: items sampled for the softmax, if there are more."
    )


class StateEncoder(nn.Module):
    """Turns histories into `size` numbers each, and is trained with the agent.

    `forward` gets embeddings (rows, length, width), ratings (rows, length) and a boolean mask of
    the real steps. The newest step is last, and padding is zeros in front.
    """

    role = "state_encoder"
    kind = ""
    size: int

    def __init__(self, length: int, width: int) -> None:
        super().__init__()


class ReleasedMethods:
    """A base of `Agent`. Nothing in rlbuf calls these, unless a subclass overrides them."""

    on_policy: ClassVar[bool] = False
    """True stands for `learns_by = "rollouts"`."""

    def act(self: Any, obs: Nested) -> Nested:
        return self.policy_class(self)((), obs, None, "greedy")[1]

    def explore(
        self: Any, obs: Nested, rows: int, at_random: bool = False
    ) -> tuple[Nested, Nested]:
        _, actions, extras = self.policy_class(self)(
            (), obs, None, "random" if at_random else "explore"
        )
        return actions, extras

    def extras_like(self) -> dict[str, Nested]:
        return {}

    def deterministic_actor(self: Any, outputs: int | None = None) -> tuple[nn.Module, Head]:
        networks = self._factory
        return networks.actor(outputs or self.actions.size, self.network), networks.head() or Head()

    def history_network(self: Any, outputs: int, extra_inputs: int = 0) -> Any:
        return self.network(outputs, extra_inputs)


class OverridingPolicy(Policy):
    """For a subclass with an `act` or an `explore` of its own."""

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self._methods: ReleasedMethods = agent
        self._usual: Policy = agent.policy_class(agent)

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        if mode in ("sample", "greedy"):
            return carry, self._methods.act(obs), {}
        return carry, *self._methods.explore(obs, len(next(leaves(obs))[1]), mode == "random")

    def absorb(self, obs: Nested) -> None:
        self._usual.absorb(obs)

    def extras(self, carry: Nested, obs: Nested, codes: Array) -> dict[str, Nested]:
        return self._usual.extras(carry, obs, codes) | self._methods.extras_like()


def overrides_acting(agent: ReleasedMethods) -> bool:
    names: Sequence[str] = ("act", "explore")
    return any(getattr(type(agent), name) is not getattr(ReleasedMethods, name) for name in names)


def usual_schedule(agent: Any) -> str:
    """An agent class's `learns_by`, unless it sets one of the flags that came before that."""
    flags = {"on_policy": "rollouts", "one_step": "one_step", "needs_data": "offline"}
    for kind in agent.__mro__[: agent.__mro__.index(ReleasedMethods)]:
        for flag, name in flags.items():
            if flag in vars(kind) and (vars(kind)[flag] or name == agent.learns_by):
                return name if vars(kind)[flag] else "replay"
    return str(agent.learns_by)
