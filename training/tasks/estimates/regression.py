"""Ensembles of regressions, each linear in its inputs and in random features of them.

They are solved and not trained, which is quick and has no settings. The evidence decides how much
the features count, so that a noisy linear process is fitted by a line. Each member has its own
features, its own resample of the rows, and its own draw from the prior where the rows say nothing.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import scipy  # whose parts load when first used, so that other runs start sooner

from rlbuf.core.data import Array

FEATURES = 256
_PILOT_FITS = 3
_LINEAR_PENALTY = 1e-3
_PENALTIES = 10.0 ** np.arange(-3, 8.1, 0.5)
_MOST_PRODUCTS = 8e9  # rows times features squared, in one fit
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Features:
    """Waves and kinks along some directions. Several draws may be stacked on a first axis."""

    directions: Array
    offsets: Array

    @classmethod
    def drawn(cls, x: Array, metric: Array, count: int, rng: np.random.Generator) -> Self:
        """`metric` is large along the directions in which the outputs bend."""
        sizes, axes = np.linalg.eigh(metric)
        root = axes * np.maximum(sizes, 0) ** 0.25 @ axes.T
        lone = rng.choice(len(root), count, p=root.diagonal() / root.trace())
        mixed = root @ rng.normal(size=(len(root), count))
        directions = np.where(rng.random(count) < 0.3, np.eye(len(root))[:, lone], mixed)
        along = x[rng.integers(len(x), size=256)] @ directions
        scales = 1 / np.maximum(along.std(0), 0.3 * np.linalg.norm(directions, axis=0))
        scales[: count // 2] *= np.exp(rng.uniform(-1.5, 0.5, count // 2))
        offsets = -along[rng.integers(len(along), size=count), np.arange(count)] * scales
        offsets[: count // 2] = rng.uniform(0, 2 * np.pi, count // 2)
        return cls((directions * scales).astype("f4"), offsets[None].astype("f4"))

    def __call__(self, x: Array) -> Array:
        waves, kinks = np.split(x @ self.directions + self.offsets, 2, -1)
        return np.concatenate([np.ones_like(x[..., :1]), x, np.cos(waves), 0.3 * abs(kinks)], -1)

    def metric(self, x: Array, weights: Array) -> Array:
        """The covariance of the gradients, where each row has its own `weights` of the features."""
        waves, kinks = np.split(x @ self.directions + self.offsets, 2, -1)
        slopes = np.hstack([-np.sin(waves), 0.3 * np.sign(kinks)]) * weights @ self.directions.T
        bends = np.atleast_2d(np.cov(slopes.T, bias=True))
        return np.asarray(bends / max(bends.trace(), 1e-30) + 1e-5 * np.eye(len(bends)))

    def products(self, x: Array, y: Array, weights: Array, drift: float) -> Array:
        """Of each pair of columns, among the features and then `y`."""
        total: Array = np.zeros(())
        for rows in (slice(n, n + _ROWS_AT_ONCE) for n in range(0, len(x), _ROWS_AT_ONCE)):
            both = surprises(np.hstack([self(x[rows]), y[rows]], dtype=float), drift)
            both *= weights[rows, None] ** 0.5
            total = total + both.T @ both
        return total


def surprises(rows: Array, drift: float) -> Array:
    """What each row adds to a running mean, which moves by the share `drift` of that.

    A regression on these is the right one where its errors lie around a level that wanders.
    """
    if not drift:
        return rows
    start = rows[: round(1 / drift)].mean(0)
    return np.asarray(scipy.signal.lfilter([1, -1], [1, drift - 1], rows - start, 0))


def ridge_of(inputs: int, count: int, penalty: float) -> Array:
    return np.repeat([_LINEAR_PENALTY, penalty], [1 + inputs, count])


class Pilot:
    """One fit to all the rows, which settles what the members share: scales, metric, penalties."""

    def __init__(self, x: Array, y: Array, rng: np.random.Generator, drift: float = 0) -> None:
        self._drift = drift
        self._rng, most = rng, int(_MOST_PRODUCTS / (x.shape[1] + y.shape[1] + FEATURES) ** 2)
        self.rows = np.sort(rng.permutation(len(x))[:most])
        self._centre, self._spread = x.mean(0, float), scales_of(x)
        self._level, self._size = y.mean(0, float), scales_of(y)
        self._x = self._standard(x[self.rows])
        self._y = (y[self.rows] - self._level) / self._size
        self._metric = np.eye(x.shape[1])
        for _ in range(_PILOT_FITS):
            self._fit()

    def _standard(self, x: Array) -> Array:
        return np.asarray((x - self._centre) / self._spread, np.float32)

    def _fit(self) -> None:
        x, y, rng, line = self._x, self._y, self._rng, 1 + self._x.shape[1]
        features = Features.drawn(x, self._metric, FEATURES, rng)
        products, size = features.products(x, y, np.ones(len(x)), self._drift), line + FEATURES
        gram, cross = np.hsplit(products[:size], [size])
        linear = np.linalg.inv(gram[:line, :line] + _LINEAR_PENALTY * np.eye(line))
        through = gram[line:, :line] @ linear
        sizes, axes = np.linalg.eigh(gram[line:, line:] - through @ gram[:line, line:])
        sizes, parts = np.maximum(sizes, 0), axes.T @ (cross[line:] - through @ cross[:line])
        left = products.diagonal()[size:] - (cross[:line] * (linear @ cross[:line])).sum(0)
        left = np.maximum(left - 1 / (sizes + _PENALTIES[:, None]) @ parts**2, 1e-9 * len(x))
        free = max(len(x) - line, 1)
        cost = free * np.log(left) + np.log1p(sizes / _PENALTIES[:, None]).sum(1, keepdims=True)
        self._penalty = _PENALTIES[cost.argmin(0)]
        self.noise = np.sqrt(left[cost.argmin(0), np.arange(y.shape[1])] / free)
        """For each output, as a share of its spread."""
        weights = axes @ (parts / (sizes[:, None] + self._penalty))
        some = x[rng.integers(len(x), size=512)]
        self._metric = features.metric(some, rng.normal(size=(len(some), y.shape[1])) @ weights.T)

    def ensemble(self, resamples: Array, doubt: float = 1.0) -> "Ensemble":
        """`resamples` has a weight for each member and row. `doubt` scales the prior's draws."""
        drawn, solved, rng = [], [], self._rng
        for weights in resamples:
            drawn.append(features := Features.drawn(self._x, self._metric, FEATURES, rng))
            products = features.products(self._x, self._y, weights[self.rows], self._drift)
            gram, cross = np.hsplit(products[: -len(self._size)], [-len(self._size)])
            for penalty in np.unique(self._penalty):
                own, ridge = (
                    self._penalty == penalty,
                    ridge_of(len(self._metric), FEATURES, penalty),
                )
                prior = rng.normal(0, doubt, (len(gram), own.sum()))
                prior[-FEATURES:] *= self.noise[own] / penalty**0.5
                pulled = cross[:, own] + ridge[:, None] * prior
                cross[:, own] = np.linalg.solve(gram + np.diag(ridge), pulled)
            cross *= self._size
            cross[0] += self._level
            solved.append(cross)
        return Ensemble.of(self._centre, self._spread, drawn, solved)


def fit(x: Array, y: Array, rng: np.random.Generator) -> Callable[[Array], Array]:
    """One regression, for rows with any leading axes."""
    ensemble = Pilot(x, y, rng).ensemble(np.ones((1, len(x))), doubt=0)
    return lambda x: ensemble(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)


def scales_of(columns: Array) -> Array:
    return np.where(np.ptp(columns, axis=0) > 0, columns.std(0, float), 1.0)


@dataclass(frozen=True)
class Ensemble:
    centre: Array
    spread: Array
    features: Features
    weights: Array

    @classmethod
    def of(cls, centre: Array, spread: Array, drawn: list[Features], solved: list[Array]) -> Self:
        features = Features(*map(np.stack, zip(*map(astuple, drawn), strict=True)))
        return cls(centre.astype("f4"), spread.astype("f4"), features, np.array(solved, "f4"))

    def __call__(self, x: Array) -> Array:
        """(members, rows, outputs), from rows that the members share, or from each one's own."""
        x = np.broadcast_to((x - self.centre) / self.spread, (len(self.weights), *x.shape[-2:]))
        spans = (slice(n, n + 256) for n in range(0, x.shape[1], 256))
        return np.concatenate([self.features(x[:, rows]) @ self.weights for rows in spans], 1)
