"""Where a run's rows come from: envs, step by step, or a file, all at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rlbuf.agents import Agent, Report
from rlbuf.agents.team import Team, members_of
from rlbuf.buffers import Buffer
from rlbuf.buffers.data import Array, State
from rlbuf.buffers.files import loading, saving
from rlbuf.envs.collect.collector import Collector

from ..errors import InputError
from ..spec.model import Spec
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

    def advance(self, step: int, updates: int, metrics: Metrics) -> Iterator[Report]:
        """Go on from this step, and make the updates that are due."""
        raise NotImplementedError

    def state(self) -> State:
        raise NotImplementedError

    def restore(self, checkpoint: Checkpoint, state: State, watcher: Watcher) -> None:
        raise NotImplementedError


class EnvSource(Source):
    def __init__(
        self, spec: Spec, collector: Collector, agent: Agent | Team, buffers: Sequence[Buffer]
    ) -> None:
        group = collector.group
        self.collector, self.agent, self.checkpointed = collector, agent, buffers
        self.stride, self.spaces = group.count, (group.observation_space, group.action_space)
        self.facts = {"env_fingerprint": group.fingerprint} if group.fingerprint else {}
        self.tables = {LOOKUP + path: table for path, table in group.lookups.items()}
        self.learners = [
            (RolloutLearner if member.on_policy else ReplayLearner)(spec, member, buffer)
            for member, buffer in zip(members_of(agent), buffers, strict=True)
        ]

    def advance(self, step: int, updates: int, metrics: Metrics) -> Iterator[Report]:
        agent, collector = self.agent, self.collector
        at_random = self.learners[0].acts_at_random(step)
        actions, extras = agent.explore(collector.obs, self.stride, at_random)
        if self.tables:  # ids mean little without their tables, so keep what the policy saw
            extras["state"] = self.learners[0].agent.observations.encode(collector.obs)
        steps, episodes = collector.step(actions, extras)
        # Each row has its own step number, so no two episodes share a line.
        for episode in episodes:
            metrics.add_episode(step + episode.stream + 1, updates, episode)
        return self._learn(agent.split(steps) if isinstance(agent, Team) else (steps,), step)

    def _learn(self, shares: Sequence[Any], step: int) -> Iterator[Report]:
        for learner, own in zip(self.learners, shares, strict=True):
            learner.agent.observe(own)
            yield from learner.take(own, step + self.stride)

    def state(self) -> State:
        spent = [learner.spent for learner in self.learners]
        return {"collector": self.collector.state(), "rollout_spent": spent}

    def restore(self, checkpoint: Checkpoint, state: State, watcher: Watcher) -> None:
        for seat, learner in enumerate(self.learners):
            checkpoint.restore_buffer(state, seat, learner.buffer)
            learner.spent = state["rollout_spent"][seat]
        lost = self.collector.restore(state["collector"])
        for stream in lost:
            for buffer in self.checkpointed:
                buffer.cut(stream)
        if lost:
            watcher.note(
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
            "--set data.path=FILE."
        )
