"""Action masks, in any of their conventions, as one part of the observation.

As such a mask is stored, stacked, replayed and sent wherever the observation is, and the one in
`next_obs` is that of the state which a target bootstraps from.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from rlbuf.buffers.data import MASK, OBSERVATION, Array, Nested

from .errors import EnvError

_METHOD = "action_masks"


def _choices(space: spaces.Space[Nested]) -> list[int]:
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


def asker(env: Any, name: str) -> Callable[[], Any] | None:
    """Gives the env's attribute, or its method's result: for a vector env, one for each env."""
    layer = env
    while not hasattr(layer, name) and isinstance(layer, gym.Wrapper | VectorWrapper):
        layer = layer.env
    if hasattr(layer, name):
        return lambda: found() if callable(found := getattr(layer, name)) else found
    is_gathered = isinstance(layer, SyncVectorEnv | AsyncVectorEnv)
    if is_gathered and all(layer.call("has_wrapper_attr", name)):
        return lambda: layer.call(name)
    return None


def offers_mask(env: Any, obs: Nested, info: Mapping[str, object]) -> bool:
    """Without asking for it, which could change the env."""
    has_key = MASK in info or (isinstance(obs, Mapping) and MASK in obs)
    actions = env.single_action_space if isinstance(env, VectorEnv) else env.action_space
    return bool(_choices(actions) and (has_key or asker(env, _METHOD)))


def as_flags(mask: object, choices: list[int], must_allow: bool = True) -> Array:
    """One flag for each choice of each action, side by side. Raises `ValueError`."""
    if isinstance(mask, list | tuple) and len(mask) and not np.isscalar(mask[0]):
        mask = np.concatenate([np.ravel(part) for part in mask])
    given = np.asarray(mask).ravel()
    flags = (given == 1 if given.dtype.kind != "b" else given).astype(np.int8)
    if len(given) != sum(choices) or (given.dtype.kind != "b" and (flags != given).any()):
        raise ValueError(
            f"an action mask needs {sum(choices)} values, each true for allowed or false, not "
            f"{given}"
        )
    text, start = flags.tobytes(), 0  # which are quicker to search than a short array
    for count in choices if must_allow else ():
        if 1 not in text[start : start + count]:
            raise ValueError(f"the action mask {flags} allows nothing, and the episode goes on")
        start += count
    return flags


class MaskReader:
    """Observes a dict with `action_mask`, and the env's own parts or else `observation`."""

    def __init__(
        self, key: bool | str, space: spaces.Space[Nested], actions: spaces.Space[Nested]
    ) -> None:
        self._key = key if isinstance(key, str) else MASK
        self.method = _METHOD if self._key == MASK else self._key
        self.choices = _choices(actions)
        if not self.choices:
            raise ValueError(f"masks are for Discrete and MultiDiscrete actions, not {actions}")
        self._is_dict = isinstance(space, spaces.Dict)
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {OBSERVATION: space}
        if self._is_dict:
            parts.pop(self._key, None)
        self.space = spaces.Dict(parts | {MASK: spaces.MultiBinary(sum(self.choices))})

    def observed(
        self, obs: Nested, info: object, ask: Callable[[], object] | None, has_ended: bool
    ) -> Nested:
        """`ask` calls the env's method, if it has one."""
        key = self._key
        if ask and key == MASK:
            mask = ask()
        else:
            places = (info, obs) if key == MASK else (obs, info)
            mask = next((p[key] for p in places if isinstance(p, Mapping) and key in p), None)
            mask = ask() if ask and mask is None else mask
        if mask is None and not has_ended:
            raise EnvError(
                f"env.action_mask finds no {self.method}() method, and no {key!r} in the info or "
                "the observation"
            )
        try:
            flags = as_flags(
                np.ones(sum(self.choices)) if mask is None else mask, self.choices, not has_ended
            )
        except ValueError as error:
            raise EnvError(str(error)) from None
        return {**(obs if self._is_dict else {OBSERVATION: obs}), MASK: flags}


def any_action(space: spaces.Space[Nested], flags: Array | None = None) -> Nested:
    """Always the same one, or the first that the flags allow."""
    if flags is not None and isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        firsts = [part.argmax() for part in np.split(flags, np.cumsum(_choices(space))[:-1])]
        return space.start + np.reshape(firsts, space.shape or ())
    space = copy.deepcopy(space)
    space.seed(0)
    return space.sample()


class Masked(gym.Wrapper[Nested, Nested, Nested, Nested]):
    def __init__(self, env: gym.Env[Nested, Nested], key: bool | str) -> None:
        super().__init__(env)
        self._reader = MaskReader(key, env.observation_space, env.action_space)
        self.observation_space = self._reader.space
        self._ask: Callable[[], object] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Nested] | None = None
    ) -> tuple[Nested, dict[str, Nested]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._ask = asker(self.env, self._reader.method)
        return self._reader.observed(obs, info, self._ask, False), info

    def step(self, action: Nested) -> tuple[Nested, SupportsFloat, bool, bool, dict[str, Nested]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        obs = self._reader.observed(obs, info, self._ask, terminated or truncated)
        return obs, reward, terminated, truncated, info
