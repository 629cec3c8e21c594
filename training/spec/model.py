"""A resolved spec: every default filled in, and every name turned into the part that it names.

It is frozen. Whoever decides a setting returns `Changes`, and `Spec.changed` makes another spec.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar, cast

from pydantic import BaseModel

from rlbuf.agents import Agent, Settings
from rlbuf.agents.networks.memory import MemorySettings
from rlbuf.agents.settings import memory_of
from rlbuf.buffers import Sampler
from rlbuf.buffers.views import View
from rlbuf.core.errors import (
    InputError,
    Key,
    bad_setting,
    describe,
    did_you_mean,
    dotted,
    key_of,
    sentence,
)
from rlbuf.envs.factory import Env
from rlbuf.readers.settings import Mapped, Section

from .parts import parts, settings_model
from .sections import (
    USUAL_STEPS,
    BufferSpec,
    ClusterSpec,
    EnvSpec,
    EvalSpec,
    LogSpec,
    PlayersSpec,
    TrainSpec,
)
from .validation import validate

P = TypeVar("P")
S = TypeVar("S", bound=BaseModel)
Changes: TypeAlias = dict[str, object]
"""Settings, by their dotted names as in `--set`, and their new values."""
ENDLESS = 2**53
_CHOICES = {"data": "task", "buffer.sampler": "sampler", "buffer.view": "view"}


def is_within(name: str, sections: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{section}.") for section in sections)


def dump(settings: BaseModel, mode: str = "python") -> Mapped:
    return settings.model_dump(mode=mode, by_alias=isinstance(settings, Section))


@dataclass(frozen=True)
class Choice(Generic[P, S]):
    kind: str
    part: type[P]
    settings: S

    def values(self) -> Mapped:
        return dump(self.settings, "json")

    def to_dict(self) -> Mapped:
        return {"kind": self.kind} | self.values()

    def make(self) -> P:
        """For a part that is made from its settings alone."""
        return self.part(**self.values())

    def with_defaults(self, **values: object) -> Choice[P, S]:
        """For those of these settings that the part has, and that the user left out."""
        unset = type(self.settings).model_fields.keys() - self.settings.model_fields_set
        changes = {name: value for name, value in values.items() if name in unset}
        return dataclasses.replace(self, settings=self.settings.model_copy(update=changes))


def choose(role: str, given: Mapped, key: Key) -> Choice[P, S]:
    """The part that `{kind: NAME, ...settings}` names, at this place in the spec."""
    kind = given.get("kind")
    known = parts(role, plug_ins=False)
    known = known if isinstance(kind, str) and kind in known else parts(role)
    if kind is None:
        raise bad_setting((*key, "kind"), f" is missing. Choose from: {', '.join(known)}.")
    if not isinstance(kind, str) or kind not in known:
        problem = f"{dotted(key)}: there is no {role} {kind!r}. {did_you_mean(kind, known)}"
        raise InputError(problem, (*key, "kind"))
    values = {name: value for name, value in given.items() if name != "kind"}
    settings = validate(settings_model(known[kind]), values, key, repr(kind))
    choice: Choice[P, S] = Choice(kind, known[kind], settings)  # type: ignore[arg-type]
    try:
        if role in ("sampler", "view"):  # which check their limits as they are made
            choice.make()
    except ValueError as error:
        setting = key_of(error)
        problem = f"{dotted(key)}{'.' if setting else ': '}{sentence(error)}"
        raise InputError(problem, (*key, *setting)) from None
    except Exception as error:
        raise bad_setting(key, f": {kind} could not be made: {describe(error)}.") from error
    return choice


class SpecPart:
    """A task or a schedule, as a spec sees it."""

    role: ClassVar[str]
    kind: ClassVar[str] = ""
    Settings: ClassVar[type[Section]] = Section
    unused: ClassVar[Mapping[str, str]] = {}
    """The spec's settings that it leaves without effect, each with a phrase that says why."""

    @classmethod
    def check(cls, spec: Spec) -> None:
        """Raise `InputError` if the rest of the spec does not suit it."""


class TaskPart(SpecPart):
    collects: ClassVar[bool] = False
    """Whether its rows come as the run goes. If not, all are there, and a step is an update."""
    used_through: ClassVar[str] = ""
    """If `load_policy` cannot serve it: what its checkpoint is, and what to use instead."""

    usual_agent: ClassVar[str] = ""
    """For a spec that names none. The task then also settles what the spec leaves unsaid."""

    @classmethod
    def implied(cls, spec: Spec) -> Changes:
        """What follows from the spec alone. What takes the data is in `Problem.settled`."""
        return {}


