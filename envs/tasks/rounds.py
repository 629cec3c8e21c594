"""Tasks whose episodes are a series of independent rounds, played by many envs as one array.

A round's situation does not depend on earlier actions, so a whole episode is drawn at its reset.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from rlbuf.buffers.data import Array, Nested, map_leaves

from . import settings

Baseline = Callable[..., Nested]
"""A reference policy: from a batch of observations, and `rng`, to a batch of actions."""


class RoundsEnv(gym.Env[Any, Any]):
    """A subclass sets the spaces and `rounds`, and defines `draw`, `observe` and `pay`."""

    rounds: int
    seats = 1
    """Agents that play at once. With several, spaces are tuples and `info` has `rewards`."""

    _own: "Table | None" = None

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """`count` situations, with all that is hidden in them."""
        raise NotImplementedError

    def observe(self, situations: Array) -> Nested:
        raise NotImplementedError

    def pay(self, situations: Array, actions: Nested) -> Array:
        """(rows, seats) rewards."""
        raise NotImplementedError

    def baselines(self) -> dict[str, Baseline]:
        return {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._own = self._own or Table(self, 1)
        return _first(self._own.reset([0], [self.np_random])), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._own is None:
            raise gym.error.ResetNeeded("call reset before step")
        actions = _checked(self.action_space, action)
        obs, rewards, terminated, truncated = self._own.step(
            [0], map_leaves(lambda a: a[None], actions)
        )
        info = {"rewards": rewards[0]} if self.seats > 1 else {}
        return _first(obs), float(rewards.sum()), bool(terminated[0]), bool(truncated[0]), info


def _first(batch: Nested) -> Nested:
    return map_leaves(lambda leaf: leaf[0], batch)


def _checked(space: Any, action: Any) -> Nested:
    """Actions outside the bounds are clipped to them."""
    if isinstance(space, gym.spaces.Tuple):
        if len(action) != len(space):
            raise ValueError(f"the action must have {len(space)} parts, one for each seat")
        return tuple(_checked(part, given) for part, given in zip(space, action, strict=True))
    array = np.asarray(action, np.float64)
    array = array.reshape(space.shape) if array.size == 1 == np.prod(space.shape) else array
    if array.shape != space.shape or not np.isfinite(array).all():
        raise ValueError(f"the action must be finite numbers of shape {space.shape}")
    return np.clip(array, space.low, space.high)


class Table:
    """The open episodes of `count` envs. Any subset can be reset or stepped."""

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

    def step(self, envs: Sequence[int], actions: Nested) -> tuple[Nested, Array, Array, Array]:
        """Observations, (rows, seats) rewards, and the terminated and truncated flags."""
        now = self._round[envs]
        if self._situations is None or now.max() >= self.env.rounds:
            raise gym.error.ResetNeeded("the episode is over: call reset before step")
        rewards = self.env.pay(self._situations[envs, now], actions)
        self._round[envs] = now + 1
        # A series is cut by the clock and could go on. A single round is the whole problem.
        ended, never = now + 1 == self.env.rounds, np.zeros(len(now), bool)
        terminated, truncated = (ended, never) if self.env.rounds == 1 else (never, ended)
        return self.env.observe(self._situations[envs, now + 1]), rewards, terminated, truncated


class RoundsVectorEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """For `gymnasium.make_vec`. It gives what separate envs would, in next-step autoreset mode."""

    single: ClassVar[type[RoundsEnv]]
    metadata: dict[str, Any] = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int = 1, **kwargs: Any) -> None:
        env = self.single(**kwargs)
        self.num_envs = count = settings.whole("num_envs", num_envs, 1, 2**20)
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, count)
        self.action_space = batch_space(env.action_space, count)
        self._table, self._envs = Table(env, count), list(range(count))
        self._generators = [np.random.default_rng() for _ in self._envs]
        self._ended = False

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            seeds = [seed + env for env in self._envs] if np.ndim(seed) == 0 else seed
            self._generators = [np.random.default_rng(seeds[env]) for env in self._envs]
        self._ended = False
        return self._table.reset(self._envs, self._generators), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        count = self.num_envs
        if self._ended:  # every env's episode is as long as the others'
            return (
                self.reset()[0],
                np.zeros(count),
                np.zeros(count, bool),
                np.zeros(count, bool),
                {},
            )
        checked = _checked(self.action_space, actions)
        obs, rewards, terminated, truncated = self._table.step(self._envs, checked)
        self._ended = bool(terminated[0] or truncated[0])
        info = (
            {"rewards": rewards, "_rewards": np.ones(count, bool)} if rewards.shape[1] > 1 else {}
        )
        return obs, rewards.sum(1), terminated, truncated, info
