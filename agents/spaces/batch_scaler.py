"""Rewards from replay, in units that suit a network."""

import numpy as np

from rlbuf.core.data import Array, State, kernel
from rlbuf.core.data.calls import Calls

TYPICAL_REWARD, PEAK_SHARE, REMEMBERED_BATCHES = 0.5, 0.1, 1000


@kernel
def _rescale(rewards: Array, numbers: Array) -> None:
    """`numbers` are the factor, the mean square, the peak and the count of batches."""
    squares = 0.0
    for row in range(len(rewards)):
        size = abs(np.float64(rewards[row]))
        squares, numbers[2] = squares + size * size, max(numbers[2], size)
    numbers[3] = min(numbers[3] + 1, REMEMBERED_BATCHES)
    numbers[1] += (squares / len(rewards) - numbers[1]) / numbers[3]
    if numbers[2] > 0:
        numbers[0] = TYPICAL_REWARD / max(np.sqrt(numbers[1]), PEAK_SHARE * numbers[2])
    for row in range(len(rewards)):
        rewards[row] *= numbers[0]


class BatchScaler:
    """Divides by the root mean square of recent batches, or a share of the peak.

    The peak keeps a rare reward within bounds, so nothing is clipped, and values stay true means.
    """

    def __init__(self) -> None:
        self._numbers = np.array([1.0, 0, 0, 0])
        self.factor = self._numbers[:1]

    def scale(self, rewards: Array) -> Array:
        scaled = np.array(rewards, np.float32, order="C")
        _rescale(scaled.reshape(-1), self._numbers)
        return scaled

    def bind(self, calls: Calls, rewards: Array) -> None:
        """`scale`, in place."""
        calls.add(_rescale, rewards, self._numbers)

    def state(self) -> State:
        return {"numbers": self._numbers}

    def restore(self, state: State) -> None:
        self._numbers[:] = state["numbers"]
