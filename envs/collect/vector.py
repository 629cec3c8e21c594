"""A gymnasium `VectorEnv` as a group, whichever way it resets its envs.

gymnasium's own two can reset each env with a seed of its own, so they give just what a `Group` of
the same envs would. Any other is in lockstep: it is seeded as a whole, and then goes its own way.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rlbuf.core.data import MASK, Array, Field, Nested, map_leaves
from rlbuf.core.data.nest import select
from rlbuf.core.errors import EnvError

from ..fields import allocate, fields_of, write_row
from ..masks import MaskReader, any_action, mask_in
from ..wrappers.layers import GATHERED
from .episodes import with_rows
from .group import FLOAT32_MAX, Group, Outcome
from .infos import SUCCESS, info_of, widen_infos


class VectorGroup(Group):
    """Every step moves all of its envs. Those that were not asked for take some legal action."""

    def _open(self) -> None:
        self._env, count = self._envs[0], self.count
        if count < 1:
            raise EnvError(f"{self.name} must set num_envs")
        self._read_spaces(self._factory.action_mask)
        self._read_mode()
        if self._factory.wrappers:
            problem = "is a VectorEnv, and these wrap one env. Wrap it where it is made"
            raise EnvError(f"{self.name} {problem}", ("wrappers",))
        if self._factory.reset_options and self.in_lockstep and not self._is_manual:
            raise EnvError(
                f"{self.name} resets its envs by itself, so only their first episodes would get "
                "the options. Disable its autoreset",
                ("reset_options",),
            )
        self._idle = allocate(self.action_fields, count)
        map_leaves(np.copyto, self._idle, any_action(self.action_space))
        self._seeds, self._nobody = [0] * count, np.zeros(count, bool)
        self._all = list(range(count))
        self._ended = np.ones(count, bool)  # and not begun again

    def _read_spaces(self, mask_key: bool | str) -> None:
        seen, taken = self._spaces("single_")
        self._raw_fields = fields_of(seen, "the observation")
        self._masks = MaskReader(self._env, mask_key) if mask_key else None
        self._take_spaces(self._masks.space if self._masks else seen, self._factory.bounded(taken))
        self._obs = allocate(self.obs_fields, self.count)  # what each env is to act on next

    def find_mask(self, envs: Sequence[int], seeds: Sequence[int]) -> bool:
        return super().find_mask([0], [list(seeds) if self._takes_seeds else seeds[0]])

    def _observe_masks(self) -> None:
        if any(mask_in(MASK, info) is None for _, (_, info) in self.begun.values()):
            self.begun.clear()  # the method came with that reset, and was not asked
        self._read_spaces(True)

    def _read_mode(self) -> None:
        env, inner = self._env, self._env.unwrapped
        if type(env) is SyncVectorEnv:  # which spares each episode a second reset
            env.autoreset_mode = AutoresetMode.DISABLED
        # Older versions share one `metadata` among gymnasium's own vector envs.
        mode = getattr(inner, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        if mode is None:
            text = f"{self.name} has no metadata['autoreset_mode'], so it is taken as next-step."
            mode, self.notes = AutoresetMode.NEXT_STEP, [*self.notes, text]
        if mode not in (*AutoresetMode, *(own.value for own in AutoresetMode)):
            raise EnvError(f"{self.name} must have a gymnasium AutoresetMode, not {mode!r}")
        self._mode = AutoresetMode(mode)
        self._is_manual = self._mode is AutoresetMode.DISABLED
        # Wrappers need not expect a reset of some envs, and without shared memory one is repeated.
        is_bare = type(env) in GATHERED and getattr(env, "shared_memory", True)
        self._takes_seeds = isinstance(inner, GATHERED)
        if self._takes_seeds:
            widen_infos(inner)
        self.in_lockstep = not (is_bare or (self._takes_seeds and self._is_manual))
        self.skips_rows = self.in_lockstep and self._mode is AutoresetMode.NEXT_STEP

    @property
    def resting(self) -> Array:
        """Marks the envs for which the next step is a reset, and no transition."""
        return self._ended if self.skips_rows else self._nobody

    def reset(self, envs: Sequence[int], seeds: Sequence[int]) -> Nested:
        for env, seed in zip(envs, seeds, strict=True):
            self._seeds[env] = seed
        due = self._ended | self.in_lockstep  # a copy
        due[envs] = True
        self._restart(due, list(self._seeds) if self._takes_seeds else seeds[0])
        return select(self._obs, envs)

    def _reset_env(self, env: int, seed: Any, **more: object) -> tuple[Nested, Nested]:
        """A simulator may take only seeds of 31 bits, and count on from ours for each env."""
        if type(seed) is int and seed >= (limit := 2**31 - self.count):
            with contextlib.suppress(EnvError):
                return super()._reset_env(env, seed, **more)
            seed %= limit
        return super()._reset_env(env, seed, **more)

    def follow(self, envs: Sequence[int]) -> Nested:
        """In lockstep, how the ended envs' next episodes begin. A resting one shows a stand-in."""
        if self._is_manual:
            self._restart(self._ended, None)
        self._log.restart(envs)
        return select(self._obs, envs)

    def _restart(self, due: Array, seed: int | list[int] | None) -> None:
        obs, info = self._reset_env(0, seed, **{} if due.all() else {"reset_mask": due.copy()})
        envs = np.flatnonzero(due).tolist()
        fresh = self._observed(self._batch(obs, "reset"), info, envs, np.zeros_like(due), "reset")
        self._obs = with_rows(self._obs, envs, select(fresh, envs))
        self._ended = self._ended & ~due
        self._log.restart(envs)

    def step(self, envs: Sequence[int], actions: Nested) -> Outcome:
        rows: Any = slice(None) if envs == self._all else envs  # a slice is far quicker
        asked = self._nobody.copy()
        asked[rows] = True
        if (self._is_manual or not self.in_lockstep) and self._ended.any():
            self._restart(self._ended, None if self.in_lockstep else list(self._seeds))
        actions = with_rows(self._idle, rows, actions)
        for env in np.flatnonzero(~asked).tolist() if self._masks else ():
            actions[env] = any_action(self.action_space, self._obs[MASK][env])

        try:
            result = self._env.step(actions)
        except (Exception, SystemExit) as error:
            raise self._raised("step", error) from error
        obs, *numbers, info = self._five(result)
        rewards, terminated, truncated = self._checked(*numbers)
        ended, resting = terminated | truncated, self.resting
        if 1 in resting.tobytes() and (resting & (ended | (rewards != 0))).any():
            raise self._other_mode("gave a reward or an end in the step after an episode's last")
        obs, info = self._batch(obs, "step"), info or {}
        if self._doubts_mask:
            self._refuse_late_mask(info)
        last, finals = self._settle(obs, info, ended)

        def info_at(env: int) -> Nested:
            return finals[env] if env in finals else info_of(info, env)

        figures, reads_all = {}, self._log.totals or SUCCESS in info
        read = asked & ~resting if reads_all else ended
        for row in read[rows].nonzero()[0].tolist():
            self._log.add(env := envs[row], own := info_at(env))
            if ended[env]:
                figures[row] = self._log.figures(env, own)
        details = self._details(list(map(info_at, envs))) if self.details_like else {}
        columns = select(last, rows), rewards[rows], terminated[rows], truncated[rows]
        return Outcome(*columns, figures, details)

    def _settle(self, obs: Nested, info: Nested, ended: Array) -> tuple[Nested, dict[int, Nested]]:
        """Where the step really led, and the last infos of envs that have begun again since."""
        envs, over = range(self.count), ended.nonzero()[0].tolist()
        is_same_step = self._mode is AutoresetMode.SAME_STEP
        if over and is_same_step != ("final_obs" in info):
            having = "without" if is_same_step else "with"
            raise self._other_mode(f"ended an episode {having} final_obs in its info")
        now = self._observed(obs, info, envs, self._nobody if is_same_step else ended, "step")
        self._ended = self._nobody if is_same_step and self.in_lockstep else ended
        if not (over and is_same_step):
            self._obs = now
            return now, {}
        before, self._obs, last = self._obs, now, map_leaves(np.copy, now)
        finals, given, infos = info["final_obs"], info.get("final_info", {}), {}
        for env in over:
            infos[env] = info_of(given, env) if isinstance(given, dict) else given[env]
            final = select(finals, env) if isinstance(finals, dict) else finals[env]
            if self._masks:
                final = self._masks.observed(final, infos[env], None, before[MASK][env])
            try:
                write_row(self.obs_fields, last, env, final)
            except ValueError as error:
                raise self._mismatch("step", error) from None
        self.check_finite(last, "step")
        return last, infos

    def _other_mode(self, did: str) -> EnvError:
        return EnvError(
            f"{self.name} {did}, so its autoreset mode is not {self._mode.name}. Set "
            "metadata['autoreset_mode'] to the one that it has"
        )

    def _batch(self, obs: Nested, call: str) -> Nested:
        """A checked copy of the env's own observations."""

        def fit(field: Field, value: object) -> Array:
            return np.array(field.fit(value, (self.count,)), order="C")

        try:
            return map_leaves(fit, self._raw_fields, obs)
        except (ValueError, KeyError, IndexError, TypeError) as error:
            raise self._mismatch(call, error) from None

    def _observed(
        self, obs: Nested, info: Nested, envs: Sequence[int], ended: Array, call: str
    ) -> Nested:
        """With the masks of these envs, if masks are obeyed."""
        self.check_finite(obs, call)
        if self._masks is None:
            return obs
        batch, ask_all = allocate(self.obs_fields, self.count), self._masks.asker()
        masks = ask_all and functools.cache(ask_all)
        try:
            for env in envs:
                ask = (lambda env=env: masks()[env]) if masks else None
                last = self._obs[MASK][env] if ended[env] else None
                seen = self._masks.observed(select(obs, env), info_of(info, env), ask, last)
                write_row(self.obs_fields, batch, env, seen)
        except (Exception, SystemExit) as error:
            raise self._raised(call, error) from error
        return batch

    def _checked(self, *numbers: Any) -> tuple[Array, Array, Array]:
        """A step's rewards, and its two kinds of end."""
        try:
            rewards = np.array(numbers[0], float).reshape(self.count)
            ends = np.array([np.asarray(part).reshape(self.count) for part in numbers[1:]])
            if ends.dtype.kind != "b" and not np.isin(ends.astype(float), (0, 1)).all():
                raise ValueError("terminated and truncated must be true or false")
        except (ValueError, TypeError) as error:
            raise self._mismatch("step", error) from None
        if 0 in (is_fine := np.abs(rewards) <= FLOAT32_MAX).tobytes():
            wild = rewards[~is_fine][0]
            raise EnvError(f"{self.name} returned the non-finite reward {wild} from step")
        return rewards, ends[0].astype(bool), ends[1].astype(bool)
