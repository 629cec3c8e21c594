"""The bit-flipping task of Andrychowicz et al. (2017), where random play almost never succeeds."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlbuf.core.data import Array, Nested, State

from . import settings

Observation = dict[str, Array]


class BitFlip(gym.Env[Observation, int]):
    """Flip one of `bits` bits a step until they equal the goal's, within `bits` steps.

    The step that gets there pays 0 and ends the episode. Every other step pays -1.
    """

    summary = "Reach a goal pattern of bits: a task for hindsight."

    def __init__(self, bits: int = 15) -> None:
        self.bits = settings.whole("bits", bits, 1, 10_000)
        self.action_space: Any = gym.spaces.Discrete(self.bits)
        self._state, self._goal = np.zeros((2, self.bits), np.int8)
        self._steps = 0
        parts: Any = {key: gym.spaces.MultiBinary(self.bits) for key in self._observe()}
        self.observation_space: Any = gym.spaces.Dict(parts)

    def _observe(self) -> Observation:
        return {
            "observation": self._state.copy(),
            "achieved_goal": self._state.copy(),
            "desired_goal": self._goal.copy(),
        }

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[Observation, State]:
        super().reset(seed=seed)
        self._steps = 0
        while True:
            self._state, self._goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
            if (self._state != self._goal).any():
                return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, State]:
        self._state[settings.choice_of(action, self.bits)] ^= 1
        self._steps += 1
        solved = bool(self.compute_terminated(self._state, self._goal, {}))
        timed_out = not solved and self._steps >= self.bits
        return self._observe(), solved - 1.0, solved, timed_out, {"is_success": solved}

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: object) -> Nested:
        """For one goal, or for a batch of them."""
        return np.equal(achieved_goal, desired_goal).all(axis=-1)

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: object) -> Nested:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0
