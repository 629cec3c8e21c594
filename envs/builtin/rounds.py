"""Tasks whose episodes are a series of independent rounds.

A round's situation does not depend on earlier actions, so a whole episode is drawn at its reset.
"""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np

from rlbuf.core.data import Array, Nested

from .array_env import ArrayEnv, Table, Turn


class RoundsEnv(ArrayEnv):
    """A subclass sets the spaces and `rounds`, and defines `draw`, `observe` and `pay`."""

    rounds: int

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """`count` situations, with all that is hidden in them."""
        raise NotImplementedError

    def observe(self, situations: Array) -> Nested:
        raise NotImplementedError

    def pay(self, situations: Array, actions: Nested) -> Array:
        """(rows, seats) rewards."""
        raise NotImplementedError

    def table(self, count: int) -> Table:
        return _Rounds(self, count)


class _Rounds(Table):
    def __init__(self, env: RoundsEnv, count: int) -> None:
        self.env = env
        self._round = np.zeros(count, np.int64)
        self._situations: Array | None = None

    def reset(self, envs: Sequence[int], generators: Sequence[np.random.Generator]) -> Nested:
        # One more than is played, so that the last step has a real next observation.
        drawn = np.stack([self.env.draw(rng, self.env.rounds + 1) for rng in generators])
        if self._situations is None:
            self._situations = np.zeros((len(self._round), *drawn.shape[1:]), drawn.dtype)
        self._situations[envs], self._round[envs] = drawn, 0
        return self.env.observe(drawn[:, 0])

    def step(self, envs: Sequence[int], actions: Nested) -> Turn:
        now = self._round[envs]
        if self._situations is None or now.max() >= self.env.rounds:
            raise gym.error.ResetNeeded("the episode is over: call reset before step")
        rewards = self.env.pay(self._situations[envs, now], actions)
        self._round[envs] = now + 1
        # A series is cut by the clock and could go on. A single round is the whole problem.
        ended, never = now + 1 == self.env.rounds, np.zeros(len(now), bool)
        terminated, truncated = (ended, never) if self.env.rounds == 1 else (never, ended)
        obs = self.env.observe(self._situations[envs, now + 1])
        details = {"rewards": rewards} if self.env.seats > 1 else {}
        return Turn(obs, rewards, terminated, truncated, details)
