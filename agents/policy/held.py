"""Random actions that are kept for a while, where rewards show no way."""

import numpy as np

from rlbuf.core.data import Array, State, Steps
from rlbuf.core.data.effort import pays_for_effort
from rlbuf.core.data.nest import arrays_of

POWER, TELLING_ROWS = 1.5, 100


class Held:
    """Keeps each part of an action for k steps, by a chance that goes as k^-1.5.

    Independent actions cancel out, and so never take a system far (Dabney et al. 2021). Held ones
    fill the buffer with upsets, which mislead where rewards would lead. So the first rows decide.
    """

    def __init__(self, longest: int) -> None:
        chances = np.cumsum(np.arange(1, longest + 1) ** -POWER)
        self._marks = chances / chances[-1]
        self._codes: Array = np.zeros((0, 0), np.float32)
        self._left: Array = np.zeros((0, 0), np.int64)
        self._first: list[list[float]] = []  # each row's action, and its reward
        self._is_on = False

    def hold(self, fresh: Array, rng: np.random.Generator) -> Array:
        """Each row is an env."""
        if not self._is_on or self._codes.shape != fresh.shape:
            self._codes, self._left = fresh, np.zeros(fresh.shape, np.int64)
            return fresh
        is_due, lengths = self._left <= 0, self._marks.searchsorted(rng.random(fresh.shape))
        self._codes = np.where(is_due, fresh, self._codes)
        self._left = np.where(is_due, lengths, self._left - 1)
        return self._codes

    def observe(self, steps: Steps) -> None:
        count = len(steps.reward)
        if len(self._first) < TELLING_ROWS:
            actions = (part.reshape(count, -1) for part in arrays_of(steps.action) if count)
            self._first += np.column_stack([*actions, steps.reward]).tolist()
            if len(self._first) >= TELLING_ROWS:
                rows = np.array(self._first)
                self._is_on = pays_for_effort(rows[:, :-1], rows[:, -1])
        if len(self._left) == count:
            self._left[steps.terminated | steps.truncated] = 0

    def state(self) -> State:
        kept = {"codes": self._codes, "left": self._left}
        return kept | {"first": np.array(self._first), "is_on": self._is_on}

    def restore(self, state: State) -> None:
        self._codes, self._left = state["codes"], np.array(state["left"])
        self._first, self._is_on = state["first"].tolist(), state["is_on"]
