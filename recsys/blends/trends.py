"""What users have taken lately. A log with no times shows none of it."""

import numpy as np

from rlbuf.core.data import Array, kernel

from ..logs.histories import Histories, Part

MEMORY = 0.015
"""A row's weight falls by e over this share of the log."""
_FEWEST_TAKERS, _MOST_ROWS = 10, 1 << 20


@kernel
def _fading_shares(items: Array, stops: Array, memory: float, out: Array) -> None:
    """`stops` ascend."""
    totals, weight, whole = np.zeros(out.shape[1]), 1.0, 1e-300
    at, growth = max(stops[0] - int(12 * memory), 0), np.exp(1 / memory)
    for case in range(len(stops)):
        while at < stops[case]:
            totals[items[at]] += weight
            at, whole, weight = at + 1, whole + weight, weight * growth
        scale = 1 / whole
        for item in range(len(totals)):
            out[case, item] = totals[item] * scale


class Trends:
    """Of the training positives."""

    def __init__(self, histories: Histories) -> None:
        self._size, time = len(histories.item_ids), histories.time
        rows = np.flatnonzero(histories.positive & (histories.part == Part.TRAIN))
        rows = rows[:0] if time is None else rows[time[rows].argsort(kind="stable")]
        self._items, self._users = histories.item[rows], histories.user[rows]
        self._times = np.zeros(0) if time is None else time[rows]

    def before(self, times: Array) -> Array:
        """(times, catalogue): each item's share of the rows before each time. Times ascend."""
        out, memory = np.empty((len(times), self._size), np.float32), MEMORY * len(self._items)
        _fading_shares(self._items, self._times.searchsorted(times), max(memory, 1.0), out)
        return out

    def best_sellers(self) -> Array:
        """The chance that whoever lacks it takes it next, for each item that is a sudden hit.

        That is one which an eighth of the latest users took, and at thrice its earlier rate.
        They must be more than a handful of accounts: the root of the count of users.
        """
        chances, count, rows = np.zeros(self._size, np.float32), len(self._items), 32
        totals = np.bincount(self._items, minlength=self._size)
        fewest = max(_FEWEST_TAKERS, np.count_nonzero(np.bincount(self._users)) ** 0.5)
        while rows < min(count, _MOST_ROWS):
            start = int(self._times.searchsorted(self._times[-rows]))  # equal times go together
            if not start:
                break
            items, users = self._items[start:], self._users[start:].astype(np.int64)
            pairs = np.unique(users * self._size + items)
            takers = np.bincount(pairs % self._size, minlength=self._size)
            earlier = (totals - np.bincount(items, minlength=self._size)) / start
            rate, reach = takers / len(items), takers / len(np.unique(users))
            is_hit = (takers >= fewest) & (reach >= 1 / 8) & (rate >= 3 * earlier)
            chances = np.maximum(chances, is_hit * rate / np.maximum(1 - reach, 2 * rate + 1e-9))
            rows = 2 * len(items)
        return chances.astype(np.float32)
