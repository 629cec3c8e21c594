"""Estimates for single decisions whose propensities were logged: IPS, SNIPS and doubly robust."""

import numpy as np
import scipy

from rlbuf.agents.policy.noise import log_density
from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError

from .candidates import Candidate
from .intervals import Found, mean_of, reach_of
from .logged import Logged, distinct
from .regression import fit
from .support import Support

_ROWS_OF_A_MEAN = 30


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
    rng, count = np.random.default_rng(0), len(logged)
    states, codes, chances = candidate.options(logged.obs)
    keys = np.vstack(
        [np.column_stack(own) for own in ((logged.state, logged.codes), (states, codes))]
    )
    firsts, cell = distinct(keys)
    x = np.hstack([logged.points[keys[firsts, 0].astype(int)], logged.amounts(keys[firsts, 1:])])
    half, expected = rng.permutation(count) % 2, np.zeros((2, count))
    for own in (half == side for side in range(2 * (count > 1))):
        known, reward = cell[:count][~own], logged.reward[~own]
        model = fit(x[known], reward[:, None], rng)
        sums, sizes = (np.bincount(known, part, len(x)) for part in (reward, None))
        means = np.where(sizes < _ROWS_OF_A_MEAN, model(x)[:, 0], sums / sizes.clip(1))
        of_states = np.bincount(states, chances * means[cell[count:]])
        expected[:, own] = means[cell[:count][own]], of_states[logged.state[own]]
    shares = chances * np.bincount(logged.state)[states]
    taken = cell[count:][rng.choice(len(states), 2000, p=shares / shares.sum())]
    is_far = Support(x[cell[:count]], logged.group)(x[taken])[1]
    return expected[0], expected[1], float(is_far.mean())


def weighted(logged: Logged, candidate: Candidate, gamma: float) -> Found:
    assert logged.propensity is not None
    logs, reward, is_density = logged.propensity.ravel(), logged.reward, logged.actions.continuous
    if len(bad := np.flatnonzero(~((logs > 0) & (logs <= (np.inf if is_density else 1 + 1e-6))))):
        raise FormatError(
            f"a propensity is the chance that a row's action had, above 0"
            f"{' and at most 1' * (not is_density)}. {len(bad):,} are not, such as {logs[bad[0]]:g}"
        )
    if is_density:
        weights = _smoothed(logged, candidate.draw(logged.obs_of(logged.state))) / logs
    else:
        weights = candidate.chances(logged.obs, logged.state, logged.codes) / logs
    return from_weights(weights, reward, *_rewards(logged, candidate))


def from_weights(
    weights: Array, reward: Array, of_logged: Array, of_policy: Array, far: float,
    owners: Array | None = None,
) -> Found:  # fmt: skip
    corrected = of_policy + weights * (reward - of_logged)
    estimates = {
        "ips": mean_of(weights * reward, None, owners),
        "snips": mean_of(reward, weights, owners),
        "dr": mean_of(corrected, None, owners),
    }
    if not weights.any():
        del estimates["snips"]
    # The weights average 1 where the log covers the policy, and less by what it lacks.
    far = min(far, max(1 - mean_of(weights)["interval"][1], 0.0))
    gain = mean_of(corrected - reward, None, owners)
    errors = reach_of(gain), reach_of(estimates["dr"])
    return Found(gain["value"], *errors, weights, far, estimates=estimates)
