"""Where a run's rows come from: envs, step by step, or a file, all at once."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rlbuf.agents import Agent, Report
from rlbuf.agents.team import Team, members_of
from rlbuf.buffers import Buffer
from rlbuf.buffers.data import Array, State, Steps
from rlbuf.buffers.data.notes import note
from rlbuf.buffers.files import loading, saving
from rlbuf.envs.collect.collector import Collector
from rlbuf.envs.collect.episodes import Episode
from rlbuf.envs.collect.group import Group

from ..errors import InputError, set_option, worded
from ..spec.model import Spec
from .assembly import make_group, make_recipe
from .checkpoints import Checkpoint
from .learning import Learner, ReplayLearner, RolloutLearner
from .metrics import Metrics
from .watching import Watcher

LOOKUP = "lookup."
"""The start of the names under which a checkpoint keeps an env's tables of ids."""


class Source:
    agent: Agent | Team
    learners: Sequence[Learner]
    """One for each seat, with its own agent and buffer."""
    spaces: tuple[Any, Any]
    stride = 1
    """The steps that one `advance` takes."""
    checkpointed: Sequence[Buffer] = ()
    """The buffers whose rows a checkpoint must hold, as they cannot be read again."""
    facts: Mapping[str, Any] = {}
    tables: Mapping[str, Array] = {}
    """What a checkpoint keeps beside the manifest's own facts, and beside the weights."""

    def has_started(self) -> bool:
        """This and `is_ready` may wait a moment, and are asked until they agree."""
        return True

    def is_ready(self, step: int) -> bool:
        """Whether `advance` can be called."""
        return True

    def close_envs(self) -> bool:
        """Let go of the envs until they are next needed. False if it holds none."""
        return False

    def figures(self) -> dict[str, float]:
        """Its own metrics, since the last call."""
        return {}

    def advance(self, step: int, updates: int, metrics: Metrics) -> Iterator[Report]:
        """Go on from this step, and make the updates that are due."""
        raise NotImplementedError

    def state(self) -> State:
        raise NotImplementedError

    def restore(self, checkpoint: Checkpoint, state: State, watcher: Watcher) -> None:
        raise NotImplementedError


def explore(
    agent: Agent | Team, collector: Collector, at_random: bool
) -> tuple[Steps, list[Episode]]:
    """One step of every env."""
    group = collector.group
    actions, extras = agent.explore(collector.obs, group.count, at_random)
    if group.lookups:  # ids mean little without their tables, so keep what the policy saw
        extras["state"] = members_of(agent)[0].observations.encode(collector.obs)
    return collector.step(actions, extras)


class EnvSource(Source):
    """A subclass says where the envs are stepped."""

    def __init__(
        self, spec: Spec, group: Group, agent: Agent | Team, buffers: Sequence[Buffer]
    ) -> None:
        self.group, self.agent, self.checkpointed = group, agent, buffers
        self._is_open = True
        self.stride, self.spaces = group.count, (group.observation_space, group.action_space)
        self.facts = {"env_fingerprint": group.fingerprint} if group.fingerprint else {}
        self.tables = {LOOKUP + path: table for path, table in group.lookups.items()}
        self.learners = [
            (RolloutLearner if member.on_policy else ReplayLearner)(spec, member, buffer)
            for member, buffer in zip(members_of(agent), buffers, strict=True)
        ]

    def close_envs(self) -> bool:
        was_open, self._is_open = self._is_open, False
        self.group.close()
        return was_open

    def _collect(self, at_random: bool) -> tuple[Steps, list[Episode]]:
        raise NotImplementedError

    def _own_state(self) -> State:
        raise NotImplementedError

    def _restore_own(self, state: State, step: int, watcher: Watcher) -> None:
        """The state may be another subclass's."""
        raise NotImplementedError

    def advance(self, step: int, updates: int, metrics: Metrics) -> Iterator[Report]:
        steps, episodes = self._collect(self.learners[0].acts_at_random(step))
        # Each row has its own step number, so no two episodes share a line.
        for episode in episodes:
            metrics.add_episode(step + episode.stream + 1, updates, episode)
        return self._learn(self.agent.split(steps), step)

    def _learn(self, shares: Sequence[Steps], step: int) -> Iterator[Report]:
        for learner, own in zip(self.learners, shares, strict=True):
            learner.agent.observe(own)
            yield from learner.take(own, step + self.stride)

    def cut(self, streams: Iterable[int]) -> None:
        for stream in streams:
            for buffer in self.checkpointed:
                buffer.cut(stream)

    def state(self) -> State:
        return self._own_state() | {"rollout_spent": [learner.spent for learner in self.learners]}

    def restore(self, checkpoint: Checkpoint, state: State, watcher: Watcher) -> None:
        for seat, learner in enumerate(self.learners):
            checkpoint.restore_buffer(state, seat, learner.buffer)
            learner.spent = state["rollout_spent"][seat]
        self._restore_own(state, checkpoint.manifest["step"], watcher)


