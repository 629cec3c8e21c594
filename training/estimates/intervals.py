"""Estimates, and their bootstrap intervals."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from rlbuf.buffers.data import Array

RESAMPLES = 2000
_MOST_GROUPS = 2000


class Estimate(TypedDict):
    value: float
    interval: list[float]


@dataclass(frozen=True)
class Found:
    """What an estimator gives."""

    estimates: dict[str, Estimate]
    weights: Array
    """How much each row counts."""
    far_share: float
    """Of the policy's actions, those that no logged row is like."""


def _ratio(sums: Array) -> Array:
    return np.asarray(np.divide(sums[0], sums[1], out=np.zeros_like(sums[0]), where=sums[1] != 0))


def mean_of(values: Array, weights: Array | None = None) -> Estimate:
    """With a 95% interval. Many values are resampled in random groups, which is quicker."""
    rng, groups = np.random.default_rng(0), min(len(values), _MOST_GROUPS)
    weights = np.ones(len(values)) if weights is None else weights
    group = rng.permutation(len(values)) % groups
    sums = np.stack([np.bincount(group, part) for part in (values * weights, weights)])
    resampled = sums @ rng.multinomial(groups, np.full(groups, 1 / groups), RESAMPLES).T
    interval = np.quantile(_ratio(resampled), [0.025, 0.975]).tolist()
    return {"value": _ratio(sums.sum(1, keepdims=True)).item(), "interval": interval}
