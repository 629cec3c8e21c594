"""The named parts that a spec can ask for. Validation, `rlbuf list` and the reference read this."""

from __future__ import annotations

import dataclasses
import functools
import importlib.metadata
import inspect
import pkgutil
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from rlbuf.core import startup
from rlbuf.core.registry import PARTS, enrol

if TYPE_CHECKING:
    from pydantic import BaseModel

C = TypeVar("C", bound=Callable[..., object])

# Imported when their role is first asked for. Samplers and views enrol themselves.
_BUILT_IN = {
    "agent": ("rlbuf.agents", "DDPG TD3 TD7 SAC DQN PPO DDPGWorker BC IQL"),
    "schedule": ("rlbuf.training.schedules.base", "Replay Rollouts OneStep Offline"),
    "task": ("rlbuf.training.tasks.transitions", "Transitions"),
}


def parts(role: str, plug_ins: bool = True) -> dict[str, Any]:
    """By name. Packages add theirs through the entry point group `rlbuf.ROLEs`."""
    _enrol_ours(role)
    if plug_ins:
        _enrol_plug_ins(role)
    return {name: part for name, part in PARTS[role].items() if getattr(part, "in_spec", True)}


@functools.cache
def _enrol_ours(role: str) -> None:
    module, names = _BUILT_IN.get(role, ("", ""))
    for part in (pkgutil.resolve_name(f"{module}:{name}") for name in names.split()):
        enrol(role, part.kind, part)


@functools.cache
def _enrol_plug_ins(role: str) -> None:
    for entry in importlib.metadata.entry_points(group=f"rlbuf.{role}s"):
        startup.admit(entry.module)
        enrol(role, entry.name, entry.load())


def summary(part: object) -> str:
    return " ".join(inspect.cleandoc(part.__doc__ or "").split("\n\n")[0].split())


@functools.cache
def settings_model(part: Any) -> type[BaseModel]:
    """Most parts declare theirs. A buffer's parts know no pydantic, so theirs is derived."""
    import pydantic

    from rlbuf.agents import LogSettings

    if part.role == "agent" and part.abilities.logs and not issubclass(part.Settings, LogSettings):
        own = () if issubclass(LogSettings, part.Settings) else (part.Settings,)
        return type("Settings", (*own, LogSettings), {"__module__": __name__})
    if not dataclasses.is_dataclass(part):
        return typing.cast("type[BaseModel]", part.Settings)
    hints = typing.get_type_hints(part)
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(part):
        if field.init and field.metadata.get("in_spec", True):
            default = ... if field.default is dataclasses.MISSING else field.default
            if field.default_factory is not dataclasses.MISSING:
                default = field.default_factory()
            info = pydantic.Field(default, description=field.metadata.get("help"))
            fields[field.name] = (hints[field.name], info)
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)
    return pydantic.create_model("Settings", __config__=config, **fields)


def register(name: str) -> Callable[[C], C]:
    """Lets a spec name an `Agent`, `Sampler`, `Task`, `Schedule`, encoder or function."""
    if not isinstance(name, str) or not name:
        raise TypeError("register needs a name, as in @register('my_sampler')")

    def add(part: Any) -> Any:
        role = "function" if inspect.isfunction(part) else getattr(part, "role", None)
        if role in (None, "view") or not callable(part):
            others = "an Agent, Task, Schedule, Encoder or function"
            raise TypeError(f"{part!r} is neither a Sampler nor {others}")
        is_on_policy = getattr(part, "learns_by", None) == "rollouts"
        if is_on_policy and not {"rollout_steps", "epochs"} <= part.Settings.model_fields.keys():
            raise TypeError("an on-policy agent's Settings need rollout_steps and epochs")
        parts(role)
        if not enrol(role, name, part):
            raise ValueError(f"rlbuf already has the {role} {name!r}: choose another name")
        if role == "sampler" and "__dataclass_fields__" not in vars(part):
            dataclasses.dataclass(eq=False)(part)
        part.kind = name
        return part

    return add
