"""Fitted Q evaluation (Le et al. 2019) where states recur, so that its regression is a table."""

import numpy as np
import scipy

from rlbuf.core.data import Array
from rlbuf.core.progress import report

from .candidates import Candidate
from .history import History
from .intervals import Found, spread_of
from .logged import Logged, distinct, flattened

RESAMPLES = 64


def suits_a_table(logged: Logged) -> bool:
    """Whether actions are choices, states recur, and the past adds nothing to a state."""
    is_symbolic = not (logged.points % 1).any()
    recurs = np.bincount(logged.state)[logged.state] >= (2 if is_symbolic else 10)
    if logged.actions.continuous or recurs.mean() < 0.9:
        return False
    rows, history = np.flatnonzero(logged.has_next), History(logged)
    # Ids and flags are no amounts, and a model could do no better with their past.
    if not len(rows) or flattened(logged.obs).dtype.kind != "f" or logged.points.shape[1] > 40:
        return True
    cell = distinct(np.column_stack([logged.state, logged.codes])[rows])[1]
    outcomes = np.column_stack([logged.points[logged.next_state], logged.reward])[rows]
    means = np.column_stack([np.bincount(cell, own) / np.bincount(cell) for own in outcomes.T])
    return not (history.explain(rows, outcomes, means[cell], 0.01).any() or history.spans)


def _sums(owners: Array, count: int) -> "scipy.sparse.csr_array":
    """A matrix that adds up rows by their owners."""
    ones = np.ones(len(owners)), (owners, np.arange(len(owners)))
    return scipy.sparse.csr_array(ones, (count, len(owners)))


class Table:
    """A cell is the rows with one state and action. Arrays have a column for each resample."""

    def __init__(self, logged: Logged) -> None:
        self._logged, self._states = logged, len(logged.points)
        rng, groups = np.random.default_rng(0), logged.group.max() + 1
        draws = rng.exponential(size=(groups, RESAMPLES))
        draws[:, 0] = 1  # the log as it is
        by_group = _sums(logged.group, groups).T
        self._keys = np.column_stack([logged.state, logged.codes])
        self._firsts, self._cell = distinct(self._keys)
        cells = _sums(self._cell, len(self._firsts))
        sizes = cells @ by_group @ draws
        self._reward = (cells * logged.reward) @ by_group @ draws / sizes
        # A move is the rows of a cell that led to one state.
        firsts, move = distinct(np.column_stack([self._cell, logged.next_state]))
        moved = (_sums(move, len(firsts)) * logged.has_next) @ by_group @ draws
        going = (cells * logged.goes_on) @ by_group @ draws / sizes
        self._source = self._cell[firsts]
        self._arrivals = _sums(logged.next_state[firsts], self._states)
        all_moved = np.maximum(_sums(self._source, len(sizes)) @ moved, 1e-30)
        self._chance = moved * (going / all_moved)[self._source]
        self._starts = logged.firsts[logged.is_whole]
        if logged.is_series:
            self._starts = np.arange(len(logged))
        self._draws = draws[logged.group[self._starts]]
        self._draws /= self._draws.sum(0)

    def _choices(self, candidate: Candidate) -> tuple["scipy.sparse.csr_array", Array]:
        """The chance of each cell in each state, and each state's of an action that has none.

        In place of that, it takes what the log did there.
        """
        logged, cells = self._logged, self._keys[self._firsts]
        states = cells[:, 0].astype(int)
        chances = candidate.chances(logged.obs, states, logged.codes[self._firsts])
        unknown = np.maximum(1 - np.bincount(states, chances, self._states), 0).round(6)
        chances += unknown[states] * np.bincount(self._cell) / np.bincount(logged.state)[states]
        return (_sums(states, self._states) * chances).T, unknown

    def __call__(self, candidate: Candidate, gamma: float) -> Found:
        logged, (choices, unknown) = self._logged, self._choices(candidate)
        wait = logged.settling_steps * logged.is_series
        clock = np.ones(wait + 120) if logged.is_series else gamma * logged.clock(gamma)
        presence = _sums(logged.state[self._starts], self._states) @ self._draws
        values, used, far, beyond = np.zeros(RESAMPLES), np.zeros(len(self._firsts)), 0.0, 0.0
        for time in range(len(clock)):
            taken, counts = choices @ presence, (time >= wait) / (120 if logged.is_series else 1)
            values += (paid := counts * (taken * self._reward).sum(0))
            used, far = used + counts * taken[:, 0], far + counts * unknown @ presence[:, 0]
            beyond += paid[0] * (time - wait >= logged.lengths.max())
            presence = clock[time] * (self._arrivals @ (taken[self._source] * self._chance))
            if logged.is_series:  # a state that the log met only at its end leads nowhere
                presence /= np.maximum(presence.sum(0), 1e-30)
            elif presence[:, 0].sum() < 1e-6:
                break
            report("estimating", time / len(clock))
        earned = logged.reward if logged.is_series else logged.returns(gamma)
        gains, weights = values - earned @ self._draws, (used / np.bincount(self._cell))[self._cell]
        steps, alive = used.sum(), presence[:, 0].sum() * (not logged.is_series)
        errors, far_share = (spread_of(gains), spread_of(values)), min(far / steps, 1.0)
        return Found(gains[0], *errors, weights, far_share, gains, steps, beyond, alive)
