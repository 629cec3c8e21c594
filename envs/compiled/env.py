"""`CompiledEnv`, as the ordinary gymnasium env that it also is."""

import functools
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from rlbuf.core.data import MASK, Array, Field, Nested, State
from rlbuf.core.data.calls import words_of
from rlbuf.core.errors import EnvError

from ..masks import choices_of
from .arrays import START, STEP, Arrays, Rules
from .functions import Function

_ARGUMENTS = ("state", "action", "rng", "info")
_words_of = functools.lru_cache(64)(lambda rng: np.array(words_of(rng)))


def _field(name: str, space: gym.Space[Any]) -> Field:
    if space.shape is None or space.dtype is None or space.dtype.char not in "?bBhHiIlLqQfd":
        raise EnvError(f"{name} must be Box, Discrete, MultiDiscrete or MultiBinary, not {space}")
    return Field(name, space.shape, space.dtype)


def _parameter(name: str, value: object) -> Array:
    if name in _ARGUMENTS or not name.isidentifier():
        raise EnvError(f"a parameter cannot be called {name!r}")
    if (array := np.array(value, order="C")).dtype.kind not in "biuf":
        raise EnvError(f"{name} must be a number or an array of numbers, not {value!r}", (name,))
    return array


def figures_of(names: Sequence[str], values: Array) -> State:
    """A step's `info`."""
    pairs = zip(names, values.tolist(), strict=False)
    return {name: bool(own) if name in ("success", "is_success") else own for name, own in pairs}


class CompiledEnv(gym.Env[Any, Any]):
    """An env from plain functions over arrays, which rlbuf steps without leaving compiled code.

    `start` returns the state. `step` changes it, and returns `reward, terminated`, and perhaps
    `truncated`. `observe` and `mask` return what the state shows; for a `Dict` space, `observe` has
    a function for each key. By name, each may take `rng` and any of the `parameters`; all but
    `start` the `state`; and `step` the `action`, and an `info` with these keys.
    """

    def __init__(
        self, start: Function, step: Function, observe: Function | Mapping[str, Function], *,
        observation_space: gym.Space[Any], action_space: gym.Space[Any],
        parameters: Mapping[str, ArrayLike] | None = None, max_steps: int | None = None,
        mask: Function | None = None, info: Sequence[str] = (),
    ) -> None:  # fmt: skip
        self.observation_space, self.action_space = observation_space, action_space
        if max_steps is not None and not (isinstance(max_steps, Real) and 1 <= max_steps < 2**53):
            raise EnvError(f"max_steps must be a whole number from 1, not {max_steps!r}")
        spaces = getattr(observation_space, "spaces", None)
        self.keys = list(spaces) if isinstance(spaces, Mapping) else None
        if isinstance(observe, Mapping) and isinstance(spaces, Mapping) and {*observe} == {*spaces}:
            outputs = [
                (observe[key], _field(f"the observation's {key}", spaces[key])) for key in spaces
            ]
        elif self.keys is None and callable(observe):
            outputs = [(observe, _field("the observation space", observation_space))]
        else:
            raise EnvError("observe must be a function; or for a Dict space, one for each key")
        if mask is not None:
            if not (count := sum(choices_of(action_space))):
                raise EnvError(
                    f"masks are for Discrete and MultiDiscrete actions, not {action_space}"
                )
            outputs.append((mask, Field("mask", (count,), np.dtype(bool))))
        given = {name: _parameter(name, own) for name, own in (parameters or {}).items()}
        names = [info] if isinstance(info, str) else list(dict.fromkeys(info))
        self.rules = Rules(
            start,
            step,
            outputs,
            _field("the action space", action_space),
            given,
            names,
            max_steps and int(max_steps),
        )
        self.has_mask, self._arrays, self._steps = mask is not None, Arrays(self.rules, 1), -1

    @property
    def state(self) -> Array:
        return self._arrays.states[0]  # type: ignore[no-any-return]

    @state.setter
    def state(self, state: ArrayLike) -> None:
        self._arrays.states[0] = state

    def _play(self, doing: int) -> tuple[Nested, State]:
        arrays = self._arrays
        arrays.rngs[0], arrays.infos[0], play = _words_of(self.np_random), 0, arrays.play
        try:
            play(doing, *arrays.arguments)
        except Exception as error:
            error.add_note(f"It was raised {arrays.blamed(error)}")
            raise
        parts = [own[0].copy() for own in arrays.outputs]
        info = {MASK: parts.pop().astype(np.int8)} if self.has_mask else {}
        return parts[0] if self.keys is None else dict(zip(self.keys, parts, strict=True)), info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Nested, State]:
        if options:
            raise EnvError("a compiled env takes no options as it resets. Give it parameters")
        super().reset(seed=seed)
        self._steps = 0
        return self._play(START)

    def step(self, action: Nested) -> tuple[Nested, float, bool, bool, State]:
        arrays, given = self._arrays, np.asarray(action)
        if self._steps < 0:
            raise gym.error.ResetNeeded("call reset before step")
        is_box = isinstance(self.action_space, gym.spaces.Box)
        is_whole = given.size == arrays.actions.size
        given = given.reshape(arrays.actions.shape[1:]) if is_whole else given
        if not (is_whole and (is_box or self.action_space.contains(given))):
            raise ValueError(f"the action must be in {self.action_space}, and not {action!r}")
        arrays.actions[0], self._steps = given, self._steps + 1
        obs, info = self._play(STEP)
        reward, terminated, truncated = arrays.outcomes[0].tolist()
        truncated = truncated or self._steps >= (self.rules.max_steps or np.inf)
        return (
            obs,
            reward,
            bool(terminated),
            bool(truncated),
            info | figures_of(self.rules.info, arrays.infos[0]),
        )
