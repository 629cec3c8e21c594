"""Action masks, in any of their conventions, as one part of the observation.

As such a mask is stored, stacked, replayed and sent wherever the observation is, and the one in
`next_obs` is that of the state which a target bootstraps from.
"""

import contextlib
import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, State
from rlbuf.core.errors import EnvError, describe

from .wrappers.layers import inside, intercept, layers_of, space_of

_METHOD = "action_masks"
_ASKED = "rlbuf/action_mask"
"""Under this key of its info, an env inside a vector env passes on what its method said."""
TURN_OFF = "If it is no mask of these actions, set env.action_mask: false"


def choices_of(space: spaces.Space[Nested]) -> list[int]:
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


def spellings(key: str) -> tuple[str, ...]:
    return (MASK, _METHOD) if key == MASK else (key,)


def mask_in(key: str, *places: object) -> Any:
    """From the first of these infos and observations that has one."""
    names = spellings(key)
    return next((p[n] for p in places if isinstance(p, Mapping) for n in names if n in p), None)


def _method(env: Any, name: str) -> Callable[[], Any] | None:
    """Gives the env's attribute, or its method's result."""
    for layer in layers_of(env):
        if (found := getattr(layer, name, None)) is not None and (name != MASK or _is_mask(found)):
            return lambda: found() if callable(found := getattr(layer, name)) else found
    return None


def _is_mask(found: Any) -> bool:
    """An `action_mask` may also be a switch, or a function of a state."""
    try:
        return bool(inspect.signature(found).bind())
    except (TypeError, ValueError):
        return isinstance(found, np.ndarray | list | tuple)


def _own_method(env: Any, key: str) -> Callable[[], Any] | None:
    """That which comes before the info and the observation. `action_mask()` comes after them."""
    return _method(env, _METHOD if key == MASK else key)


def _observer(env: Any, key: str) -> tuple[Any, str] | None:
    """The innermost layer whose observation has the mask as a part, and that part's name."""
    for layer, name in itertools.product(reversed(layers_of(env)), spellings(key)):
        space = space_of(layer, "observation")
        if isinstance(space, spaces.Dict) and name in space.spaces:
            return layer, name
    return None


def _after_each_call(layer: Any, hear: Callable[[Any], Any]) -> None:
    for name in ("reset", "step"):
        intercept(layer, name, lambda call, *given, **options: hear(call(*given, **options)))


def _hidden_part(env: Any, key: str) -> Callable[[], Any] | None:
    """Gives the latest mask in an observation that a wrapper goes on to flatten, stack or drop."""
    if (found := _observer(env, key)) is None:
        return None
    layer, key = found
    outer, inner = space_of(env, "observation"), space_of(layer, "observation")
    if isinstance(outer, spaces.Dict) and outer.spaces.get(key) == inner[key]:
        return None

    def hear(result: Any) -> Any:
        layer._rlbuf_mask = copy.copy(result[0][key])
        return result

    if not hasattr(layer, "_rlbuf_mask"):
        layer._rlbuf_mask = None
        _after_each_call(layer, hear)
    return lambda: layer._rlbuf_mask


def _pass_on(env: Any, key: str) -> None:
    """A vector env may reset an env before it can be asked, and a process dies of an error."""

    def hear(result: Any) -> Any:
        has_ended = len(result) == 5 and (result[2] or result[3])
        with contextlib.suppress(*[Exception] if has_ended else []):
            is_given = mask_in(key, result[-1], result[0]) is not None
            if ask := _own_method(env, key) or hidden or (None if is_given else _method(env, key)):
                result = (*result[:-1], {**result[-1], _ASKED: [copy.copy(ask())]})
        return result

    if not hasattr(env, "_rlbuf_passes_on"):
        env._rlbuf_passes_on, hidden = True, _hidden_part(env, key)
        _after_each_call(env, hear)


def _declares(env: Any) -> bool:
    is_own = _method(env, _METHOD) or _method(env, MASK) or _observer(env, MASK)
    return bool(is_own) or any(inside(env, _declares))


def offers_mask(env: Any, first_info: Callable[[], Mapping[str, object]]) -> bool:
    """Without asking for it, which could change the env. `first_info` resets it, if need be."""
    if not choices_of(space_of(env, "action")):
        return False
    return _declares(env) or mask_in(MASK, first_info()) is not None or _declares(env)


def has_mask_part(observations: spaces.Space[Nested], actions: spaces.Space[Nested]) -> bool:
    return MASK in getattr(observations, "spaces", ()) and bool(choices_of(actions))


