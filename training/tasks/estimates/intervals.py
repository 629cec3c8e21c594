"""Estimates, and their bootstrap intervals."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from rlbuf.core.data import Array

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


def mean_of(values: Array, weights: Array | None = None, owners: Array | None = None) -> Estimate:
    """With a 95% interval. Each owner's values are resampled together; many, in random groups."""
    owners = np.arange(len(values)) if owners is None else np.unique(owners, return_inverse=True)[1]
    rng, groups = np.random.default_rng(0), min(owners.max() + 1, _MOST_GROUPS)
    weights = np.ones(len(values)) if weights is None else weights
    group = rng.permutation(owners.max() + 1)[owners] % groups
    sums = np.stack([np.bincount(group, part) for part in (values * weights, weights)])
    resampled = sums @ rng.multinomial(groups, np.full(groups, 1 / groups), RESAMPLES).T
    interval = np.quantile(_ratio(resampled), [0.025, 0.975]).tolist()
    return {"value": _ratio(sums.sum(1, keepdims=True)).item(), "interval": interval}
