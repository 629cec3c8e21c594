"""Rows collected on a cluster, fed to the learner one step at a time as local envs' are."""

import contextlib
import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from rlbuf.core.data import State
from rlbuf.core.errors import InputError

from ..saved.checkpoints import Checkpoint
from ..spec.model import Spec
from ..spec.sections import ClusterSpec
from ..tasks.carried import record_of
from ..tasks.env import EnvTask
from ..tasks.feed import Collected
from .code_bundle import CodeBundle, roots_of
from .collecting import Order, Tick
from .collector_pool import CollectorPool
from .connection import Cluster
from .footprint import Footprint
from .rehearsal import rehearse


class ClusterTask(EnvTask):
    """Its own envs only give the spaces. Evaluation stays on this machine."""

    stores_late = False

    def __init__(
        self, spec: Spec, cluster: Cluster, extra_files: Sequence[Path], footprint: Footprint
    ) -> None:
        """`footprint` has listened since before the spec was resolved."""
        if not spec.collects:
            raise InputError("--cluster collects from envs, and this spec trains from a file.")
        super().__init__(spec)
        self._cluster, self._extra_files, self._footprint = cluster, extra_files, footprint
        self._ticks: deque[Tick] = deque()

    def start_collecting(self) -> None:
        if self.group.cast:
            raise InputError("--cluster cannot collect a game of several players. Use env.workers.")
        self._read_wrappers()
        self.pause()
        values = self.spec.to_dict()
        values["train"]["init_from"] = None
        settings = self.spec.cluster or ClusterSpec.model_validate({})
        with contextlib.closing(self._footprint):
            rehearse(self.spec)
            usage = self._footprint.usage(roots_of(values))
        bundle = CodeBundle(values, Path.cwd(), usage, self._extra_files)
        self.pool = CollectorPool(self._cluster, settings, values, bundle, self.cut)

    def is_starting(self) -> bool:
        return not self.pool.launch()

    def collect(self, step: int) -> Collected | None:
        if not self._ticks and self.pool.launch():
            self._place_orders(step)
            if block := self.pool.take():
                self._ticks.extend(block.ticks)
                self._wrappers = record_of(block.wrappers, self._carries)
                self._wrapper_states = block.wrapper_states
            self._place_orders(step)  # so that its collector works while we learn
        if not self._ticks:
            return None
        steps, episodes, stacks = self._ticks.popleft()
        self.stride = len(steps)
        shown = self.team.parts(stacks if len(stacks) else steps.obs)
        for policy, obs in zip(self.team.policies, shown, strict=True):
            policy.sync(obs, self.mode_at(step))
        return steps, episodes

    def _place_orders(self, step: int) -> None:
        pool, schedule = self.pool, self.schedules[0]
        envs = self.group.count
        wanted, size = math.ceil((self.spec.length - step) / envs), pool.settings.block_steps
        if (room := schedule.rows_ahead()) is not None:
            wanted = min(wanted, room // envs)
            size = math.ceil(schedule.buffer.capacity / envs / max(len(pool.members), 1))
        for member in pool.idle:
            ahead = len(self._ticks) + pool.ticks_owed
            if (ticks := min(size, wanted - ahead)) > 0:
                steps = range(step + ahead * envs, step + (ahead + ticks) * envs, envs)
                at_random = sum(map(schedule.acts_at_random, steps))
                policies = [policy.state() for policy in self.team.policies]
                pool.order(member, Order(ticks, at_random, policies, self._wrapper_states))

    def figures(self) -> dict[str, float]:
        lag, self.pool.lag = self.pool.lag, 0
        return {"cluster/collectors": len(self.pool.members), "cluster/lag": lag}

    def state(self) -> State:
        streams = max(self.pool.next_stream, self.group.count)
        return {"streams": streams, "stride": self.stride, "wrappers": self._wrapper_states}

    def restore(self, checkpoint: Checkpoint, state: State) -> None:
        self.pool.next_stream = state["streams"]
        self._wrapper_states = state["wrappers"]
        self.cut(range(self.pool.next_stream))
