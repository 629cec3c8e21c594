"""What a few seeds can and cannot show, after Agarwal et al. (2021)."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from rlbuf.buffers.data import Array

LEVEL = 0.05
RESAMPLES = 10_000

Scores = Sequence[float] | Array


def iqm(scores: Scores, axis: int = 0) -> Array:
    """The mean without the lowest and the highest quarter, rounded down."""
    return np.asarray(stats.trim_mean(scores, 0.25, axis))


def interval(scores: Scores, resamples: int = RESAMPLES) -> tuple[Array, Array]:
    """The percentile bootstrap's 95% interval for the `iqm` over the first axis."""
    if len(scores) < 2:
        return np.asarray(scores[0]), np.asarray(scores[0])
    low, high = stats.bootstrap(
        (np.sort(scores, 0),), iqm, n_resamples=resamples, batch=500, method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval  # fmt: skip
    return low, high


def chance_of_beating(scores: Sequence[float], others: Sequence[float]) -> float:
    """That a run of the first kind scores above one of the second. A tie counts half."""
    return float(np.mean(np.sign(np.subtract.outer(scores, others))) + 1) / 2


def p_value(scores: Sequence[float], others: Sequence[float]) -> float:
    """Two-sided, of that chance against a half: Mann and Whitney's test, by permutation."""
    if min(len(scores), len(others)) < 2:
        return 1.0
    method = stats.PermutationMethod(20_000, batch=2000, rng=np.random.default_rng(0))
    return float(stats.mannwhitneyu(sorted(scores), sorted(others), method=method).pvalue)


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
