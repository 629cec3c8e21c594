"""Fitted Q evaluation (Le et al. 2019), under the time limits that the logged episodes had.

Its regressor is a mean over neighbours, which cannot diverge as a network can.
"""

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.progress import report

from .candidates import Candidate
from .intervals import Found, mean_of
from .logged import Logged
from .neighbours import neighbours

NEIGHBOURS = 4
_TIMES_KEPT = 50


def fitted_q(logged: Logged, candidate: Candidate, gamma: float) -> Found:
    """The interval resamples episodes, by the first-order effect that each has on the estimate."""
    count, rows, horizon = len(logged.places), np.arange(len(logged.state)), logged.lengths.max()
    states, codes, chances = candidate.options(logged.obs)
    near = neighbours(logged, rows, states, codes, NEIGHBOURS if horizon > 1 else 5 * NEIGHBOURS)
    discount, stride = gamma * logged.goes_on, -(-horizon // _TIMES_KEPT)

    values: Array = np.zeros(count)
    later, clock = {}, logged.clock
    for time in reversed(range(horizon)):
        values = clock[time] * values
        if time % stride == stride - 1 or time == horizon - 1:
            later[time // stride] = values
        action_values = near.mean(logged.reward + discount * values[logged.next_state])
        values = np.bincount(states, chances * action_values, count)
        report("estimating", 0.5 - time / horizon / 2)

    starts = logged.state[logged.firsts[logged.is_whole]]
    presence: Array = np.bincount(starts, minlength=count) / len(starts)
    effects, used, asked, far = 0 * discount, 0 * discount, 0 * chances, 0.0
    for time in range(horizon):
        asked += (now := presence[states] * chances)
        reached = near.spread(now)
        presence = clock[time] * np.bincount(logged.next_state, discount * reached, count)
        if time % stride == stride - 1 or time == horizon - 1:
            targets = logged.reward + discount * later[time // stride][logged.next_state]
            reached = near.spread(asked)
            effects += reached * targets - near.spread(asked * near.mean(targets))
            used, far, asked = used + reached, far + asked[near.is_far].sum(), 0 * asked
            report("estimating", 0.5 + time / horizon / 2)

    value, by_episode = values[starts].mean(), np.bincount(logged.episode, effects)
    by_episode[logged.is_whole] += (values[starts] - value) / len(starts)
    return Found({"fqe": mean_of(value + len(by_episode) * by_episode)}, used, far / used.sum())
