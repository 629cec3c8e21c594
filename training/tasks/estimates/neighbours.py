"""The estimates' regression: an action's outcome is that of the logged rows nearest to it."""

from dataclasses import dataclass

import numpy as np
import scipy  # whose parts load when first used, so that other runs start sooner

from rlbuf.core.data import Array

from .logged import Logged, distinct

FAR_ACTION = 0.15
"""As a share of its range."""
FAR_STATE = 0.5
"""In standard deviations, as the root mean square over its values."""
_CHOICE_GAP = 3.0


@dataclass(frozen=True)
class Neighbours:
    """A cell is the rows that have just the same state and action."""

    members: "scipy.sparse.csr_array"
    """(cells, rows): 1 for each row of a cell."""
    shares: "scipy.sparse.csr_array"
    """(questions, cells): the weight of each of that cell's rows. A question's add up to 1."""
    is_far: Array
    """For each question, whether its rows are too unlike it to go by."""

    def mean(self, values: Array) -> Array:
        means: Array = self.shares @ (self.members @ values)
        return means

    def spread(self, weights: Array) -> Array:
        """The weight that reaches each row, from these weights on the questions."""
        reached: Array = (weights @ self.shares) @ self.members
        return reached


def neighbours(logged: Logged, rows: Array, states: Array, codes: Array, count: int) -> Neighbours:
    """Among `rows`, for each of these states and actions: its very cell, or else `count` rows."""
    state, taken = logged.state[rows], logged.codes[rows]
    firsts, cell = distinct(np.column_stack([state, taken]))
    members = scipy.sparse.csr_array(
        (np.ones(len(rows)), (cell, rows)), (len(firsts), len(logged.state))
    )
    state, taken, sizes = state[firsts], taken[firsts], np.bincount(cell)
    scale = np.full(taken.shape[1], _CHOICE_GAP)
    scale[: logged.actions.continuous] = (
        1 / np.maximum(taken.std(0), 0.05)[: logged.actions.continuous]
    )

    def points(states: Array, codes: Array) -> Array:
        return np.hstack([logged.places[states], codes * scale])

    tree, ranks = scipy.spatial.KDTree(points(state, taken)), range(1, min(count, len(firsts)) + 1)
    near = tree.query(points(states, codes), list(ranks), eps=0.5 * (tree.m > 6))[1]
    gaps = logged.action_gaps(codes[:, None], taken[near])
    is_same = (state[near[:, 0]] == states) & (gaps[:, 0] < 1e-5)
    held = sizes[near] * (sizes[near].cumsum(1) - sizes[near] < count)
    held[is_same, 1:] = 0
    if not logged.actions.continuous:  # another choice is the last resort
        held[(gaps > gaps[:, :1])] = 0
    total = held.sum(1)
    distance = np.square(logged.places[states] - logged.places[state[near[:, 0]]]).sum(1)
    is_far = ((gaps * held).sum(1) / total > FAR_ACTION) | (
        distance > FAR_STATE**2 * max(logged.places.shape[1], 1)
    )
    question, rank = np.nonzero(held)
    shares = scipy.sparse.csr_array(
        (1 / total[question], (question, near[question, rank])), (len(states), len(firsts))
    )
    return Neighbours(members, shares, is_far)
