"""The Blind Cliffwalk of Schaul et al. (2016): one rewarded path among 2^n."""

from typing import Any

import gymnasium as gym

from rlbuf.core.data import State

from . import settings


class BlindCliffwalk(gym.Env[int, int]):
    """A chain of `n` states. In state s the right action is s % 2, and leads on to s + 1.

    The wrong action ends the episode, and the last right one ends it and pays 1. The observation
    is the state, which stays as it was on the step that ends the episode.
    """

    summary = "A chain with one rewarded path, which shows what priorities do."

    def __init__(self, n: int = 10) -> None:
        self.n = settings.whole("n", n, 1, 10_000)
        self.observation_space: Any = gym.spaces.Discrete(self.n)
        self.action_space: Any = gym.spaces.Discrete(2)
        self._state = 0

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[int, State]:
        super().reset(seed=seed)
        self._state = 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, State]:
        is_right = settings.choice_of(action, 2) == self._state % 2
        won = is_right and self._state == self.n - 1
        ended = won or not is_right
        self._state += not ended
        return self._state, float(won), ended, False, {"is_success": won}