class LocalSource(EnvSource):
    def __init__(
        self, spec: Spec, group: Group, agent: Agent | Team, buffers: Sequence[Buffer]
    ) -> None:
        super().__init__(spec, group, agent, buffers)
        self.collector = Collector(group, spec.seed, spec.frames)
        self._open_group = functools.partial(make_group, spec, make_recipe(spec), group.count)
        self._streams = group.count  # more, if the run has been on a cluster

    def _collect(self, at_random: bool) -> tuple[Steps, list[Episode]]:
        if not self._is_open:
            self.group, self._is_open = self._open_group(), True
            self._cut_lost(self.collector.move_to(self.group))
        return explore(self.agent, self.collector, at_random)

    def _own_state(self) -> State:
        return {"collector": self.collector.state(), "streams": self._streams}

    def _restore_own(self, state: State, step: int, watcher: Watcher) -> None:
        self._streams = state.get("streams", self.stride)
        if "collector" not in state:
            self.cut(range(self._streams))
            self.collector.skip_to(step + 1)
            watcher.note(
                "The run was on a cluster, and goes on here."
                + worded(" Add --cluster to go back.", "")
            )
        else:
            self._cut_lost(self.collector.restore(state["collector"]))

    def _cut_lost(self, lost: Sequence[int]) -> None:
        if lost:
            self.cut(lost)
            note(
                f"{len(lost)} of {self.stride} envs could not be restored by "
                "replaying their seed and actions, which needs all their randomness to come from "
                "self.np_random. Their episodes are cut as truncated, and the run goes on."
            )


class FileSource(Source):
    """The buffer is already full, and a step is one update."""

    def __init__(self, spec: Spec, agent: Agent, buffer: Buffer, facts: Mapping[str, Any]) -> None:
        self.agent, self.facts = agent, {"data": dict(facts)}
        self.learner = ReplayLearner(spec, agent, buffer)
        self.learners = [self.learner]
        self.spaces = (agent.observations.space, agent.actions.space)

    def advance(self, step: int, updates: int, metrics: Metrics) -> Iterator[Report]:
        return self.learner.learn(1)

    def state(self) -> State:
        return {"buffer": saving.state_of(self.learner.buffer) | {"view": None}}

    def restore(self, checkpoint: Checkpoint, state: State, watcher: Watcher) -> None:
        check_same_data(checkpoint, self.facts["data"]["fingerprint"])
        with checkpoint.interpreting():
            loading.restore_state(self.learner.buffer, state["buffer"])


def check_same_data(checkpoint: Checkpoint, fingerprint: str) -> None:
    """The fingerprint of the files alone is the start of that of the prepared data."""
    if not checkpoint.manifest["data"]["fingerprint"].startswith(fingerprint):
        raise InputError(
            f"the data is not what {checkpoint.folder} was trained on: the file's contents, the "
            "seed, a data setting or a preparation step has changed. If the file has moved, add "
            f"{set_option('data.path=FILE')}."
        )
