"""Many steps or updates in one call, wherever every part can be bound. It changes no result."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np

from rlbuf.agents.compile.tapes import Tape
from rlbuf.buffers import Steps
from rlbuf.core.data import Array, kernel
from rlbuf.core.data.calls import MOST_TURNS, Calls, Unbound, needs
from rlbuf.envs.collect.episodes import Episode
from rlbuf.envs.collect.stretch import Stretch

from ..saved.metrics import Metrics
from ..schedules.base import Replay, Rollouts
from ..tasks.feed import Feed
from .process import StopRequest

SECONDS = 0.04  # after which the display and signals get their turn
T = TypeVar("T")
Hear = Callable[[Steps, Sequence[Episode], Array], None]


class _Diverged(Exception):
    pass


@kernel
def _add_losses(outputs: Array, places: Array, sums: Array) -> None:
    for loss in range(len(places)):
        if places[loss] >= 0:
            if not abs(outputs[places[loss]]) < np.inf:
                raise _Diverged
            sums[loss, 0] += outputs[places[loss]]
            sums[loss, 1] += 1


class _Binding(Generic[T]):
    """It takes a moment to make, so after a failure it is tried less and less often."""

    def __init__(self, bind: Callable[[], tuple[Calls, T]]) -> None:
        self._bind, self._tries = bind, 0
        self._bound: tuple[Calls, T] | None = None

    def __call__(self) -> tuple[Calls, T] | None:
        if self._bound is None or not self._bound[0].are_valid():
            self._bound, self._tries = None, self._tries + 1
            with contextlib.suppress(Unbound):
                needs(self._tries.bit_count() == 1)
                self._bound, self._tries = self._bind(), 0
        return self._bound


class Stretches:
    def __init__(
        self, feed: Feed, metrics: Metrics, advance: Callable[[int], None], stop: StopRequest
    ) -> None:
        """`advance` moves the agent's schedules to a step."""
        self._feed, self._metrics, self._advance, self._stop = feed, metrics, advance, stop
        self._schedule, self._agent = feed.schedules[0], feed.schedules[0].agent
        self._replay = self._schedule if type(self._schedule) is Replay else None
        self.learns = self._replay is not None
        """Whether a stretch stores its rows and makes its updates, or only collects."""
        self._stretch, self._epoch = _Binding(self._bind_stretch), _Binding(self._bind_epoch)
        self._deadline = np.zeros(1, np.int64)
        """Of a call of a rollout's updates. Those of a stretch's step have none."""
        self._tapes: dict[int, Tape | None] = {}
        self._due, self._updates, self._pace = (
            np.zeros(MOST_TURNS, np.int64),
            np.zeros(1, np.int64),
            16,
        )

    def note_update(self, number: int) -> None:
        """One that Python has just made."""
        self._tapes[number % self._agent.period] = self._agent.tapes.latest

    def _latest_tapes(self) -> list[Tape]:
        self._cycle = [tape for at in range(self._agent.period) if (tape := self._tapes.get(at))]
        needs(len(self._cycle) == self._agent.period and len(self._feed.schedules) == 1)
        return self._cycle

    def _bind_updates(self, calls: Calls, updates: list[Calls], ids: Array, times: Array) -> None:
        """`updates` are from the latest tapes, on rows with these `ids`."""
        self._names = list({name: None for tape in self._cycle for name in tape.report().losses})
        self._sums, self._ids = np.zeros((len(self._names), 2)), ids
        for tape, update in zip(self._cycle, updates, strict=True):
            places = [getattr(tape.span_of(f"out.losses.{n}"), "start", -1) for n in self._names]
            update.add(_add_losses, tape.outputs, np.array(places), self._sums)
        calls.repeat(updates, times, self._updates, self._deadline)

    @contextlib.contextmanager
    def _updating(self, updates: int) -> Iterator[None]:
        """From this count on. Their losses go to the metrics."""
        metrics, cycle, self._updates[0] = self._metrics, self._cycle, updates
        self._sums[:] = [metrics.loss_sums.get(name, (0, 0)) for name in self._names]
        try:
            yield
        except _Diverged:
            metrics.add_losses(cycle[self._updates[0] % len(cycle)].report())
        if self._updates[0] > updates:
            sums = zip(self._names, self._sums.tolist(), strict=True)
            metrics.loss_sums |= {
                name: [total, int(count)] for name, (total, count) in sums if count
            }
            errors = cycle[(self._updates[0] - 1) % len(cycle)].result("out.errors")
            self._schedule.note_update(self._ids.copy(), errors)

    def _bind_epoch(self) -> tuple[Calls, tuple[Calls, Array, int]]:
        assert isinstance(self._schedule, Rollouts)
        calls, (tape,) = Calls(), self._latest_tapes()
        update, count, ids = self._schedule.bind(calls, tape, self._updates)
        self._bind_updates(loop := calls.part(), [update], ids, left := np.array(count))
        return calls, (loop, left, count)

    def epochs(self, tick: Callable[[], None]) -> int:
        """Over a whole rollout. Returns how many updates it made: 0, if they need Python."""
        if not (bound := self._epoch()):
            return 0
        calls, (loop, left, count) = bound
        for cell, read in calls.dials:
            cell[...] = read()
        with self._updating(0):
            calls.load()
            calls()
            while (done := self._updates[0]) < count:
                left[...], self._deadline[0] = count - done, time.time_ns() + int(SECONDS * 1e9)
                loop()
                tick()
        return count

    def _bind_stretch(self) -> tuple[Calls, Stretch]:
        def learn(calls: Calls, steps: Steps, turn: Array) -> None:
            if self._replay:
                updates, ids = self._replay.bind(calls, steps, self._latest_tapes())
                calls.copy(due := np.zeros((), np.int64), self._due, turn)
                self._bind_updates(calls, updates, ids, due)

        stretch = self._feed.stretch(learn)
        return stretch.calls, stretch

    def take(self, step: int, updates: int, stop: int, hear: Hear) -> bool:
        """From this step towards `stop`. `hear` gets the rows, and the updates by each tick."""
        replay, stride = self._replay, self._feed.stride
        stop = stop if replay else min(stop, self._schedule.idle_until(step))
        ticks = min(-((step - stop) // stride), self._pace)
        if ticks < 2 or not self._feed.can_stretch(step) or not (bound := self._stretch()):
            return False
        calls, stretch = bound
        steps = step + stride * np.arange(min(ticks, stretch.most_ticks) + 1)
        made = replay.updates_by(steps) if replay else 0 * steps
        made = made[made - made[0] <= self._agent.replays_ahead()] - made[0]
        if not (ticks := len(made) - 1):
            return False
        for tick in range(ticks if calls.dials else 0):
            self._advance(step + stride * tick)
            stretch.settings[:, tick] = [read() for _, read in calls.dials]
        self._due[:ticks] = np.diff(made)
        with self._updating(updates) if replay else contextlib.nullcontext():
            for rows, episodes in stretch.take(ticks, SECONDS, lambda: self._stop.signal):
                taken = len(rows) // stride
                self._pace = max(16, 2 * taken, self._pace * (taken == ticks))
                self._advance(step + stride * (taken - 1))
                hear(rows, episodes, updates + made)
        return True
