"""Logged steps as the estimators see them: episodes, distinct states, and distances."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.observations import Observations
from rlbuf.buffers import Buffer, Steps
from rlbuf.buffers.views import FrameStack
from rlbuf.core.data import PROPENSITY, Array, Nested, leaves, map_leaves
from rlbuf.core.errors import FormatError
from rlbuf.readers.steps.dataset import in_episodes

MOST_VALUES = 2000
"""In one observation. Beyond that, as with images, nearness says little."""
MOST_AXES = 24
"""Wider states are projected at random, which keeps their distances roughly."""
_STATES_AT_ONCE = 4096


def distinct(rows: Array) -> tuple[Array, Array]:
    """Where each distinct row first stands, and each row's number among those."""
    rows = np.ascontiguousarray(rows + 0)  # which turns -0.0 into 0.0
    whole = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    _, firsts, numbers = np.unique(whole, return_index=True, return_inverse=True)
    return firsts, numbers


def _places(obs: Nested, observations: Observations) -> Array:
    """Each state as a point, in standard deviations."""
    plain = Observations(observations.space, False, "mlp", has_mask=observations.has_mask)
    count = len(next(leaves(obs))[1])
    points = np.concatenate([
        plain.encode(map_leaves(lambda x: x[start : start + _STATES_AT_ONCE], obs))  # noqa: B023
        for start in range(0, count, _STATES_AT_ONCE)
    ]).astype(float)  # fmt: skip
    points = points[:, (points != points[0]).any(0)]
    points = (points - points.mean(0)) / points.std(0)
    if points.shape[1] > MOST_AXES:
        points = points @ np.random.default_rng(0).normal(size=(points.shape[1], MOST_AXES))
        points /= MOST_AXES**0.5
    return np.asarray(points)


@dataclass(frozen=True)
class Logged:
    actions: Actions
    obs: Nested
    """The distinct states."""
    places: Array
    state: Array
    next_state: Array
    codes: Array
    reward: Array
    goes_on: Array
    propensity: Array | None
    episode: Array
    is_whole: Array
    """For each episode."""

    @classmethod
    def of(
        cls,
        steps: Steps,
        observations: Observations,
        actions: Actions,
        frames: int | None = None,
        has_wrapped: bool = False,
    ) -> Self:
        if sum(leaf[0].size for _, leaf in leaves(steps.obs)) > MOST_VALUES:
            raise FormatError(f"an estimate takes observations of up to {MOST_VALUES:,} values")
        steps, episode, is_whole = in_episodes(steps, has_wrapped)
        if not is_whole.any():
            raise FormatError("it holds no whole episode, so nothing says how long one lasts")
        seen: Nested = steps
        if frames:
            (buffer := Buffer(len(steps), view=FrameStack(frames))).extend(steps)
            seen = buffer.get(buffer.ids)
        lengths, goes_on = np.bincount(episode), ~steps.terminated
        if lengths.max() > 1 and (lengths[is_whole] == lengths.max()).all():
            goes_on[:] = True  # whatever the flags say, only the clock ends these episodes
        both = map_leaves(lambda a, b: np.concatenate([a, b[goes_on]]), seen.obs, seen.next_obs)
        firsts, state = distinct(np.hstack([x.reshape(len(x), -1) for _, x in leaves(both)]))
        obs, next_state = map_leaves(lambda leaf: leaf[firsts], both), np.zeros(len(steps), int)
        next_state[goes_on] = state[len(steps) :]
        return cls(
            actions, obs, _places(obs, observations), state[: len(steps)], next_state,
            actions.encode(steps.action), steps.reward.astype(float), goes_on,
            steps.extras.get(PROPENSITY), episode, is_whole,
        )  # fmt: skip

    @property
    def obs_of_rows(self) -> Nested:
        return map_leaves(lambda leaf: leaf[self.state], self.obs)

    @property
    def lengths(self) -> Array:
        return np.bincount(self.episode)

    @property
    def firsts(self) -> Array:
        """Each episode's first row."""
        rows: Array = self.lengths.cumsum() - self.lengths
        return rows

    @property
    def clock(self) -> Array:
        """For each step of an episode, the chance that no time limit ends it there."""
        lengths, is_cut = self.lengths, self.goes_on[self.lengths.cumsum() - 1]
        ended, cut = (np.bincount(lengths - 1, self.is_whole & flags) for flags in (True, is_cut))
        chances: Array = 1 - cut / np.maximum(ended.sum() - ended.cumsum() + cut, 1)
        return chances

    def returns(self, gamma: float) -> Array:
        """Of the whole episodes."""
        time = np.arange(len(self.episode)) - self.firsts[self.episode]
        totals: Array = np.bincount(self.episode, self.reward * gamma**time)[self.is_whole]
        return totals

    def action_gaps(self, codes: Array, others: Array) -> Array:
        """From 0 to 1 for each row: 1 for another choice, and else the mean share of a range."""
        amounts, choices = np.split(abs(codes - others), [self.actions.continuous], -1)
        gaps = np.minimum(amounts / 2, 1).sum(-1) / max(self.actions.continuous, 1)
        return np.where(choices.any(-1), 1.0, gaps)
