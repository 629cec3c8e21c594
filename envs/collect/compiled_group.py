"""A group of compiled envs, stepped by one kernel. It gives what a `Group` would."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, kernel
from rlbuf.core.data.calls import Calls, needs, words_of
from rlbuf.core.data.nest import select
from rlbuf.core.errors import EnvError

from ..compiled import seeds
from ..compiled.arrays import START, STEP, Arrays
from ..compiled.env import CompiledEnv, figures_of
from ..factory import Env
from ..masks import Masked, choices_of
from ..wrappers.layers import layers_of
from .group import FLOAT32_MAX, Group, Outcome
from .infos import SUCCESS, plain

RETURN, LENGTH, _FIGURES = range(3)
"""The columns of a tally. The last step's figures follow, and then their sums."""
_ENDLESS = 2**62
_IDLE = (
    gym.wrappers.TimeLimit,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    Masked,
)


class Fault(Exception):
    """What an env returned is not allowed. Python then finds the words."""


def _limit_of(env: Env) -> int:
    limits = [getattr(layer, "_max_episode_steps", None) for layer in layers_of(env)]
    return int(min(filter(None, [*limits, layers_of(env)[-1].rules.max_steps, _ENDLESS])))


def _is_plain(env: Env, mask: bool | str) -> bool:
    """Whether it is a `CompiledEnv` that no Python of the user's wraps or changes."""
    *wrappers, own = layers_of(env)
    if (
        not isinstance(own, CompiledEnv)
        or MASK in (own.keys or ())
        or mask not in (False, own.has_mask)
    ):
        return False
    has_python = any(
        getattr(type(own), n, None) is not getattr(CompiledEnv, n, None) or n in vars(own)
        for n in ("reset", "step", "action_masks", MASK)
    )
    return not has_python and all(type(x) in _IDLE for x in wrappers)


def compiled_if_alike(group: Group) -> Group:
    """Envs that differ, as in parameters that each drew for itself, stay as they are."""
    factory, (first, *others) = group._factory, group._envs
    if factory.reset_options or factory.kept_info:
        return group
    if not all(_is_plain(env, factory.action_mask) for env in group._envs):
        return group
    rules, limit = first.unwrapped.rules, _limit_of(first)
    are_alike = all(rules.is_like(x.unwrapped.rules) and _limit_of(x) == limit for x in others)
    return CompiledGroup(group) if are_alike else group


@kernel
def _settle(
    doing: int, flags: Array, outcomes: Array, infos: Array, limit: int, tally: Array,
    reward: Array, ends: Array,
) -> None:  # fmt: skip
    """`ends` are terminated, truncated and either."""
    count = infos.shape[1]
    for env in range(len(flags)):
        if flags[env] and doing == START:
            for column in range(tally.shape[1]):
                tally[env, column] = 0
        elif flags[env]:
            reward[env] = outcomes[env, 0]
            if not abs(reward[env]) <= FLOAT32_MAX:
                raise Fault
            tally[env, RETURN] += reward[env]
            tally[env, LENGTH] += 1
            ends[0, env] = outcomes[env, 1] != 0
            ends[1, env] = outcomes[env, 2] != 0 or tally[env, LENGTH] >= limit
            ends[2, env] = ends[0, env] or ends[1, env]
            for at in range(count):
                tally[env, _FIGURES + at] = infos[env, at]
                tally[env, _FIGURES + count + at] += infos[env, at]
                infos[env, at] = 0


@kernel
def _check(values: Array) -> None:
    for value in values:
        if not np.isfinite(value):
            raise Fault


def bind_check(calls: Calls, values: Array) -> None:
    if values.dtype.kind == "f":
        needs(values.itemsize in (4, 8))
        calls.add(_check, values.reshape(-1))


@kernel
def _take_masks(
    doing: int, flags: Array, given: Array, edges: Array, ended: Array, masks: Array
) -> None:
    """As an episode ends, an action that has no choice left keeps those that it had."""
    for env in range(len(flags)):
        for part in range(len(edges) - 1 if flags[env] else 0):
            if given[env, edges[part] : edges[part + 1]].any():
                for at in range(edges[part], edges[part + 1]):
                    masks[env, at] = given[env, at]
            elif doing == START or not ended[env]:
                raise Fault


@kernel
def _keep_playing(flags: Array, ended: Array, deadline: Array) -> None:
    """Once none is left, its loop's deadline has passed."""
    for env in range(len(flags)):
        flags[env] &= not ended[env]
    deadline[0] = deadline[0] if flags.any() else 1