def _changed(part: Any, path: list[str], value: object, at: Key) -> Any:
    """`at` is the place of the setting's section. The value is checked as a written one is."""
    if not path:
        return value
    name, *rest = path
    if isinstance(part, Choice):
        return dataclasses.replace(part, settings=_changed(part.settings, path, value, at))
    if isinstance(part, Spec):
        return dataclasses.replace(part, **{name: _changed(getattr(part, name), rest, value, at)})
    if rest:
        return part.model_copy(update={name: _changed(getattr(part, name), rest, value, at)})
    checked = validate(type(part), dump(part) | {name: value}, at, dotted(at))
    return part.model_copy(update={name: getattr(checked, name)})


def _path(name: str) -> list[str]:
    """The attributes that lead from a spec to this setting."""
    for written, own in _CHOICES.items():
        if f"{name}.".startswith(f"{written}."):
            name = own + name.removeprefix(written)
    return name.split(".")


@dataclass(frozen=True)
class Spec:
    name: str
    seed: int
    env: EnvSpec
    task: Choice[TaskPart, Section]
    agent: Choice[Agent, Settings]
    schedule: Choice[SpecPart, Section]
    buffer: BufferSpec
    sampler: Choice[Sampler, BaseModel]
    view: Choice[View, BaseModel] | None
    train: TrainSpec
    eval: EvalSpec
    log: LogSpec
    cluster: ClusterSpec | None
    env_fn: Callable[[], Env] | None = None
    subject: str = ""
    """What it learns from, in a word."""
    names_task: bool = False
    """Whether `data.kind` was given, as the path alone does not tell."""
    is_auto: bool = False
    """Whether the agent was left to the task."""
    players: PlayersSpec | None = None
    steered: tuple[str, ...] = ()
    """The settings that change as it is resumed, other than those that change no result."""

    def steers(self, *names: str) -> bool:
        """Whether any of those lies at or beneath one of these."""
        return any(is_within(own, names) for own in self.steered)

    def changed(self, changes: Mapping[str, object]) -> Spec:
        """A copy with these settings, which then count as given."""
        spec = self
        for name, value in changes.items():
            spec = _changed(spec, _path(name), value, tuple(name.split(".")[:-1]))
        return spec

    def _section_of(self, name: str) -> BaseModel:
        section = getattr(self, _path(name.partition(".")[0])[0])
        return cast(BaseModel, getattr(section, "settings", section))

    def gives(self, name: str) -> bool:
        """Whether a section's setting was written or settled, and is not just its default."""
        return name.partition(".")[2] in getattr(self._section_of(name), "model_fields_set", ())

    def departs(self, name: str) -> bool:
        """Whether it was given, and with another value than its default."""
        own, key = self._section_of(name), name.partition(".")[2]
        return self.gives(name) and getattr(own, key) != type(own).model_fields[key].default

    @property
    def collects(self) -> bool:
        return self.task.part.collects

    @property
    def frames(self) -> int | None:
        view = self.view
        return int(view.values()["frames"]) if view and view.kind == "frame_stack" else None

    @property
    def memory(self) -> MemorySettings | None:
        return memory_of(self.agent.settings)

    @property
    def has_self_play(self) -> bool:
        return self.players is not None and self.players.self_play is True

    @property
    def length(self) -> int:
        return (self.train.steps or ENDLESS) if self.collects else self.train.updates

    @property
    def is_open_ended(self) -> bool:
        """Whether it has no budget, and so goes on for as long as it improves."""
        return self.length == ENDLESS

    @property
    def span(self) -> int:
        """The steps over which an agent's `progress` goes from 0 to 1."""
        return USUAL_STEPS if self.is_open_ended else self.length

    @property
    def unused(self) -> dict[str, str]:
        return {**self.schedule.part.unused, **self.task.part.unused}

    def to_dict(self) -> Mapped:
        """Every setting that applies to this run, defaults included."""
        view = self.view and self.view.to_dict()
        schedule = {"schedule": self.schedule.to_dict()} if self.train.schedule else {}
        values: Mapped = {
            "name": self.name,
            "seed": self.seed,
            "env": dump(self.env),
            "players": self.players and dump(self.players),
            "data": self.task.to_dict() if self.names_task else self.task.values(),
            "agent": self.agent.to_dict(),
            "buffer": dump(self.buffer) | {"sampler": self.sampler.to_dict(), "view": view},
            "train": dump(self.train) | schedule,
            "eval": dump(self.eval),
            "log": dump(self.log),
            "cluster": self.cluster and self.cluster.model_dump(),
        }
        for name in self.unused:
            section, _, setting = name.partition(".")
            values[section].pop(setting, None)
        optional = ("players", "data", "cluster")
        return {name: own for name, own in values.items() if own or name not in optional}
