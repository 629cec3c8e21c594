"""Whether the log has seen the like of a state and an action."""

import numpy as np

from rlbuf.core.data import Array

from .history import History, Span
from .logged import Logged
from .regression import scales_of

MARGIN = 0.1
"""Of a column's logged range, by which a value may lie outside it."""
_MOST_ROWS = 20_000
_LEAST_SPREAD = 0.05  # of any combination of the columns, in their standard deviations


class Support:
    """Distances are whitened, so an action that a rule all but fixed may differ only a little."""

    def __init__(self, points: Array, group: Array) -> None:
        """`points` has each logged row's state and action."""
        rng, margin = np.random.default_rng(0), MARGIN * np.ptp(points, axis=0)
        self._low, self._high, self._margin = points.min(0), points.max(0), margin + 1e-6
        self._rows = rng.permutation(len(points))[:_MOST_ROWS]
        self._centre, spread = points.mean(0, float), points.std(0, float)
        scales = np.divide(1, spread, out=np.zeros_like(spread), where=margin > 0)
        known = (points[self._rows] - self._centre) * scales
        sizes, axes = np.linalg.eigh(known.T @ known / len(known))
        self._whitener = scales[:, None] * axes / np.maximum(sizes, _LEAST_SPREAD**2) ** 0.5
        self._known = self._whitened(points[self._rows])
        # How far the log's own rows are from those of its other episodes, or other times.
        some = self._rows[:1000]
        distances = self._nearest(points[some], group[some, None] == group[self._rows])[1]
        self._reach = max(1.0, 1.3 * np.quantile(distances, 0.98, method="lower"))

    def _whitened(self, points: Array) -> Array:
        return np.asarray((points - self._centre) @ self._whitener, np.float32)

    def _nearest(self, points: Array, is_barred: Array | None = None) -> tuple[Array, Array]:
        own = self._whitened(points)
        squares = np.square(self._known).sum(1) - 2 * own @ self._known.T
        if is_barred is not None:
            squares[is_barred] = np.inf
        least = np.maximum(squares.min(1) + np.square(own).sum(1), 0)
        return self._rows[squares.argmin(1)], least**0.5

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The nearest logged row to each, and whether that is too far to go by."""
        pieces = map(self._nearest, np.array_split(points, 1 + len(points) // 1000))
        rows, distances = map(np.concatenate, zip(*pieces, strict=True))
        return rows, (self.overshoot(points) > 1) | (distances > self._reach)

    def overshoot(self, points: Array) -> Array:
        """By how many margins each lies outside the logged range of some column."""
        gaps = np.maximum(self._low - points, points - self._high)
        return np.asarray((gaps / self._margin).max(1))


class Habit:
    """How the logged amounts followed from the state and the two steps before it.

    A PID loop with no dither seems to vary its action, yet never tried another than its rule's.
    """

    def __init__(self, logged: Logged, history: History, taken: Array) -> None:
        states = logged.points.shape[1]
        self._amounts = slice(states, states + logged.actions.continuous)
        is_joined = logged.has_next[:-1] & (logged.next_state[:-1] == logged.state[1:])
        self.has_past = np.append([False, False], is_joined[1:] & is_joined[:-1])[: len(taken)]
        """For each row, whether the log holds the two before it."""
        amounts = taken[:, self._amounts]
        is_free = self.has_past & ((amounts.min(0) < amounts) & (amounts < amounts.max(0))).all(1)
        is_told = bool(amounts.size and taken.shape[1] < min(is_free.sum() / 20, 100))
        self.spans = [Span(c, n, n + 1) for c in range(taken.shape[1] * is_told) for n in (1, 2)]
        if self.spans:
            x = self._inputs(taken, history.values(self.spans))[is_free].astype(float)
            self._centre, self._usual, scales = x.mean(0), amounts[is_free].mean(0), scales_of(x)
            x, gaps = (x - self._centre) / scales, amounts[is_free] - self._usual
            weights = np.linalg.lstsq(x, gaps, 1e-4)[0]
            self._weights = weights / scales[:, None]
            self._limit = 1.3 * np.quantile(abs(gaps - x @ weights), 0.998, 0) + 1e-3 * gaps.std(0)

    def _inputs(self, taken: Array, past: Array) -> Array:
        return np.concatenate([taken[..., : self._amounts.start], past], -1)

    def is_broken(self, taken: Array, past: Array) -> Array:
        if not self.spans:
            return np.zeros(taken.shape[:-1], bool)
        expected = self._usual + (self._inputs(taken, past) - self._centre) @ self._weights
        return np.asarray((abs(taken[..., self._amounts] - expected) > self._limit).any(-1))
