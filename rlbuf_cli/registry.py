"""The named parts that a spec can ask for. Validation, `rlbuf list` and the reference read this."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from pydantic import BaseModel

Role = Literal["agent", "sampler", "view", "encoder", "step"]
C = TypeVar("C", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    factory: Any

    @property
    def summary(self) -> str:
        return " ".join(inspect.cleandoc(self.factory.__doc__ or "").split("\n\n")[0].split())

    @property
    def is_builtin(self) -> bool:
        return bool(self.factory.__module__.startswith("rlbuf."))

    @functools.cached_property
    def settings(self) -> type[BaseModel]:
        """An agent declares its model. A buffer's parts know no pydantic, so theirs is derived."""
        import pydantic

        if not dataclasses.is_dataclass(self.factory):
            return typing.cast("type[BaseModel]", self.factory.Settings)
        hints = typing.get_type_hints(self.factory)
        fields: dict[str, Any] = {}
        for field in dataclasses.fields(self.factory):
            if field.init and field.metadata.get("in_spec", True):
                default: Any = ... if field.default is dataclasses.MISSING else field.default
                if field.default_factory is not dataclasses.MISSING:
                    default = field.default_factory()
                info = pydantic.Field(default, description=field.metadata.get("help"))
                fields[field.name] = (hints[field.name], info)
        config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
        return pydantic.create_model(self.name, __config__=config, **fields)


@functools.cache
def entries(role: Role) -> dict[str, Entry]:
    """The parts with this role, by name. Only agents cost the import of torch."""
    if role == "agent":
        from rlbuf import agents

        builtin = (
            agents.DDPG,
            agents.TD3,
            agents.SAC,
            agents.DQN,
            agents.PPO,
            agents.DDPGWorker,
            agents.BC,
        )
        return {agent.kind: Entry(agent.kind, agent) for agent in builtin}
    if role == "encoder":
        from rlbuf.agents.nn.history import FlatEncoder, GRUEncoder

        return {encoder.kind: Entry(encoder.kind, encoder) for encoder in (FlatEncoder, GRUEncoder)}
    if role == "step":
        return {}
    from rlbuf import buffers

    samplers = (
        buffers.Uniform, buffers.Prioritized, buffers.Rank, buffers.PSER, buffers.LAP, buffers.TopK
    )  # fmt: skip
    views = (buffers.Sequence, buffers.FrameStack, buffers.Hindsight)
    parts: tuple[Any, ...] = samplers if role == "sampler" else views
    return {part.kind: Entry(part.kind, part) for part in parts}


def _role_of(part: Any) -> Role:
    from rlbuf.buffers import Sampler

    if inspect.isfunction(part):
        return "step"
    if isinstance(part, type) and issubclass(part, Sampler):
        return "sampler"
    from rlbuf.agents import Agent, StateEncoder

    if isinstance(part, type) and issubclass(part, Agent | StateEncoder):
        return "agent" if issubclass(part, Agent) else "encoder"
    raise TypeError(f"{part!r} is neither a Sampler nor an Agent, a StateEncoder or a function")


def register(name: str) -> Callable[[C], C]:
    """Lets a spec name a `Sampler`, an `Agent`, a `StateEncoder` or a log's preparation step."""
    if not isinstance(name, str) or not name:
        raise TypeError("register needs a name, as in @register('my_sampler')")

    def add(part: Any) -> Any:
        role = _role_of(part)
        taken = entries(role).get(name)
        if taken is not None and taken.is_builtin:
            raise ValueError(f"rlbuf already has the {role} {name!r}: choose another name")
        needed = {"rollout_steps", "epochs"}
        if role == "agent" and part.on_policy and not needed <= set(part.Settings.model_fields):
            raise TypeError("an on-policy agent's Settings need rollout_steps and epochs")
        if role == "sampler" and "__dataclass_fields__" not in vars(part):
            dataclasses.dataclass(eq=False)(part)
        part.kind = name
        entries(role)[name] = Entry(name, part)
        return part

    return add
