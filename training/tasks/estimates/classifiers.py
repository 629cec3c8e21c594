"""Ensembles of logistic regressions on random features, for whether a step ends its episode."""

import numpy as np
import scipy

from rlbuf.core.data import Array

from .regression import Ensemble, Features, ridge_of, scales_of

FEATURES = 64
_PILOT_FITS = 3
_PENALTIES = (1e3, 30, 1, 0.03, 1e-3)
_ROWS = 2000


def _losses(odds: Array, flags: Array) -> Array:
    return np.asarray(np.logaddexp(0, np.where(flags, -odds, odds)))


def _logistic(seen: Array, flags: Array, counts: Array, penalty: float, start: Array) -> Array:
    ridge = ridge_of(len(start) - 1 - FEATURES, FEATURES, penalty)

    def loss(weights: Array) -> tuple[float, Array]:
        total = _losses(odds := seen @ weights, flags) @ counts + ridge @ weights**2 / 2
        return total, (scipy.special.expit(odds) - flags) * counts @ seen + ridge * weights

    def curvature(weights: Array) -> Array:
        chances = scipy.special.expit(seen @ weights)
        rows = seen * np.sqrt(chances * (1 - chances) * counts)[:, None]
        return np.asarray(rows.T @ rows + np.diag(ridge))

    options = {"maxiter": 30, "gtol": 0.01, "initial_trust_radius": 10}
    found = scipy.optimize.minimize(
        loss, start, (), "trust-exact", True, curvature, options=options
    )
    return np.asarray(found.x)


def classifiers(
    x: Array, flags: Array, resamples: Array, is_apart: Array, rng: np.random.Generator
) -> Ensemble:
    """Each gives log odds. Pilot fits find the directions that matter, and the rows that are hard.

    Easy rows are thinned, and count for more. Those that are `is_apart` choose the penalty.
    """
    centre, scales, metric = x.mean(0, float), scales_of(x), np.eye(x.shape[1])
    x, zeros = np.asarray((x - centre) / scales, np.float32), np.zeros(1 + len(metric) + FEATURES)
    misses = abs(flags - flags.mean())

    def thinned() -> tuple[Array, Array]:
        chances = np.minimum(_ROWS * (misses / (misses.sum() + 1e-9) + 0.5 / len(x)), 1)
        rows = np.flatnonzero(rng.random(len(x)) < chances)
        return rows, 1 / chances[rows]

    for _ in range(_PILOT_FITS):
        (rows, counts), features = thinned(), Features.drawn(x, metric, FEATURES, rng)
        seen, apart, tried, weights = features(x[rows]).astype(float), is_apart[rows], {}, zeros
        for penalty in _PENALTIES:
            weights = _logistic(seen, flags[rows], counts * ~apart, penalty, weights)
            tried[_losses(seen @ weights, flags[rows]) @ (counts * apart)] = penalty, weights
        penalty, weights = tried[min(tried)]
        metric = features.metric(x[rows], weights[-FEATURES:])
        misses = (misses + 9 * abs(flags - scipy.special.expit(features(x) @ weights))) / 10
    drawn, solved = [], []
    for resample in resamples:
        (rows, counts), features = thinned(), Features.drawn(x, metric, FEATURES, rng)
        seen, counts = features(x[rows]).astype(float), counts * resample[rows]
        drawn.append(features)
        solved.append(_logistic(seen, flags[rows], counts, penalty, zeros)[:, None])
    return Ensemble.of(centre, scales, drawn, solved)
