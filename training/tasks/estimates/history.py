"""What a process remembers beyond its observation: delays, hidden stores of heat, and drift."""

from collections import deque
from collections.abc import Callable, Sequence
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
_EDGES = (1, 2, 3, 4, 6, 10, 18, 34, 66, 130, 200, 300)
_LATE_EDGES = (*range(1, LONGEST_DELAY + 2), 29, 34, 42, 52, 66, 90, 130)
_SLOW = (12, 34, 100, 300, 1000)  # an effect too faint in each step may show in the sum of these
_LEAST_EVIDENCE = 14.0  # a squared t statistic, which chance seldom gives in hundreds of tries
_EXACT = 0.03  # an error below this share of an outcome's spread needs no explaining
_MOST_ROWS = 30_000


class Span(NamedTuple):
    """The mean of a column, from `near` steps ago to just under `far`."""

    column: int
    near: int
    far: int


class History:
    """Over the columns of the state, and then those of the action.

    Before its start, an episode rested under the mean action.
    """

    def __init__(self, logged: Logged) -> None:
        self._states, self._is_series = logged.points.shape[1], logged.is_series
        self._timeline = np.hstack([logged.points[logged.state], logged.amounts(logged.codes)])
        self._first, self._rest = logged.firsts[logged.episode], self._timeline.copy()
        self._rest[:, self._states :] = self._timeline[:, self._states :].mean(0)
        self._longest = min(logged.lengths.max(), len(logged) // 20)
        self.spans: list[Span] = []

    def candidates(self, columns: Sequence[int]) -> list[Span]:
        """The nearest spans of these columns, as many as the rows can bear."""
        spans = [
            Span(column, near, far)
            for column in columns
            for near, far in pairwise(_EDGES if column < self._states else _LATE_EDGES)
            if near < self._longest
        ]
        return sorted(spans, key=lambda span: span.near)[: min(len(self._first) // 8, _MOST_SPANS)]

    def values(self, spans: list[Span]) -> Array:
        """In each row of the log."""
        rows, found = np.arange(len(self._first)), np.empty((len(self._first), len(spans)), "f4")
        sums = np.vstack([0 * self._rest[0], self._timeline.cumsum(0, float)])
        for index, (column, near, far) in enumerate(spans):
            start, stop = (np.maximum(rows + 1 - back, self._first) for back in (far, near))
            rested = (far - near - stop + start) * self._rest[self._first, column]
            found[:, index] = (sums[stop, column] - sums[start, column] + rested) / (far - near)
        return found

    def follower(self, spans: list[Span], starts: Array) -> Callable[[Array, Array], Array]:
        """Is told each step's rows and what a replay has there, and gives the spans before it.

        It keeps running sums of how the replay differs from the series, or from the episode's rest.
        """
        columns, rest = [span.column for span in spans], self._rest[starts]
        logged, depth = self.values(spans * self._is_series), max([1, *(s.far for s in spans)])
        sums = deque([np.zeros(rest.shape)] * depth, depth)

        def follow(rows: Array, taken: Array) -> Array:
            found = logged[rows] if self._is_series else rest[..., columns]
            for index, (column, near, far) in enumerate(spans):
                moved = sums[-near][..., column] - sums[-far][..., column]
                found[..., index] += moved / (far - near)
            sums.append(sums[-1] + taken - (self._timeline[rows] if self._is_series else rest))
            return found

        return follow

    def explain(self, rows: Array, outcomes: Array, fitted: Array, share: float = 0) -> Array:
        """Keep the spans that tell more of these outcomes than what is `fitted` to the present.

        A span must explain that `share` of an error, at least.
        Returns how fast each outcome's level wanders, for `surprises`.
        """
        errors, drifts = outcomes - fitted, np.zeros(outcomes.shape[1])
        is_open = errors.std(0) > _EXACT * outcomes.std(0) + 1e-9
        varying = np.flatnonzero(np.ptp(self._timeline, axis=0)).tolist()
        spans = self.candidates(varying)
        if not (spans and is_open.any()):
            return drifts
        actions, count = [column for column in varying if column >= self._states], len(spans)
        spans += [Span(c, 1, far) for c in actions for far in _SLOW if far < 5 * self._longest]
        spans = spans if self._is_series else spans[:count]
        stride, outputs = -(-len(rows) // _MOST_ROWS), np.flatnonzero(is_open)
        rows, own = rows[::stride], np.hstack([fitted[:, outputs], errors[:, outputs]])[::stride]
        x = np.hstack(
            [self.values(spans)[rows], self._timeline[rows][:, varying], own], dtype=float
        )
        x, shared = (x - x.mean(0)) / np.maximum(x.std(0), 1e-30), len(spans) + len(varying)
        least, tried = _LEAST_EVIDENCE / len(x) + share, _DRIFTS if self._is_series else _DRIFTS[:1]
        grams = [seen.T @ seen / len(x) for seen in (surprises(x, drift) for drift in tried)]
        kept: set[int] = set()
        for index, output in enumerate(outputs):
            given = [*range(len(spans), shared), shared + index, shared + len(outputs) + index]
            firsts = [_needed(gram, range(count), given, least)[1] for gram in grams]
            fits = [
                _needed(gram, [*first, *range(count, len(spans))], given, least)
                for gram, first in zip(grams, firsts, strict=True)
            ]
            best = np.argmin([cost for cost, _ in fits] + np.sign(tried) * least / 2)
            drifts[output], kept = tried[best], kept | set(fits[best][1])
        self.spans = [spans[index] for index in sorted(kept)]
        return drifts


def _needed(
    gram: Array, tried: Sequence[int], given: list[int], least: float
) -> tuple[float, list[int]]:
    """Which `tried` columns a line to the last of the `given` needs, and what that line costs.

    Each costs `least`, against the logarithm of the variance that is left. They are dropped from
    the weakest on, since some only tell together.
    """
    gram, kept = gram[np.ix_(*[[*tried, *given]] * 2)], list(range(len(tried)))
    inverse = np.linalg.inv(gram[:-1, :-1] + 1e-6 * np.eye(len(gram) - 1))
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
    return np.log(left) + least * len(kept), [tried[index] for index in kept]
