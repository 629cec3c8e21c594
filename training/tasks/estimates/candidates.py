"""The policy whose value is wanted: a learned one, or uniform choice."""

import math

import numpy as np

from rlbuf.agents import Policy
from rlbuf.agents.acting import Mode
from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.observations import Observations
from rlbuf.core.data import Array, Nested, leaves, map_leaves

MOST_OPTIONS = 200_000
"""Of states times actions. Beyond that, actions are drawn and not listed."""
DRAWS = 8
_ROWS_AT_ONCE = 1024


def _count(obs: Nested) -> int:
    return len(next(leaves(obs))[1])


class Candidate:
    """Uniform over the actions, or those that the mask allows."""

    is_stochastic = True

    def __init__(self, observations: Observations, actions: Actions) -> None:
        self.observations, self.actions = observations, actions
        self._rng = np.random.default_rng(0)

    def _mask(self, obs: Nested) -> Array | None:
        if not self.observations.has_mask:
            return None
        return self.actions.usable(self.observations.mask(obs)) > 0

    def start(self, rows: int) -> Nested:
        return ()

    def act(self, carry: Nested, obs: Nested) -> tuple[Nested, Array]:
        """What it remembers afterwards, and an action code for each observation."""
        return carry, self.actions.random(self._rng, _count(obs), self._mask(obs))

    def _draw(self, obs: Nested) -> Array:
        return self.act(self.start(_count(obs)), obs)[1]

    def _chances(self, obs: Nested, codes: Array) -> Array:
        chances = self.actions.random_chances(len(codes), mask := self._mask(obs))
        if mask is None:
            return chances
        columns = codes.astype(int) + np.cumsum([0, *self.actions.choices[:-1]])
        return np.where(np.take_along_axis(mask, columns, 1).all(1), chances, 0)

    def _pieces(self, values: Nested) -> list[Nested]:
        spans = (slice(n, n + _ROWS_AT_ONCE) for n in range(0, _count(values), _ROWS_AT_ONCE))
        return [map_leaves(lambda leaf: leaf[span], values) for span in spans]  # noqa: B023

    def draw(self, obs: Nested) -> Array:
        """An action code for each observation."""
        return np.concatenate([self._draw(piece) for piece in self._pieces(obs)])

    def chances(self, obs: Nested, states: Array, codes: Array) -> Array:
        """Of these discrete actions, in these rows of `obs`."""
        if not self.is_stochastic:
            return np.asarray((self.draw(obs)[states] == codes).all(1), float)
        return np.concatenate([
            self._chances(map_leaves(lambda leaf: leaf[rows], obs), own)  # noqa: B023
            for rows, own in self._pieces((states, codes))
        ])  # fmt: skip

    def options(self, obs: Nested) -> tuple[Array, Array, Array]:
        """Rows of `obs`, an action for each, and its chance there."""
        count, choices = _count(obs), self.actions.choices
        every = math.prod(choices)
        if self.is_stochastic and not self.actions.continuous and count * every <= MOST_OPTIONS:
            codes = np.tile(np.indices(choices, np.float32).reshape(-1, every).T, (count, 1))
            chances = self.chances(obs, states := np.arange(count).repeat(every), codes)
            return states[chances > 0], codes[chances > 0], chances[chances > 0]
        draws = max(DRAWS, 10_000 // count) if self.is_stochastic else 1
        states = np.tile(np.arange(count), draws)
        codes = self.draw(map_leaves(lambda leaf: leaf[states], obs))
        return states, codes, np.full(len(states), 1 / draws)


class Learned(Candidate):
    def __init__(self, policy: Policy, samples: bool) -> None:
        super().__init__(policy.agent.observations, policy.agent.actions)
        self._policy, self.is_stochastic = policy, samples and policy.is_stochastic

    def start(self, rows: int) -> Nested:
        return self._policy.start(rows)

    def act(self, carry: Nested, obs: Nested) -> tuple[Nested, Array]:
        mode: Mode = "sample" if self.is_stochastic else "greedy"
        carry, actions, _ = self._policy(carry, obs, self._mask(obs), mode)
        return carry, self.actions.encode(actions)

    def _chances(self, obs: Nested, codes: Array) -> Array:
        chances = self._policy.chances(self._policy.start(len(codes)), obs, codes)
        return np.asarray((self._draw(obs) == codes).all(1), float) if chances is None else chances
