"""A group of our own envs, stepped as one array operation. It gives what a `Group` would."""

from collections.abc import Sequence

import numpy as np

from rlbuf.buffers.data import Nested

from ..errors import EnvError
from ..recipe import Recipe
from ..tasks.rounds import RoundsEnv, Table
from .group import Group, Outcome


def seat_keys(seats: int) -> list[str]:
    """The keys of an episode's info that hold each seat's return."""
    return [f"return_{seat}" for seat in range(seats)]


class BatchedGroup(Group):
    def __init__(self, recipe: Recipe, count: int) -> None:
        super().__init__(recipe, 1)
        env = self._envs[0].unwrapped
        self.count, self.seats, self.has_time_limit = count, env.seats, True
        self._table = Table(env, count)
        self._seat_returns = np.zeros((count, self.seats))

    def reset(self, envs: Sequence[int], seeds: Sequence[int]) -> Nested:
        self._seat_returns[envs] = 0
        return self._table.reset(envs, [np.random.default_rng(seed) for seed in seeds])

    def step(self, envs: Sequence[int], actions: Nested) -> Outcome:
        obs, rewards, terminated, truncated = self._table.step(envs, actions)
        ended = np.flatnonzero(terminated | truncated).tolist()
        outcome = Outcome(obs, rewards.sum(1), terminated, truncated, {row: {} for row in ended})
        if self.seats > 1:
            outcome.seat_rewards = rewards
            self._seat_returns[envs] += rewards
            for row, info in outcome.infos.items():
                returns = self._seat_returns[envs[row]].tolist()
                info.update(zip(seat_keys(self.seats), returns, strict=True))
        return outcome


def own_env(recipe: Recipe) -> RoundsEnv | None:
    """The recipe's env, if it is one of ours and nothing wraps it."""
    if recipe.factory or not recipe.id.startswith("rlbuf/"):
        return None
    env = recipe.make().unwrapped
    if not isinstance(env, RoundsEnv):
        return None
    is_wrapped = recipe.wrappers or recipe.action_bounds or "max_episode_steps" in recipe.kwargs
    if is_wrapped and env.seats > 1:
        raise EnvError(
            "wrappers and time limits know one agent, so they cannot take several learners"
        )
    return None if is_wrapped else env


def local_group(recipe: Recipe, count: int, info_keys: Sequence[str] = ()) -> Group:
    return BatchedGroup(recipe, count) if own_env(recipe) else Group(recipe, count, info_keys)
