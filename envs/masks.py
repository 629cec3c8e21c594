"""Action masks, in any of their conventions, as one part of the observation.

As such a mask is stored, stacked, replayed and sent wherever the observation is, and the one in
`next_obs` is that of the state which a target bootstraps from.
"""

from collections.abc import Mapping
from typing import SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlbuf.buffers.data import MASK, OBSERVATION, Array, Nested

from .errors import EnvError

_METHOD = "action_masks"


def _choices(space: spaces.Space[Nested]) -> list[int]:
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


def _offered(env: gym.Env[Nested, Nested], key: str, obs: Nested, info: object) -> object:
    for place in (obs, info):
        if key != MASK and isinstance(place, Mapping) and key in place:
            return place[key]
    method = _METHOD if key == MASK else key
    if hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr(method):
        found = env.get_wrapper_attr(method)
        return found() if callable(found) else found
    return next(
        (place[key] for place in (info, obs) if isinstance(place, Mapping) and key in place), None
    )


def offers_mask(env: gym.Env[Nested, Nested], obs: Nested, info: Mapping[str, object]) -> bool:
    """Without asking for it, which could change the env."""
    has_method = hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr(_METHOD)
    has_key = MASK in info or (isinstance(obs, Mapping) and MASK in obs)
    return bool(_choices(env.action_space)) and (has_method or has_key)


def as_flags(mask: object, choices: list[int], must_allow: bool = True) -> Array:
    """One flag for each choice of each action, side by side. Raises `ValueError`."""
    parts = mask if isinstance(mask, list | tuple) else [mask]
    flags = (
        np.concatenate([np.asarray(part).ravel() for part in parts]) if len(parts) else np.zeros(0)
    )
    if len(flags) != sum(choices) or not ((flags == 0) | (flags == 1)).all():
        raise ValueError(
            f"an action mask needs {sum(choices)} values, each true for allowed or false, not "
            f"{flags}"
        )
    if must_allow and not np.add.reduceat(flags != 0, np.cumsum([0, *choices[:-1]])).all():
        raise ValueError(
            f"the action mask {flags.astype(int)} allows nothing, and the episode goes on"
        )
    return flags.astype(np.int8)


class Masked(gym.Wrapper[Nested, Nested, Nested, Nested]):
    """Observes a dict with `action_mask`, and the env's own parts or else `observation`."""

    def __init__(self, env: gym.Env[Nested, Nested], key: str) -> None:
        super().__init__(env)
        self._key, self._choices, space = key, _choices(env.action_space), env.observation_space
        if not self._choices:
            raise ValueError(
                f"masks are for Discrete and MultiDiscrete actions, not {env.action_space}"
            )
        self._is_dict = isinstance(space, spaces.Dict)
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {OBSERVATION: space}
        if self._is_dict:
            parts.pop(key, None)
        self.observation_space = spaces.Dict(parts | {MASK: spaces.MultiBinary(sum(self._choices))})

    def _observed(self, obs: Nested, info: object, has_ended: bool) -> Nested:
        mask = _offered(self.env, self._key, obs, info)
        if mask is None and not has_ended:
            method = _METHOD if self._key == MASK else self._key
            raise EnvError(
                f"env.action_mask finds no {method}() method, and no {self._key!r} in the info or "
                "the observation"
            )
        try:
            flags = as_flags(
                np.ones(sum(self._choices)) if mask is None else mask, self._choices, not has_ended
            )
        except ValueError as error:
            raise EnvError(str(error)) from None
        return {**(obs if self._is_dict else {OBSERVATION: obs}), MASK: flags}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Nested] | None = None
    ) -> tuple[Nested, dict[str, Nested]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._observed(obs, info, False), info

    def step(self, action: Nested) -> tuple[Nested, SupportsFloat, bool, bool, dict[str, Nested]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return (
            self._observed(obs, info, terminated or truncated),
            reward,
            terminated,
            truncated,
            info,
        )
