"""Rows collected on a cluster, fed to the learner one step at a time as local envs' are."""

import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from rlbuf.agents import Agent
from rlbuf.agents.team import Team, members_of
from rlbuf.buffers import Buffer
from rlbuf.buffers.data import State, Steps
from rlbuf.envs.collect.episodes import Episode
from rlbuf.envs.collect.group import Group

from ..run.sources import EnvSource
from ..run.watching import Watcher
from ..spec.model import ClusterSpec, Spec
from .cluster import Cluster
from .collecting import Order, Tick
from .fleet import Fleet
from .luggage import Luggage


class ClusterSource(EnvSource):
    def __init__(
        self,
        spec: Spec,
        group: Group,
        agent: Agent | Team,
        buffers: Sequence[Buffer],
        cluster: Cluster,
        extra_files: Sequence[Path],
        watcher: Watcher,
    ) -> None:
        super().__init__(spec, group, agent, buffers)
        self._spec = spec
        values = spec.to_dict()
        values["train"]["init_from"] = None
        settings = spec.cluster or ClusterSpec.model_validate({})
        luggage = Luggage.of(values, extra_files)
        self.fleet = Fleet(cluster, settings, values, luggage, watcher.note, self.cut)
        self._ticks: deque[Tick] = deque()
        self._lag = 0

    def has_started(self) -> bool:
        return self.fleet.launch()

    def is_ready(self, step: int) -> bool:
        if not self._ticks and self.fleet.launch():
            self._place_orders(step)
            self._ticks.extend(self.fleet.take() or ())
            self._lag = max(self._lag, self.fleet.lag)
            self._place_orders(step)  # so that its collector works while we learn
        return bool(self._ticks)

    def _place_orders(self, step: int) -> None:
        fleet, learner = self.fleet, self.learners[0]
        wanted, size = math.ceil((self._spec.length - step) / self.stride), 0
        if learner.agent.on_policy:  # no step of a rollout may come from an older policy
            buffer = learner.buffer
            room = buffer.capacity - (0 if learner.spent else len(buffer))
            wanted = min(wanted, room // self.stride)
            size = math.ceil(buffer.capacity / self.stride / max(len(fleet.members), 1))
        for member in fleet.idle:
            ahead = len(self._ticks) + fleet.ticks_owed
            ticks = min(size or fleet.settings.block_steps, wanted - ahead)
            if ticks > 0:
                steps = range(step + ahead * self.stride, step + (ahead + ticks) * self.stride)
                at_random = sum(map(learner.acts_at_random, steps[:: self.stride]))
                briefings = [agent.briefing() for agent in members_of(self.agent)]
                fleet.order(member, Order(ticks, at_random, briefings))

    def _collect(self, at_random: bool) -> tuple[Steps, list[Episode]]:
        steps, episodes, stacks = self._ticks.popleft()
        shown = stacks if len(stacks) else steps.obs
        self.agent.overhear(shown, self.stride, at_random)
        return steps, episodes

    def figures(self) -> dict[str, float]:
        lag, self._lag = self._lag, 0
        return {"cluster/collectors": len(self.fleet.members), "cluster/lag": lag}

    def _own_state(self) -> State:
        return {"streams": max(self.fleet.next_stream, self.stride)}

    def _restore_own(self, state: State, step: int, watcher: Watcher) -> None:
        self.fleet.next_stream = state.get("streams", self.stride)
        self.cut(range(self.fleet.next_stream))
