"""The 0-1 knapsack problem, an item at a time: a task with a mask, a set, and a known optimum."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlbuf.core.data import Array, Nested, State

from . import settings

Observation = dict[str, Array]
HEAVIEST = 10


class Knapsack(gym.Env[Nested, np.int64]):
    """Leave (0) or take (1) the item on `offer`, knowing the `entities` that are yet to come.

    An item is a weight and a value. Taking it pays its value as a share of the best that the whole
    episode allows, so no return is above 1. Taking one that does not fit is an error.
    """

    summary = "Pack a knapsack: a task for action masks and set_attention."

    def __init__(self, items: int = 12) -> None:
        self.items = settings.whole("items", items, 2, 1000)
        self.observation_space = spaces.Dict(
            offer=spaces.Box(0, 1, (2,)),
            room=spaces.Box(0, self.items, (1,)),
            entities=spaces.Box(0, 1, (self.items - 1, 2)),
            present=spaces.MultiBinary(self.items - 1),
        )
        self.action_space = spaces.Discrete(2)
        self._left, self._room, self._optimum = np.zeros((0, 2)), 0, 1.0

    def action_masks(self) -> Array:
        return np.array([True, len(self._left) > 0 and self._left[0, 0] <= self._room])

    def _observe(self) -> Observation:
        padded = np.zeros((self.items, 2), np.float32)
        padded[: len(self._left)] = self._left / [HEAVIEST, 1]
        return {
            "offer": padded[0],
            "room": np.array([self._room / HEAVIEST], np.float32),
            "entities": padded[1:],
            "present": (padded[1:, 0] > 0).astype(np.int8),
        }

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[Observation, State]:
        super().reset(seed=seed)
        count = self.np_random.integers(self.items // 2, self.items + 1)
        weights = self.np_random.integers(1, HEAVIEST + 1, count)
        values = self.np_random.random(count)
        self._left = np.stack([weights, values], 1)
        self._room = max(HEAVIEST, int(0.4 * weights.sum()))
        best = np.zeros(self._room + 1)  # for each amount of room
        for weight, value in zip(weights, values, strict=True):
            best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
        self._optimum = float(best[-1])
        return self._observe(), {}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, State]:
        takes = settings.choice_of(action, 2)
        if not self.action_masks()[takes]:
            raise ValueError("the item does not fit, as action_masks() says")
        (weight, value), self._left = self._left[0], self._left[1:]
        self._room -= takes * int(weight)
        return self._observe(), float(takes * value / self._optimum), not len(self._left), False, {}
