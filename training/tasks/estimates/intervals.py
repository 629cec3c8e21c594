"""Estimates, and their bootstrap intervals."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import scipy

from rlbuf.core.data import Array

RESAMPLES = 2000
_MOST_GROUPS = 2000


class Estimate(TypedDict):
    value: float
    interval: list[float]


@dataclass(frozen=True)
class Found:
    """What an estimator gives. Errors are half the width of a 95% interval."""

    gain: float
    """The policy's value, less the logged policy's."""
    gain_error: float
    value_error: float
    weights: Array
    """How much each row counts."""
    far_share: float
    """Of the policy's steps, those that no logged row is like."""
    gains: Array = field(default_factory=lambda: np.zeros(1))
    """By each model or resample, which are the same ones for every policy."""
    steps: float = 1.0
    """The discounted count of the rewards in a value."""
    beyond: float = 0.0
    """The part of the value that is earned after the longest logged episode has ended."""
    alive: float = 0.0
    """The discounted chance that an episode still went on when the estimator left it."""
    lost_share: float = 0.0
    """Of its steps, those that are so far from the log that its rewards are no guide."""
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """Those of weighting, by name."""


def spread_of(values: Array) -> float:
    """How far from their mean one more such value may be, at 95%."""
    if len(values) < 2:
        return np.inf
    return float(scipy.special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1))


def error_of_mean(values: Array, is_series: bool) -> float:
    """Neighbouring blocks of a series share slow luck, such as a cold week."""
    gaps, echo = values - values.mean(), 0.0
    if is_series and gaps.any():  # a short sample understates the correlation
        echo = np.clip(gaps[1:] @ gaps[:-1] / (gaps @ gaps) + 3 / len(gaps), 0, 0.8)
    return float(spread_of(values) * np.sqrt((1 + echo) / (1 - echo) / len(values)))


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


def reach_of(estimate: Estimate) -> float:
    return max(abs(end - estimate["value"]) for end in estimate["interval"])
