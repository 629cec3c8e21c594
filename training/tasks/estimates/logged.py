"""Logged steps as the estimators see them: episodes or a series, over distinct states."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rlbuf.agents.spaces.actions import Actions
from rlbuf.buffers import Buffer
from rlbuf.buffers.views import FrameStack
from rlbuf.core.data import PROPENSITY, Array, Nested, leaves, map_leaves
from rlbuf.core.errors import FormatError
from rlbuf.readers.steps.dataset import Record

MOST_VALUES = 2000
"""In one observation. Beyond that, as with images, neither a table nor a small model will do."""
BLOCKS = 20
"""Into which a series is cut, to see how much its stretches differ by luck."""
UNLIMITED_STEPS = 1000
"""For how long an episode is followed at least, where the log shows no time limit."""


def distinct(rows: Array) -> tuple[Array, Array]:
    """Where each distinct row first stands, and each row's number among those."""
    rows = np.ascontiguousarray(rows + 0)  # which turns -0.0 into 0.0
    whole = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    _, firsts, numbers = np.unique(whole, return_index=True, return_inverse=True)
    return firsts, numbers


def flattened(obs: Nested) -> Array:
    return np.hstack([leaf.reshape(len(leaf), -1) for _, leaf in leaves(obs)])


@dataclass(frozen=True)
class Logged:
    actions: Actions
    obs: Nested
    """The distinct states."""
    state: Array
    next_state: Array
    codes: Array
    reward: Array
    goes_on: Array
    has_next: Array
    """Files put anything after an episode's end, so a row that ends one has no next state."""
    propensity: Array | None
    episode: Array
    """A series is one, with its stretches end to end."""
    is_whole: Array
    """For each episode."""
    is_series: bool

    @classmethod
    def of(cls, record: Record, actions: Actions, frames: int | None = None) -> Self:
        steps, episode, is_whole = record.steps, record.stretch, record.is_whole
        if sum(leaf[0].size for _, leaf in leaves(steps.obs)) > MOST_VALUES:
            raise FormatError(f"an estimate takes observations of up to {MOST_VALUES:,} values")
        if record.is_series:
            episode, is_whole = 0 * episode, np.zeros(1, bool)
        elif not is_whole.any():
            raise FormatError("it holds no whole episode, so nothing says how long one lasts")
        seen: Nested = steps
        if frames:
            (buffer := Buffer(len(steps), view=FrameStack(frames))).extend(steps)
            seen = buffer.get(buffer.ids)
        lengths, goes_on = np.bincount(episode), ~steps.terminated | record.is_series
        if (lengths[is_whole] == lengths.max()).all():
            goes_on[:] = True  # whatever the flags say, only the clock ends these episodes
        has_next = record.has_next & ~steps.terminated & (lengths.max() > 1)
        both = map_leaves(lambda a, b: np.concatenate([a, b[has_next]]), seen.obs, seen.next_obs)
        firsts, numbers = distinct(flattened(both))
        state, next_state = numbers[: len(steps)], numbers[: len(steps)].copy()
        next_state[has_next] = numbers[len(steps) :]
        return cls(
            actions, map_leaves(lambda leaf: leaf[firsts], both), state, next_state,
            actions.encode(steps.action), steps.reward.astype(float), goes_on, has_next,
            steps.extras.get(PROPENSITY), episode, is_whole, record.is_series,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.state)

    def obs_of(self, states: Array) -> Nested:
        return map_leaves(lambda leaf: leaf[states], self.obs)

    @cached_property
    def points(self) -> Array:
        """The distinct states, each as one row of numbers."""
        return flattened(self.obs).astype(np.float32)

    def amounts(self, codes: Array) -> Array:
        """Actions as a model takes them: a choice is a flag for each option but its first."""
        size, choices = self.actions.continuous, self.actions.choices
        flags = [codes[..., [size + k]] == np.arange(1, count) for k, count in enumerate(choices)]
        return np.concatenate([codes[..., :size], *flags], -1, dtype=np.float32)

    @cached_property
    def lengths(self) -> Array:
        return np.bincount(self.episode)

    @cached_property
    def firsts(self) -> Array:
        """Each episode's first row."""
        rows: Array = self.lengths.cumsum() - self.lengths
        return rows

    @cached_property
    def group(self) -> Array:
        """Each row's. Rows of different groups owe nothing to the same luck, or little."""
        if len(self.lengths) >= BLOCKS:
            return self.episode
        return np.arange(len(self)) * min(BLOCKS, len(self)) // len(self)

    @property
    def settling_steps(self) -> int:
        """For which a new policy runs a series before its rewards count."""
        return int(np.clip(len(self) // 8, 100, 2000))

    def clock(self, gamma: float) -> Array:
        """For each step worth following, the chance that no time limit ends an episode there."""
        lengths, is_cut = self.lengths, self.goes_on[self.lengths.cumsum() - 1]
        ended, cut = (np.bincount(lengths - 1, self.is_whole & flags) for flags in (True, is_cut))
        chances = 1 - cut / np.maximum(ended.sum() - ended.cumsum() + cut, 1)
        if not chances.all():
            return np.asarray(chances[: chances.argmin() + 1])
        steps = max(UNLIMITED_STEPS, 2 * len(chances)) if gamma == 1 else min(10 / (1 - gamma), 1e4)
        return np.append(chances, np.ones(max(int(steps) - len(chances), 0)))

    def returns(self, gamma: float) -> Array:
        """Of the whole episodes; or the mean reward of each of a series' blocks."""
        if self.is_series:
            return np.asarray(np.bincount(self.group, self.reward) / np.bincount(self.group))
        time = np.arange(len(self)) - self.firsts[self.episode]
        totals: Array = np.bincount(self.episode, self.reward * gamma**time)[self.is_whole]
        return totals

    def action_gaps(self, codes: Array, others: Array) -> Array:
        """From 0 to 1 for each row: 1 for another choice, and else the mean share of a range."""
        amounts, choices = np.split(abs(codes - others), [self.actions.continuous], -1)
        gaps = np.minimum(amounts / 2, 1).sum(-1) / max(self.actions.continuous, 1)
        return np.where(choices.any(-1), 1.0, gaps)
