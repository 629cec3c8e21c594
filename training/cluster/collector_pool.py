"""The learner's view of its collectors: who is there, what each owes, and whose block is next."""

import contextlib
import os
import pickle
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from rlbuf.core.errors import InputError, RunError
from rlbuf.core.notes import note

from ..spec.sections import ClusterSpec, Mapped
from .code_bundle import CodeBundle, portable
from .collecting import Block, Order
from .connection import Cluster, Dask
from .dask_worker import RemoteCollector
from .supervised import Died

REFRESH_SECONDS = 0.5
MAX_DEATHS = 5
"""Of collectors on workers that live on. More means that the env itself is at fault."""


@dataclass(eq=False)
class Member:
    dask_worker: str
    streams: range
    collector: Dask
    """The future of its `RemoteCollector`."""
    number: int = 0
    """Of the block that it must bring next."""
    owed: Dask = None
    """That block's future, once it is ordered."""
    ticks: int = 0
    ordered_at: int = 0
    """How many blocks had been taken by then."""


class CollectorPool:
    """One collector for each thread of each worker, as workers come and go."""

    def __init__(
        self,
        cluster: Cluster,
        settings: ClusterSpec,
        values: Mapped,
        bundle: CodeBundle,
        cut: Callable[[range], None],
    ) -> None:
        """`cut` hears of the streams of a collector that is lost."""
        self.cluster, self.settings, self._cut = cluster, settings, cut
        self._envs = values["env"]["num_envs"]
        self._sent = (pickle.dumps(bundle.addressed(values)), portable(os.getcwd()), bundle.pack())
        self.next_stream = 0
        self.members: list[Member] = []
        self._starting: list[Member] = []
        self._queue: list[Member] = []  # those that owe a block, in the order they were asked
        self._is_fit: dict[str, bool] = {}
        self._arrival = threading.Event()
        self._refresh_due = 0.0
        self._is_launched = False
        self._deaths = 0
        self.taken = self.lag = 0
        """Blocks so far, and the most that have lately come between one's order and its use."""

    def launch(self) -> bool:
        """Whether the first collectors have all started, so that they begin in a known order."""
        self._refresh()
        self._is_launched = self._is_launched or not self._starting
        if not self._is_launched:
            time.sleep(0.05)
        return self._is_launched

    def _refresh(self) -> None:
        while self._starting and self._starting[0].collector.done():
            member = self._starting.pop(0)
            if member.collector.status == "finished":
                self.members.append(member)
            else:
                self._outcome(member, member.collector)
        if time.monotonic() < self._refresh_due:
            return
        workers = self.cluster.workers()
        for member in [m for m in self.members + self._starting if m.dask_worker not in workers]:
            self._lose(member)
        if new := sorted(workers.keys() - self._is_fit):
            unfit = self.cluster.unfit(new)
            self._is_fit |= {name: name not in unfit for name in new}
            for problem in unfit.values():
                note(f"{problem} It is not used.")
        self._fill({name: threads for name, threads in workers.items() if self._is_fit[name]})
        if not self.members and not self._starting:
            note("The cluster has no workers left. Waiting for one; Ctrl-C saves and stops.")
        self._refresh_due = time.monotonic() + REFRESH_SECONDS

    def _fill(self, workers: dict[str, int]) -> None:
        in_use = [member.dask_worker for member in self.members + self._starting]
        free = sorted(
            (thread, name)
            for name, threads in workers.items()
            for thread in range(in_use.count(name), threads)
        )
        limit = self.settings.collectors
        for _, name in free if limit is None else free[: limit - len(in_use)]:
            first, self.next_stream = self.next_stream, self.next_stream + self._envs
            collector = self.cluster.submit(RemoteCollector, *self._sent, first, workers=[name])
            self._starting.append(Member(name, range(first, self.next_stream), collector))

    def _lose(self, member: Member) -> None:
        for group in (self.members, self._starting, self._queue):
            with contextlib.suppress(ValueError):
                group.remove(member)
        self._cut(member.streams)
        note(f"A collector on {member.dask_worker} is lost. Its episodes are cut as truncated.")

    def _outcome(self, member: Member, future: Dask) -> Dask:
        """A finished task's result, or None if its collector is lost."""
        result = None
        try:
            result = future.result(REFRESH_SECONDS * 20)
        except (InputError, RunError) as error:
            self._deaths += 1
            if not isinstance(error, Died) or self._deaths > MAX_DEATHS:
                raise RunError(f"on the worker {member.dask_worker}: {error}") from error
        except Exception as error:
            if member.dask_worker in self.cluster.workers():
                raise RunError(f"the worker {member.dask_worker} failed: {error!r}") from error
        if result is None:
            self._lose(member)
        return result

    @property
    def idle(self) -> list[Member]:
        return [member for member in self.members if member.owed is None]

    @property
    def ticks_owed(self) -> int:
        return sum(member.ticks for member in self._queue)

    def order(self, member: Member, order: Order) -> None:
        member.ticks, member.ordered_at = order.ticks, self.taken
        self._queue.append(member)
        arguments = (member.collector, member.number, pickle.dumps(order))
        member.owed = self.cluster.submit(
            RemoteCollector.collect, *arguments, workers=[member.dask_worker]
        )
        member.owed.add_done_callback(lambda _, arrival=self._arrival: arrival.set())

    def take(self) -> Block | None:
        """The next block, or None if it has not come after a short wait."""
        self._arrival.clear()
        candidates = self._queue[:1]
        slack = (self.settings.max_lag - 1) * len(self.members)
        if candidates and self.taken - candidates[0].ordered_at < slack:
            candidates = self._queue
        member = next((member for member in candidates if member.owed.done()), None)
        if member is None:
            self._arrival.wait(0.1)
            return None
        if (reply := self._outcome(member, member.owed)) is None:
            return None
        self._queue.remove(member)
        member.owed, (number, packed) = None, reply
        if number < member.number:  # a repeat, whose rows are in the buffer already
            return None
        member.number, self.lag = number + 1, max(self.lag, self.taken - member.ordered_at)
        self.taken += 1
        block: Block = pickle.loads(packed)
        return block
