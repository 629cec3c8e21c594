"""The run as a callback's `on_start` is given it. What is changed through it outlasts a resume."""

import contextlib
import copy
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from rlbuf.agents import Agent, attributes
from rlbuf.core.data import State
from rlbuf.core.errors import RunError
from rlbuf.envs.collect.env_processes import ProcessGroup
from rlbuf.envs.wrappers import edits

from ..callbacks import Callback, overrides
from ..spec.model import Spec, dump
from ..spec.source import SpecSource
from ..tasks.feed import Feed


def _on_each(feed: Feed, job: Callable[[Any], Any]) -> list[Any]:
    group = feed.open_envs
    return [x for own in group.tell(partial(edits.each_env, job)) for x in own] if group else []


class Envs(Sequence[Any]):
    """Those of training. With `env.workers`, only the three methods reach them."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def __len__(self) -> int:
        return self._feed.open_envs.count if self._feed.open_envs else 0

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self._feed.open_envs, ProcessGroup):
            cure = "Use run.envs.set_attr(name, value), get_attr(name) or call(name, ...)"
            raise RunError(f"with env.workers, the envs are in other processes. {cure}.")
        return _on_each(self._feed, edits.itself)[index]

    def get_attr(self, name: str) -> list[Any]:
        return _on_each(self._feed, partial(edits.get_attribute, name))

    def set_attr(self, name: str, value: object) -> None:
        _on_each(self._feed, partial(edits.set_attribute, name, value))

    def call(self, name: str, *arguments: object, **options: object) -> list[Any]:
        return _on_each(self._feed, partial(edits.call_method, name, arguments, options))


class Steering:
    """Its public properties, and `set`, are for callbacks."""

    def __init__(
        self,
        callbacks: Sequence[Callback],
        feed: Feed,
        requests: set[tuple[int, str]],
        step: Callable[[], int],
    ) -> None:
        steerers: list[Any] = [own for own in callbacks if overrides(own, "on_start")]
        self.is_on = bool(steerers)
        """If so, steps are taken one at a time, so that a change takes effect at the next."""
        self.asked: list[str] = []
        self._feed, self._requests, self._step = feed, requests, step
        self._keepers = {
            f"{type(own).__name__}{at}": own
            for at, own in enumerate(steerers)
            if all(callable(getattr(own, name, None)) for name in ("state", "restore"))
        }
        self._saved: State = {}
        self._is_lent = self._has_edits = False
        if self.is_on:
            _on_each(feed, edits.begin)

    @property
    def spec(self) -> Spec:
        return self._feed.schedules[0].spec

    @property
    def step(self) -> int:
        return self._step()

    @property
    def agent(self) -> Agent:
        return self._feed.team.members[0]

    @property
    def agents(self) -> Sequence[Agent]:
        return self._feed.team.members

    @property
    def envs(self) -> Envs:
        if not self._is_lent:
            self._is_lent = True
            _on_each(self._feed, edits.look)
        return Envs(self._feed)

    def set(self, *changes: str) -> None:
        """Change settings, as in "agent.lr=1e-4". The run is saved and resumed to that end."""
        for text in changes:
            source = SpecSource(self.spec.to_dict(), "the spec", Path.cwd())
            before = copy.deepcopy(source.values)
            source.override([text])
            if source.values != before and (self.step, text) not in self._requests:
                self._requests.add((self.step, text))
                self.asked.append(text)

    def start(self, tell: Callable[[str, object], None]) -> None:
        tell("on_start", self)
        if self._has_edits and not self.step:  # so that the first episodes have them too
            self._feed.start_again()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """For what a callback changes meanwhile."""
        if self._is_lent:
            _on_each(self._feed, edits.look)
        settings, own = self.agent.settings, vars(self.agent)
        absent = type(settings).model_fields.keys() - own.keys() if self.is_on else set()
        yield
        # A setting that is put on the agent, where the buffer and optimisers would not hear of it.
        new = {name: own.pop(name) for name in sorted(absent & own.keys())}
        if self.agent.settings is not settings:
            new, self.agent.settings = dump(self.agent.settings, "json") | new, settings
        self.set(*(f"agent.{name}={json.dumps(x, default=float)}" for name, x in new.items()))
        for names in filter(None, _on_each(self._feed, edits.notice) if self._is_lent else ()):
            self._has_edits = True
            if (group := self._feed.open_envs) and not group.steps_each:
                raise RunError(
                    f"{group.name}'s envs are stepped as one array, so setting {names[0]} has no "
                    'effect. Change its arguments, with run.set("env.kwargs.NAME=VALUE").'
                )

    def state(self) -> State:
        return self._saved | {
            name: attributes.pack(own.state(), name, (), []) for name, own in self._keepers.items()
        }

    def restore(self, state: State) -> None:
        self._saved = state
        for name in state.keys() & self._keepers.keys():
            self._keepers[name].restore(attributes.unpack(state[name], None, torch.device("cpu")))
