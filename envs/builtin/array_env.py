"""Envs of which any number are stepped as one array operation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from rlbuf.core.data import Array, Nested, State, map_leaves

from . import settings

Baseline = Callable[..., Nested]
"""A reference policy: from a batch of observations, and `rng`, to a batch of actions."""


@dataclass(slots=True)
class Turn:
    obs: Nested
    rewards: Array
    """(rows, seats)"""
    terminated: Array
    truncated: Array
    details: dict[str, Nested]
    """A row for each env. These are its `info`, and are stored with its rows."""


class Table:
    """The open episodes of many envs. Any subset can be reset or stepped."""

    def reset(self, envs: Sequence[int], generators: Sequence[np.random.Generator]) -> Nested:
        """All of an episode's randomness is drawn here."""
        raise NotImplementedError

    def step(self, envs: Sequence[int], actions: Nested) -> Turn:
        raise NotImplementedError

    def report(self) -> State:
        """Figures over all that has been played, for an evaluation."""
        return {}


class ArrayEnv(gym.Env[Nested, Nested]):
    """One env, as a table of one."""

    seats = 1
    """Agents that play at once. With several, spaces are tuples and `info` has `rewards`."""
    lookups: Mapping[str, Array] = {}
    """For the parts of the observation that hold ids, by path: a vector for each id."""
    details_like: Mapping[str, Nested] = {}
    """One row shaped like a turn's details."""
    notes: Sequence[str] = ()
    """What the user should be told of how the env's data was read."""
    fingerprint: str | None = None
    """Of the data that gives the env's ids their meaning."""

    _own: Table | None = None

    def table(self, count: int) -> Table:
        raise NotImplementedError

    def use_lookups(self, lookups: Mapping[str, Array]) -> None:
        """Those that a policy was trained with. A fit on another machine may have other signs."""
        self.lookups = lookups

    def baselines(self) -> dict[str, Baseline]:
        return {}

    def facts(self) -> State:
        """What an evaluation should say of the env itself."""
        return {}

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Nested, State]:
        super().reset(seed=seed)
        self._own = self._own or self.table(1)
        return _first(self._own.reset([0], [self.np_random])), {}

    def step(self, action: Nested) -> tuple[Nested, float, bool, bool, State]:
        if self._own is None:
            raise gym.error.ResetNeeded("call reset before step")
        actions = map_leaves(lambda a: a[None], _checked(self.action_space, action))
        turn = self._own.step([0], actions)
        flags = bool(turn.terminated[0]), bool(turn.truncated[0])
        return _first(turn.obs), float(turn.rewards.sum()), *flags, _first(turn.details)


def _first(batch: Nested) -> Nested:
    return map_leaves(lambda leaf: leaf[0], batch)


def _checked(space: Any, action: Nested) -> Nested:
    """Continuous actions outside the bounds are clipped to them."""
    if isinstance(space, gym.spaces.Tuple):
        if len(action) != len(space):
            raise ValueError(f"the action must have {len(space)} parts, one for each seat")
        return tuple(_checked(part, given) for part, given in zip(space, action, strict=True))
    if space.dtype.kind == "i":
        if not space.contains(np.asarray(action)):
            raise ValueError(f"the action must be whole numbers in {space}")
        return np.asarray(action, np.int64)
    array = np.asarray(action, np.float64)
    array = array.reshape(space.shape) if array.size == 1 == np.prod(space.shape) else array
    if array.shape != space.shape or not np.isfinite(array).all():
        raise ValueError(f"the action must be finite numbers of shape {space.shape}")
    return np.clip(array, space.low, space.high)


class ArrayVectorEnv(gym.vector.VectorEnv[Nested, Nested, Array]):
    """For `gymnasium.make_vec`. It gives what separate envs would, in next-step autoreset mode."""

    single: ClassVar[type[ArrayEnv]]
    metadata: dict[str, object] = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int = 1, **kwargs: object) -> None:
        env = self.single(**kwargs)
        self.num_envs = count = settings.whole("num_envs", num_envs, 1, 2**20)
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, count)
        self.action_space = batch_space(env.action_space, count)
        self._table = env.table(count)
        self._generators = [np.random.default_rng() for _ in range(count)]
        self._ended = np.zeros(count, bool)

    def _restart(self, envs: list[int]) -> Nested:
        return self._table.reset(envs, [self._generators[env] for env in envs])

    def reset(self, *, seed: Any = None, options: object = None) -> tuple[Nested, State]:
        envs = list(range(self.num_envs))
        if seed is not None:
            seeds = [seed + env for env in envs] if np.ndim(seed) == 0 else seed
            self._generators = [np.random.default_rng(seeds[env]) for env in envs]
        self._ended[:] = False
        return self._restart(envs), {}

    def step(self, actions: Nested) -> tuple[Nested, Array, Array, Array, State]:
        count, playing = self.num_envs, ~self._ended
        actions = map_leaves(lambda a: a[playing], _checked(self.action_space, actions))

        def spread(values: Array) -> Array:
            full = np.zeros((count, *values.shape[1:]), values.dtype)
            full[playing] = values
            return full

        if not playing.any():
            return self.reset()[0], np.zeros(count), playing, playing.copy(), {}
        turn = self._table.step(np.flatnonzero(playing).tolist(), actions)
        parts = (turn.obs, turn.rewards.sum(1), turn.terminated, turn.truncated, turn.details)
        obs, rewards, terminated, truncated, info = map_leaves(spread, parts)
        if self._ended.any():
            fresh = self._restart(np.flatnonzero(self._ended).tolist())
            map_leaves(lambda to, of: to.__setitem__(self._ended, of), obs, fresh)
        self._ended = terminated | truncated
        return obs, rewards, terminated, truncated, _with_masks(info, playing)


def _with_masks(info: dict[str, object], mask: Array) -> dict[str, object]:
    """A vector env's info says, under `_key`, which envs have each key."""
    inner = {k: _with_masks(v, mask) if isinstance(v, dict) else v for k, v in info.items()}
    return inner | {f"_{key}": mask.copy() for key in info}
