"""What a process remembers beyond its observation: delays, hidden stores of heat, and drift."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rlbuf.core.data import Array

from .logged import Logged
from .regression import surprises

LONGEST_DELAY = 24
"""Actions are tried at each delay up to this, and beyond it in spans, as observations are."""
_MOST_SPANS, _MOST_KEPT = 400, 24
_DRIFTS = (0.0, 0.01, 0.05)
_EDGES = (1, 2, 3, 4, 6, 10, 18, 34, 66, 130)
_LATE_EDGES = (*range(1, LONGEST_DELAY + 2), 29, 34, 42, 52, 66, 90, 130)
_LEAST_EVIDENCE = 14.0  # a squared t statistic, which chance seldom gives in hundreds of tries
_EXACT = 0.03  # an error below this share of an outcome's spread needs no explaining
_MOST_ROWS = 30_000


class Span(NamedTuple):
    """The mean of a column, from `near` steps ago to just under `far`."""

    column: int
    near: int
    far: int


class History:
    """Over the columns of the state, and then those of the action."""

    def __init__(self, logged: Logged) -> None:
        self._states = logged.points.shape[1]
        self._timeline = np.hstack([logged.points[logged.state], logged.amounts(logged.codes)])
        self._first, self._usual = logged.firsts[logged.episode], self._timeline.mean(0)
        self._longest = min(logged.lengths.max(), len(logged) // 20)
        self._is_series = logged.is_series
        self.spans: list[Span] = []

    @property
    def depth(self) -> int:
        return max((span.far - 1 for span in self.spans), default=0)

    def before(self, rows: Array) -> Array:
        """(steps, ..., columns). Before its start, an episode rested under the mean action."""
        past = np.add.outer(np.arange(-self.depth, 0), rows)
        trail: Array = self._timeline[np.maximum(past, self._first[rows])]
        trail[past < self._first[rows], self._states :] = self._usual[self._states :]
        return trail

    def of(self, trail: Array) -> Array:
        """The spans' values, after such steps."""
        means = [trail[::-1][s.near - 1 : s.far - 1, ..., s.column].mean(0) for s in self.spans]
        return np.stack(means, -1) if means else np.zeros((*trail.shape[1:-1], 0), np.float32)

    def at(self, rows: Array) -> Array:
        pieces = np.array_split(rows, 1 + len(rows) // 2048)
        return np.concatenate([self.of(self.before(piece)) for piece in pieces])

    def explain(self, rows: Array, outcomes: Array, fitted: Array, share: float = 0) -> Array:
        """Keep the spans that tell more of these outcomes than what is `fitted` to the present.

        A span must explain that `share` of an error, at least.
        Returns how fast each outcome's level wanders, for `surprises`.
        """
        errors, drifts = outcomes - fitted, np.zeros(outcomes.shape[1])
        is_open = errors.std(0) > _EXACT * outcomes.std(0) + 1e-9
        varying = np.flatnonzero(np.ptp(self._timeline, axis=0)).tolist()
        spans = [
            Span(column, near, far)
            for column in varying
            for near, far in pairwise(_EDGES if column < self._states else _LATE_EDGES)
            if near < self._longest
        ]
        spans = sorted(spans, key=lambda span: span.near)[: min(len(rows) // 4, _MOST_SPANS)]
        if not (spans and is_open.any()):
            return drifts
        self.spans, stride, outputs = spans, -(-len(rows) // _MOST_ROWS), np.flatnonzero(is_open)
        rows, own = rows[::stride], np.hstack([fitted[:, outputs], errors[:, outputs]])[::stride]
        x = np.hstack([self.at(rows), self._timeline[rows][:, varying], own], dtype=float)
        x, shared = (x - x.mean(0)) / np.maximum(x.std(0), 1e-30), len(spans) + len(varying)
        least, tried = _LEAST_EVIDENCE + share * len(x), _DRIFTS if self._is_series else _DRIFTS[:1]
        grams = [seen.T @ seen / len(x) for seen in (surprises(x, drift) for drift in tried)]
        kept: set[int] = set()
        for index, output in enumerate(outputs):
            columns = [*range(shared), shared + index, shared + len(outputs) + index]
            fits = [_needed(g[np.ix_(columns, columns)], len(spans), least / len(x)) for g in grams]
            best = np.argmin([cost for cost, _ in fits] + np.sign(tried) * least / 2 / len(x))
            drifts[output], kept = tried[best], kept | set(fits[best][1])
        self.spans = [spans[index] for index in sorted(kept)]
        return drifts


def _needed(gram: Array, count: int, least: float) -> tuple[float, list[int]]:
    """Which of the first `count` columns a line to the last one needs, and what that line costs.

    Each costs `least`, against the logarithm of the variance that is left. They are dropped from
    the weakest on, since some only tell together.
    """
    inverse, kept = np.linalg.inv(gram[:-1, :-1] + 1e-6 * np.eye(len(gram) - 1)), list(range(count))
    weights = inverse @ gram[:-1, -1]
    left = max(gram[-1, -1] - weights @ gram[:-1, -1], 1e-3)
    while kept:
        losses = weights[kept] ** 2 / inverse.diagonal()[kept]
        if losses.min() > least * left and len(kept) <= _MOST_KEPT:
            break
        weakest, left = kept.pop(losses.argmin()), left + losses.min()
        shares = inverse[weakest] / inverse[weakest, weakest]
        weights -= shares * weights[weakest]
        inverse -= np.outer(shares, inverse[weakest])
    return np.log(left) + least * len(kept), kept
