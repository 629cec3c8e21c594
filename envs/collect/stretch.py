"""Many steps of a collector's envs on fixed memory. With compiled envs, that is one call."""

import time
from collections.abc import Callable, Iterator
from dataclasses import fields

import numpy as np

from rlbuf.core.data import Array, Nested, Steps, map_leaves
from rlbuf.core.data.calls import MOST_TURNS, Calls, needs
from rlbuf.core.data.nest import arrays_of

from ..fields import allocate
from .collector import Collector, Rows
from .compiled_group import LENGTH, RETURN, CompiledGroup, Fault, bind_check
from .episodes import Episode, Purpose, binder_of
from .group import Group

_BLOCK_BYTES = 1 << 19


def _copy_into(target: Nested, source: Nested) -> None:
    map_leaves(np.copyto, target, source)


class Stretch:
    """It gives what `Collector.step` would. `after` binds what is to follow each step's rows."""

    def __init__(self, collector: Collector, after: Callable[[Calls, Steps, Array], None]) -> None:
        self._collector, group, count = collector, collector.group, collector.group.count
        self._group = group if isinstance(group, CompiledGroup) else None
        needs(
            (self._group or type(group) is Group) and collector.shows_raw and not group.details_like
        )
        self.calls, self._numbers = Calls(), np.zeros(3, np.int64)
        self.calls.while_true(lambda: collector.group is group)
        turn, acting, rest = self._numbers[0, ...], self.calls.part(), self.calls.part()
        own = self._group
        obs = allocate(group.obs_fields, count)
        latest = own.obs if own else allocate(group.obs_fields, count)
        reward, ends = (
            (own.reward, own.ends) if own else (np.zeros(count), np.zeros((2, count), bool))
        )
        map_leaves(acting.copy, obs, latest)
        actions, extras = binder_of(collector.policy)(acting, obs, "explore")
        self._now = Steps(obs, actions, reward, latest, ends[0], ends[1], collector.streams, extras)
        kept = (
            *(getattr(self._now, field.name) for field in fields(Steps)),
            own.tally if own else (),
        )
        self.most_ticks = min(
            MOST_TURNS, _BLOCK_BYTES // sum(x.nbytes for x in arrays_of(kept)) + 1
        )
        self._block = map_leaves(lambda x: np.zeros((self.most_ticks, *x.shape), x.dtype), kept)
        for values in () if own else arrays_of(latest):
            bind_check(rest, values)
        map_leaves(lambda block, now: rest.copy(block, now, turn), self._block, kept)
        after(rest, self._now, turn)
        self.settings = np.zeros((len(self.calls.dials), self.most_ticks))
        """Of each of the dials, at each tick of the next `take`."""
        self._before, self._rest = self.calls.part(), rest
        for (cell, _), values in zip(self.calls.dials, self.settings, strict=True):
            self._before.copy(cell, values, turn)
        self._before.extend(acting)
        if own:
            words = [collector.seed >> 32 * at & 0xFFFFFFFF for at in range(4)]
            self._keys = np.array([[*words, Purpose.TRAIN, at, 0] for at in collector.streams])
            own.bind_step(self._before, actions)
            self._before.extend(rest)
            own.bind_restart(self._before, self._keys)
            self.calls.repeat(
                [self._before], self._numbers[1, ...], self._numbers[:1], self._numbers[2:]
            )

    def take(self, ticks: int, seconds: float, halts: Callable[[], object]) -> Iterator[Rows]:
        """Yields once, also the rows that led up to an error. An episode's stream is its row.

        With envs that are not compiled, it stops as an episode ends, or once `halts` says.
        """
        collector, own, endings = self._collector, self._group, {}
        self._numbers[:] = 0, min(ticks, self.most_ticks), time.time_ns() + int(seconds * 1e9)
        self.calls.load()
        try:
            if own:
                self._keys[:, -1], own.arrays.flags[:] = collector.episodes, True
                with own.explaining():
                    self.calls()
            else:
                endings = self._step_in_python(halts)
        except Fault:
            collector.group.check_finite(self._now.next_obs, "step")
        finally:
            self.calls.unload()
            if taken := int(self._numbers[0]):
                *rows, tallies = map_leaves(
                    lambda x: x[:taken].reshape(-1, *x.shape[2:]).copy(), self._block
                )
                steps = Steps(*rows)
                latest = map_leaves(np.copy, self._now.next_obs)
                if own:
                    ended = np.flatnonzero(steps.terminated | steps.truncated)
                    figures = zip(
                        ended.tolist(), tallies[ended], tallies[ended, :2].tolist(), strict=True
                    )
                    episodes = [
                        Episode(row, x[RETURN], int(x[LENGTH]), own.figures(tally))
                        for row, tally, x in figures
                    ]
                    collector.catch_up(
                        steps, latest, own.tally[:, RETURN], own.tally[:, LENGTH], self._keys[:, -1]
                    )
                else:
                    episodes = collector.follow(steps, latest, endings)
                yield steps, episodes

    def _step_in_python(self, halts: Callable[[], object]) -> dict[int, Nested]:
        now, group, numbers = self._now, self._collector.group, self._numbers
        before, rest, step, envs = self._before, self._rest, group.step_into, range(group.count)
        _copy_into(now.next_obs, self._collector.obs)
        now.terminated[:] = now.truncated[:] = False
        _, ticks, deadline = numbers.tolist()
        for tick in range(1, ticks + 1):
            before()
            endings, _ = step(now.next_obs, rewards := list[float](), envs, now.action)
            now.reward[:] = rewards
            for env, ending in endings.items():
                now.terminated[env], now.truncated[env], _ = ending
            rest()
            numbers[0] = tick
            if endings or halts() or time.time_ns() > deadline:
                break
        return {env: ending[2] for env, ending in endings.items()}
