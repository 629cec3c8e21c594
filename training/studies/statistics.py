"""What a few seeds can and cannot show, after Agarwal et al. (2021)."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from rlbuf.core.data import Array

LEVEL = 0.05

Scores = Sequence[float] | Array


def iqm(scores: Scores, axis: int = 0) -> Array:
    """The mean without the lowest and the highest quarter, rounded down."""
    return np.asarray(stats.trim_mean(scores, 0.25, axis))


def interval(scores: Scores) -> tuple[Array, Array]:
    """A 95% interval for the `iqm` over the first axis, from the winsorised scores (Yuen 1974).

    Where scores are trimmed, one less than Yuen's count divides their variance. Without that, it
    covers only 93.5% to 94.5% of the time on normal scores.
    """
    ordered, cut = np.sort(scores, 0), len(scores) // 4
    kept, middle = len(scores) - 2 * cut, iqm(scores)
    if kept < 2:
        return middle, middle
    squares = ordered.clip(ordered[cut], ordered[-1 - cut]).var(0) * len(scores)
    error = np.sqrt(squares / ((kept - 1) * (kept - bool(cut))))
    reach = stats.t.ppf(1 - LEVEL / 2, kept - 1) * error
    return middle - reach, middle + reach


def chance_of_beating(scores: Sequence[float], others: Sequence[float]) -> float:
    """That a run of the first kind scores above one of the second. A tie counts half."""
    wins = np.greater.outer(scores, others) + np.equal.outer(scores, others) / 2
    return float(wins.mean())


def p_value(scores: Sequence[float], others: Sequence[float]) -> float:
    """Two-sided, of that chance against a half: Mann and Whitney's test, by permutation."""
    if min(len(scores), len(others)) < 2:
        return 1.0
    method = stats.PermutationMethod(20_000, batch=2000, rng=np.random.default_rng(0))
    ranks = np.split(stats.rankdata([*sorted(scores), *sorted(others)]), [len(scores)])
    return float(stats.mannwhitneyu(*ranks, method=method).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Raised so that of many tests, the chance of any false alarm stays at the level."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    factors = np.arange(len(p_values), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(np.take(p_values, order) * factors), 1)
    return [float(p) for p in adjusted]


def binned(end: float, bins: int, x: Array, y: Array, weights: Array) -> Array:
    """The weighted mean of y in each of `bins` equal stretches (0, end]. Gaps are interpolated."""
    place = np.ceil(x * bins / end).astype(int).clip(1) - 1
    totals, counts = (np.bincount(place, w, bins)[:bins] for w in (y * weights, weights))
    filled = np.flatnonzero(counts)
    if not len(filled):
        return np.full(bins, y[0])
    curve: Array = np.interp(np.arange(bins), filled, totals[filled] / counts[filled])
    return curve
