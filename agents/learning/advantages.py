"""Generalised advantage estimation, over rows of interleaved streams."""

import numpy as np

from rlbuf.core.data import Array, Steps, kernel
from rlbuf.core.data.nest import arrays_of


@kernel
def accumulate(
    terms: Array, ended: Array, lanes: Array, factor: float, carry: Array, backward: bool
) -> None:
    """In place, add to each term `factor` times the sum so far of its own lane and episode."""
    for index in range(len(terms)):
        row = len(terms) - 1 - index if backward else index
        if backward and ended[row]:
            carry[lanes[row]] = 0.0
        terms[row] += factor * carry[lanes[row]]
        carry[lanes[row]] = 0.0 if ended[row] and not backward else terms[row]


def successors(steps: Steps) -> Array:
    """A row that starts from each one's next observation, or -1."""
    streams = int(steps.stream.max()) + 1  # which mostly take turns
    later: Array = (np.arange(len(steps)) + streams) % len(steps)
    for now, then in zip(arrays_of(steps.obs), arrays_of(steps.next_obs), strict=True):
        later[np.flatnonzero(now.take(later, 0) != then) // max(now[0].size, 1)] = -1
    return later


def advantages(
    steps: Steps, rewards: Array, values: Array, next_values: Array, gamma: float, lam: float
) -> Array:
    """Termination drops the next value. Either kind of ending stops the sum."""
    later = np.where(steps.terminated, 0, next_values.astype(float))
    terms: Array = rewards + gamma * later - values
    lanes, ended = steps.stream - steps.stream.min(initial=0), steps.terminated | steps.truncated
    if lanes.max(initial=0) > len(lanes):
        lanes = np.unique(lanes, return_inverse=True)[1]
    accumulate(terms, ended, lanes, float(gamma * lam), np.zeros(len(lanes) + 1), True)
    return terms
