"""Taking many steps in one call, wherever every part can be bound. It changes no result."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from rlbuf.agents import Report
from rlbuf.agents.compile.tapes import Tape
from rlbuf.buffers import Steps
from rlbuf.core.data import Array, kernel
from rlbuf.core.data.calls import MOST_TURNS, Calls, Unbound, needs
from rlbuf.envs.collect.episodes import Episode
from rlbuf.envs.collect.stretch import Stretch

from ..saved.metrics import Metrics
from ..schedules.base import Replay
from ..tasks.feed import Feed

SECONDS = 0.04  # after which the display and signals get their turn


class _Diverged(Exception):
    pass


@kernel
def _add_losses(outputs: Array, places: Array, sums: Array) -> None:
    for loss, place in enumerate(places):
        if place >= 0:
            if not np.isfinite(outputs[place]):
                raise _Diverged
            sums[loss, 0] += outputs[place]
            sums[loss, 1] += 1


class Stretches:
    def __init__(self, feed: Feed, metrics: Metrics, advance: Callable[[int], None]) -> None:
        """`advance` moves the agent's schedules to a step."""
        self._feed, self._metrics, self._advance = feed, metrics, advance
        self._schedule, self._agent = feed.schedules[0], feed.schedules[0].agent
        self._replay = self._schedule if type(self._schedule) is Replay else None
        self._stretch: Stretch | None = None
        self._names: list[str] = []
        self._tries, self._pace = 0, 16
        self._tapes: dict[int, Tape | None] = {}
        self._due, self.updates = np.zeros(MOST_TURNS, np.int64), np.zeros(1, np.int64)

    def note_update(self, number: int) -> None:
        """One that Python has just made."""
        self._tapes[number % self._agent.period] = self._agent.tapes.latest

    def _bind_learning(self, calls: Calls, steps: Steps, turn: Array) -> None:
        if not (replay := self._replay):
            return
        tapes = [tape for at in range(self._agent.period) if (tape := self._tapes.get(at))]
        needs(len(tapes) == self._agent.period)
        self._cycle, (updates, self._ids) = tapes, replay.bind(calls, steps, tapes)
        losses = [tape.report().losses for tape in tapes]
        self._names = list({name: None for own in losses for name in own})
        self._sums, due = np.zeros((len(self._names), 2)), np.zeros((), np.int64)
        for tape, update in zip(tapes, updates, strict=True):
            places = np.array(
                [getattr(tape.span_of(f"out.losses.{n}"), "start", -1) for n in self._names]
            )
            update.add(_add_losses, tape.outputs, places, self._sums)
        calls.copy(due, self._due, turn)
        calls.repeat(updates, due, self.updates)

    def _ready(self) -> Stretch | None:
        """Binding takes a moment, so after a failure it is tried less and less often."""
        if self._stretch and not self._stretch.calls.are_valid():
            self._stretch = None
        if self._stretch is None:
            self._tries += 1
            with contextlib.suppress(Unbound):
                needs(self._tries.bit_count() == 1 and len(self._feed.schedules) == 1)
                self._stretch, self._tries = self._feed.stretch(self._bind_learning), 0
        return self._stretch

    @property
    def learns(self) -> bool:
        """Whether a stretch stores its rows and makes its updates, or only collects."""
        return self._replay is not None

    def take(
        self,
        step: int,
        updates: int,
        stop: int,
        hear: Callable[[Steps, Sequence[Episode], Array], None],
    ) -> bool:
        """From this step towards `stop`. `hear` gets the rows, and the updates by each tick."""
        schedule, stride = self._schedule, self._feed.stride
        if not self._replay:
            stop = min(stop, schedule.idle_until(step))
        ticks = min(-((step - stop) // stride), self._pace)
        if ticks < 2 or not self._feed.can_stretch(step) or not (stretch := self._ready()):
            return False
        steps = step + stride * np.arange(min(ticks, stretch.most_ticks) + 1)
        made = self._replay.updates_by(steps) if self._replay else 0 * steps
        made = made[made - made[0] <= self._agent.replays_ahead()] - made[0]
        if not (ticks := len(made) - 1):
            return False
        for tick in range(ticks if stretch.calls.dials else 0):
            self._advance(step + stride * tick)
            stretch.settings[:, tick] = [read() for _, read in stretch.calls.dials]
        self._due[:ticks], self.updates[0] = np.diff(made), updates
        if self._names:
            self._sums[:] = [self._metrics.loss_sums.get(name, (0, 0)) for name in self._names]
        try:
            for rows, episodes in stretch.take(ticks, SECONDS):
                taken = len(rows) // stride
                self._pace = max(16, 2 * taken, self._pace * (taken == ticks))
                self._advance(step + stride * (taken - 1))
                self._count_updates(updates)
                hear(rows, episodes, updates + made)
        except _Diverged:
            self._metrics.add_losses(self._report(0))
        return True

    def _report(self, back: int) -> Report:
        return self._cycle[(self.updates[0] - back) % len(self._cycle)].report()  # type: ignore[no-any-return]

    def _count_updates(self, before: int) -> None:
        if self.updates[0] > before:
            sums = zip(self._names, self._sums.tolist(), strict=True)
            self._metrics.loss_sums |= {name: [total, int(n)] for name, (total, n) in sums if n}
            self._schedule.note_update(self._ids.copy(), self._report(1).errors)
