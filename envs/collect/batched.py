"""A group of our own envs, stepped as one array operation. It gives what a `Group` would."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlbuf.core.data import Nested
from rlbuf.core.errors import EnvError

from ..builtin.array_env import ArrayEnv, Table
from ..factory import EnvFactory
from .group import Group, Outcome
from .infos import SUCCESS, InfoLog, info_of


def seat_keys(seats: int) -> list[str]:
    """The keys of an episode's info that hold each seat's return."""
    return [f"return_{seat}" for seat in range(seats)]


class BatchedGroup(Group):
    steps_each = False

    def __init__(self, factory: EnvFactory, count: int) -> None:
        super().__init__(factory, 1)
        self._log = InfoLog(factory.info_keys, count)
        env = self._envs[0].unwrapped
        self.count, self.seats, self.has_time_limit = count, env.seats, True
        self._table: Table = env.table(count)
        self.lookups, self.details_like = env.lookups, env.details_like
        self.notes, self.fingerprint = env.notes, env.fingerprint
        self._seat_returns = np.zeros((count, self.seats))

    def find_mask(self, envs: Sequence[int], seeds: Sequence[int]) -> bool:
        return False

    def reset(self, envs: Sequence[int], seeds: Sequence[int]) -> Nested:
        self._seat_returns[envs] = 0
        self._log.restart(envs)
        return self._table.reset(envs, [np.random.default_rng(seed) for seed in seeds])

    def step(self, envs: Sequence[int], actions: Nested) -> Outcome:
        turn = self._table.step(envs, actions)
        rewards, ended = turn.rewards, np.flatnonzero(turn.terminated | turn.truncated).tolist()
        for row, env in enumerate(envs) if self._log.totals or SUCCESS in turn.details else ():
            self._log.add(env, info_of(turn.details, row))
        infos = {
            row: self._log.figures(envs[row], info_of(turn.details, row)) if self._log.keys else {}
            for row in ended
        }
        if self.seats > 1:
            self._seat_returns[envs] += rewards
            for row, info in infos.items():
                returns = self._seat_returns[envs[row]].tolist()
                info.update(zip(seat_keys(self.seats), returns, strict=True))
        ends = turn.terminated, turn.truncated
        return Outcome(turn.obs, rewards.sum(1), *ends, infos, turn.details)

    def report(self) -> dict[str, Any]:
        return self._table.report()


def own_env(factory: EnvFactory) -> ArrayEnv | None:
    """The factory's env, if it is one of ours and nothing wraps it."""
    if factory.function or not factory.id.startswith("rlbuf/"):
        return None
    env = factory.make().unwrapped
    if not isinstance(env, ArrayEnv):
        return None
    if factory.reset_options:
        raise EnvError(f"{factory.id} takes no options as it resets", ("reset_options",))
    is_limited = "max_episode_steps" in factory.kwargs
    is_wrapped = is_limited or factory.wrappers or factory.action_mask or factory.action_bounds
    if is_wrapped and (env.seats > 1 or env.lookups):
        what = "several learners" if env.seats > 1 else "observations that hold ids"
        raise EnvError(f"wrappers, bounds and time limits cannot be put on {what}")
    return None if is_wrapped else env
