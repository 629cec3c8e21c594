"""Estimates for single decisions whose propensities were logged: IPS, SNIPS and doubly robust."""

import numpy as np
import scipy

from rlbuf.agents.policy.noise import log_density
from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError

from .candidates import Candidate
from .intervals import Found, mean_of
from .logged import Logged
from .neighbours import neighbours

NEIGHBOURS = 30


def _smoothed(logged: Logged, drawn: Array) -> Array:
    """The density of each logged amount, under a narrow Gaussian around the policy's own.

    An amount at a bound may have been clipped, and so has no density (Kallus and Zhou 2018).
    """
    actions, size = logged.actions, logged.actions.continuous
    varies = np.flatnonzero(actions.table[1, :size] > 0)
    taken, wanted = (codes[:, varies].astype(float) for codes in (logged.codes, drawn))
    width = np.maximum(taken.std(0), 1e-3) * 0.5 * len(taken) ** (-1 / (4 + size))
    density = np.exp(log_density(taken - wanted, np.log(width))) / actions.volume
    if not actions.unbounded:
        below = scipy.special.ndtr
        inside = below((1 - wanted) / width) - below((-1 - wanted) / width)
        density *= (abs(taken) < 1).all(1) / inside.prod(1)
    return np.where((logged.codes == drawn)[:, size:].all(1), density, 0)


def _rewards(logged: Logged, candidate: Candidate) -> tuple[Array, Array, float]:
    """Expected of the logged action and of the policy. Each half of the rows predicts the other."""
    states, codes, chances = candidate.options(logged.obs)
    half = np.random.default_rng(0).permutation(len(logged.state)) % 2
    of_logged, of_policy, far = np.zeros((3, len(half)))
    for own in (half == side for side in range(2 * (len(half) > 1))):
        others, asked = np.flatnonzero(~own), np.isin(states, logged.state[own])
        near = neighbours(logged, others, logged.state[own], logged.codes[own], NEIGHBOURS)
        of_logged[own] = near.mean(logged.reward)
        near = neighbours(logged, others, states[asked], codes[asked], NEIGHBOURS)
        for column, values in ((of_policy, near.mean(logged.reward)), (far, near.is_far)):
            column[own] = np.bincount(states[asked], chances[asked] * values)[logged.state[own]]
    return of_logged, of_policy, float(far.mean())


def weighted(logged: Logged, candidate: Candidate) -> Found:
    assert logged.propensity is not None
    logs, reward, is_density = logged.propensity.ravel(), logged.reward, logged.actions.continuous
    if len(bad := np.flatnonzero(~((logs > 0) & (logs <= (np.inf if is_density else 1 + 1e-6))))):
        raise FormatError(
            f"a propensity is the chance that a row's action had, above 0"
            f"{' and at most 1' * (not is_density)}. {len(bad):,} are not, such as {logs[bad[0]]:g}"
        )
    if is_density:
        weights = _smoothed(logged, candidate.draw(logged.obs_of_rows)) / logs
    else:
        weights = candidate.chances(logged.obs, logged.state, logged.codes) / logs
    return from_weights(weights, reward, *_rewards(logged, candidate))


def from_weights(
    weights: Array, reward: Array, of_logged: Array, of_policy: Array, far: float,
    owners: Array | None = None,
) -> Found:  # fmt: skip
    estimates = {
        "ips": mean_of(weights * reward, None, owners),
        "snips": mean_of(reward, weights, owners),
        "dr": mean_of(of_policy + weights * (reward - of_logged), None, owners),
    }
    if not weights.any():
        del estimates["snips"]
    # The weights average 1 where the log covers the policy, and less by what it lacks.
    return Found(estimates, weights, min(far, max(1 - mean_of(weights)["interval"][1], 0.0)))