class CompiledGroup(Group):
    steps_each = False

    def __init__(self, group: Group) -> None:
        """In the place of that one, whose envs are all alike."""
        vars(self).update(vars(group))
        self.env: CompiledEnv = self._envs[0].unwrapped
        self._limit, self._is_masked = _limit_of(self._envs[0]), bool(self._factory.action_mask)
        self.has_time_limit = self._limit < _ENDLESS
        self.resize(self.count)
        self.arrays.play  # noqa: B018 - so that what cannot be compiled is refused now

    def resize(self, count: int) -> None:
        """Its episodes are lost."""
        self.count, self.arrays = count, Arrays(self.env.rules, count)
        self._generators = [np.random.default_rng(0) for _ in range(count)]
        self.arrays.rngs[:] = list(map(words_of, self._generators))
        self.tally = np.zeros((count, _FIGURES + 2 * self.arrays.infos.shape[1]))
        self.reward, self.ends, self._seeds = (
            np.zeros(count),
            np.zeros((3, count), bool),
            np.zeros(count, np.int64),
        )
        self._calls: dict[int, Calls] = {}
        keys, outputs = self.env.keys, self.arrays.outputs
        self.obs: Nested = outputs[0] if keys is None else dict(zip(keys, outputs, strict=False))
        """Each env's latest, in arrays that are written again and again."""
        if self._is_masked:
            self.obs = {OBSERVATION: self.obs} if keys is None else self.obs
            self.obs[MASK] = np.zeros(outputs[-1].shape, np.int8)
        self.obs = dict(sorted(self.obs.items())) if type(self.obs) is dict else self.obs

    def find_mask(self, envs: Sequence[int], seeds: Sequence[Any]) -> bool:
        if self.env.has_mask:
            self._is_masked = True
            self._observe_masks()
            self.resize(self.count)
        return self.env.has_mask

    def _bind(self, calls: Calls, doing: int, flags: Array) -> None:
        arrays = self.arrays
        if doing == START:
            calls.add(
                seeds.seed_generators, flags, self._seeds, arrays.rngs, seeds.high_word_first()
            )
        calls.add(arrays.play, doing, flags, *arrays.arguments[1:])
        sums = self._limit, self.tally, self.reward, self.ends
        calls.add(_settle, doing, flags, arrays.outcomes, arrays.infos, *sums)
        for values in arrays.outputs:
            bind_check(calls, values)
        if self._is_masked:
            edges = np.cumsum([0, *choices_of(self.action_space)])
            calls.add(
                _take_masks, doing, flags, arrays.outputs[-1], edges, self.ends[2], self.obs[MASK]
            )

    def bind_step(self, calls: Calls, actions: Array) -> None:
        """Of the envs that `arrays.flags` marks."""
        calls.copy(self.arrays.actions, actions)
        self._bind(calls, STEP, self.arrays.flags)

    def bind_restart(self, calls: Calls, keys: Array) -> None:
        """Of those that have just ended. Each has the words that its episode's seed comes from."""
        self._bind(restart := calls.part(), START, self.ends[2])
        calls.add(
            seeds.next_seeds,
            self.ends[2],
            keys,
            self._seeds,
            into=(times := np.zeros((), np.int64)),
        )
        calls.repeat([restart], times, np.zeros(1, np.int64))

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except Fault:
            call = "step" if self.tally[:, LENGTH].all() else "reset"
            self.check_finite(self.obs, call)
            for reward in self.reward[~(abs(self.reward) <= FLOAT32_MAX)]:
                raise EnvError(
                    f"{self.name} returned the non-finite reward {reward} from step"
                ) from None
            raise EnvError(
                f"{self.name} has an action mask that allows nothing, and the episode goes on"
            ) from None
        except Exception as error:
            if self.arrays.calling[0] < 0:
                raise
            raise EnvError(f"{self.name} raised {self.arrays.blamed(error)}") from error

    def _play(self, doing: int, envs: Sequence[int]) -> Nested:
        if doing not in self._calls:
            self._bind(self._calls.setdefault(doing, Calls()), doing, self.arrays.flags)
        self.arrays.flags[:] = False
        self.arrays.flags[rows := np.array(envs, int)] = True
        with self.explaining():
            self._calls[doing]()
        return select(self.obs, rows)

    def reset(self, envs: Sequence[int], seeds: Sequence[int]) -> Nested:
        self._seeds[list(envs)] = seeds
        return self._play(START, envs)

    def step(self, envs: Sequence[int], actions: Nested) -> Outcome:
        self.arrays.actions[rows := np.array(envs, int)] = actions
        obs, (terminated, truncated, ended) = self._play(STEP, envs), self.ends[:, rows]
        infos = {row: self.figures(self.tally[envs[row]]) for row in ended.nonzero()[0].tolist()}
        return Outcome(obs, self.reward[rows], terminated, truncated, infos, {})

    def figures(self, tally: Array, has_ended: bool = True) -> dict[str, Any]:
        """Those that are wanted, as `InfoLog` gives them."""
        if not (names := self.env.rules.info):
            return {}
        last, sums = tally[_FIGURES:].reshape(2, -1)
        found = {"is_success": bool(sums[names.index(SUCCESS)])} if SUCCESS in names else {}
        for name, total in zip(names, sums.tolist(), strict=True):
            found |= {f"sum({name})": total, f"mean({name})": total / tally[LENGTH]}
        found |= figures_of(names, last) if has_ended else {}
        return {key: plain(found[key]) for key in ("is_success", *self._log.keys) if key in found}

    def totals(self, env: int) -> dict[str, Any]:
        return self.figures(self.tally[env], has_ended=False)

    def play_out(self, acting: Calls, actions: Array, max_steps: int | None) -> Iterator[None]:
        """The episodes that have just been reset, to their ends. It yields now and then."""
        calls, loop, numbers = acting.part(), acting.part(), np.zeros(3, np.int64)
        calls.extend(acting)
        self.bind_step(calls, actions)
        calls.add(_keep_playing, self.arrays.flags, self.ends[2], numbers)
        loop.repeat([calls], numbers[1, ...], numbers[2:], numbers[:1])
        while self.arrays.flags.any() and (left := (max_steps or _ENDLESS) - numbers[2]):
            numbers[:2] = time.time_ns() + 10**8, left
            with self.explaining():
                loop()
            yield