def as_flags(mask: object, choices: list[int], must_allow: bool = True) -> Array:
    """One flag for each choice of each action, side by side. Raises `ValueError`."""
    if isinstance(mask, list | tuple) and len(mask) and not np.isscalar(mask[0]):
        mask = np.concatenate([np.ravel(part) for part in mask])
    given = np.asarray(mask).ravel()
    flags = (given == 1 if given.dtype.kind != "b" else given).astype(np.int8)
    if len(given) != sum(choices) or (given.dtype.kind != "b" and (flags != given).any()):
        raise ValueError(
            f"an action mask needs {sum(choices)} values, each true for allowed or false, not "
            f"{given}. {TURN_OFF}"
        )
    text, start = flags.tobytes(), 0  # which are quicker to search than a short array
    for count in choices if must_allow else ():
        if 1 not in text[start : start + count]:
            raise ValueError(f"the action mask {flags} allows nothing, and the episode goes on")
        start += count
    return flags


class MaskReader:
    """Observes a dict with `action_mask`, and the env's own parts or else `observation`."""

    def __init__(self, env: Any, key: bool | str) -> None:
        self._env, self._key = env, key if isinstance(key, str) else MASK
        space, actions = space_of(env, "observation"), space_of(env, "action")
        self.choices = choices_of(actions)
        if not self.choices:
            problem = f"masks are for Discrete and MultiDiscrete actions, not {actions}"
            raise EnvError(problem, ("action_mask",))
        self._is_dict = isinstance(space, spaces.Dict)
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {OBSERVATION: space}
        for name in spellings(self._key) if self._is_dict else ():
            parts.pop(name, None)
        self.space = spaces.Dict(parts | {MASK: spaces.MultiBinary(sum(self.choices))})
        self._hidden = _hidden_part(env, self._key)
        self._asks_first = False
        inside(env, functools.partial(_pass_on, key=self._key))

    def asker(self) -> Callable[[], Any] | None:
        """What gives the mask, or a vector env's masks, where a step's result does not."""
        ask = _own_method(self._env, self._key) or self._hidden
        self._asks_first = bool(ask and (self._key == MASK or self._hidden))
        return ask or _method(self._env, self._key)

    def _find(self, obs: Nested, info: Nested, ask: Callable[[], object] | None) -> object:
        key = self._key
        if ask is None and isinstance(info, Mapping) and _ASKED in info:
            return info[_ASKED][0]  # in a list, which a vector env passes on as it is
        if ask and self._asks_first:
            return ask()
        mask = mask_in(key, *((info, obs) if key == MASK else (obs, info)))
        return ask() if ask and mask is None else mask

    def observed(
        self, obs: Nested, info: Nested, ask: Callable[[], object] | None, last: Array | None = None
    ) -> Nested:
        """`last` is given as an episode ends, and is the mask before the step.

        A target may bootstrap from there, and yet many envs give no mask, or allow nothing, or
        raise. `last` then stands.
        """
        flags = self._flags(obs, info, ask) if last is None else last.copy()
        if last is not None:
            with contextlib.suppress(Exception):
                given = as_flags(self._find(obs, info, ask), self.choices, must_allow=False)
                for start, stop in itertools.pairwise([0, *itertools.accumulate(self.choices)]):
                    if given[start:stop].any():
                        flags[start:stop] = given[start:stop]
        return {**(obs if self._is_dict else {OBSERVATION: obs}), MASK: flags}

    def _flags(self, obs: Nested, info: Nested, ask: Callable[[], object] | None) -> Array:
        try:
            mask = self._find(obs, info, ask)
        except Exception as error:
            raise EnvError(f"asking for its action mask failed: {describe(error)}") from error
        if mask is None:
            raise EnvError(
                f"env.action_mask finds no {_METHOD if self._key == MASK else self._key}() method, "
                f"and no {self._key!r} in the info or the observation"
            )
        try:
            return as_flags(mask, self.choices)
        except ValueError as error:
            raise EnvError(str(error)) from None


def any_action(space: spaces.Space[Nested], flags: Array | None = None) -> Nested:
    """Always the same one, or the first that the flags allow."""
    if flags is not None and isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        firsts = [part.argmax() for part in np.split(flags, np.cumsum(choices_of(space))[:-1])]
        return space.start + np.reshape(firsts, space.shape or ())
    space = copy.deepcopy(space)
    space.seed(0)
    return space.sample()


class Masked(gym.Wrapper[Nested, Nested, Nested, Nested]):
    def __init__(self, env: gym.Env[Nested, Nested], key: bool | str) -> None:
        super().__init__(env)
        self._reader = MaskReader(env, key)
        self.observation_space = self._reader.space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Nested, State]:
        return self.begun(*self.env.reset(seed=seed, options=options))

    def begun(self, obs: Nested, info: State) -> tuple[Nested, State]:
        """From the inner env's reset."""
        self._ask = self._reader.asker()
        obs = self._reader.observed(obs, info, self._ask)
        self._flags = obs[MASK]
        return obs, info

    def step(self, action: Nested) -> tuple[Nested, SupportsFloat, bool, bool, State]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        last = self._flags if terminated or truncated else None
        obs = self._reader.observed(obs, info, self._ask, last)
        self._flags = obs[MASK]
        return obs, reward, terminated, truncated, info
