"""What an agent can say about its own learning. Asking never changes what it learns."""

import contextlib
from collections.abc import Callable, Iterator, Set

from rlbuf.core.data import Batch
from rlbuf.core.data.extras import CARRY
from rlbuf.core.registry import is_built_in

from .acting import Policy
from .base import Agent
from .devices import generator_states, set_generator_states
from .networks.optim import Adam
from .policy.actor import evaluating

_MEANINGS = frozenset({"build", "act", "choose", "prepare"})


def _ours(
    agent: Agent, method: str, unless: Set[str] = _MEANINGS
) -> Callable[..., dict[str, float]] | None:
    """The method, if it is ours and no subclass has changed what the networks mean."""
    for kind in type(agent).__mro__:
        if vars(kind).keys() & {method, *unless}:
            return getattr(agent, method) if method in vars(kind) and is_built_in(kind) else None
    return None


@contextlib.contextmanager
def _undisturbed(agent: Agent) -> Iterator[None]:
    """Users' networks may draw noise even when evaluated."""
    ours, torchs = agent.rng.bit_generator.state, generator_states()
    with evaluating(agent):
        yield
    agent.rng.bit_generator.state = ours
    set_generator_states(torchs)


def of_updates(agent: Agent) -> dict[str, float]:
    """Each optimiser's gradient norm."""
    return {
        f"train/{name}_grad_norm".replace("adam_", "").replace("optimizer_", ""): float(norm)
        for name, part in vars(agent).items()
        if isinstance(part, Adam) and (norm := part.grad_norm) is not None
    }


def of_exploring(agent: Agent) -> dict[str, float]:
    metrics = _ours(agent, "exploring_metrics", unless={"act", "choose"})
    return metrics() if metrics else {}


def of_values(agent: Agent, rows: Batch) -> dict[str, float]:
    """The return that the agent expects from these rows, and what followed them.

    The rows' rewards are sums over many steps. Where one stops before its episode's end, the rest
    is taken to be like the mean of them all, so the realised return owes nothing to the agent.
    """
    figures = {}
    if (seen := 1 - float(rows.discount.mean())) > 0:
        figures["train/realized_return"] = float(rows.reward.mean()) / seen
    if _ours(agent, "state_value"):
        policy = Policy(agent)
        carry = rows.extras[CARRY] if CARRY in rows.extras else policy.start(len(rows.ids))
        with _undisturbed(agent):
            figures["train/q"] = float(policy.value(carry, rows.obs).mean())
    return figures


def of_rollout(agent: Agent, rows: Batch) -> dict[str, float]:
    """For rows of a rollout that has been learned from."""
    if not (metrics := _ours(agent, "rollout_metrics")):
        return {}
    with _undisturbed(agent):
        return metrics(rows)
