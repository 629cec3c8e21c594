"""A game's players as one policy. Each acts at its own turns, and is a stream of its own.

A player's last action and its extras wait in the carry until the game says what came of them. So
they are saved, and started afresh, as a memory is. `core/data/turns.py` has the layout of a step.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rlbuf.core.data import MASK, Array, Nested, Steps, map_leaves
from rlbuf.core.data.nest import arrays_of, select
from rlbuf.core.data.turns import ACTS, CLOSES, REWARD, TERMINATED, TRUNCATED

from .acting import Decision, Mode, Policy
from .spaces.actions import Actions

ROLES = "roles"
_TRAINING = ("random", "explore")


@dataclass(frozen=True)
class Lineup:
    """Three ways to group a game's players, by name."""

    kinds: list[list[str]]
    policies: list[list[str]]
    sides: list[list[str]]
    """Those that win and lose together."""
    is_opposed: bool = False
    is_open: bool = False
    """Whether it hides nothing from a player."""
    length: float = 1.0
    """The steps of a random game, on average."""


@dataclass(frozen=True)
class Dice:
    """A policy that takes any action that is allowed."""

    actions: Actions
    has_mask: bool
    rng: np.random.Generator

    def start(self, rows: int) -> Nested:
        return ()

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        allowed = obs[MASK] if self.has_mask else None
        codes = self.actions.random(self.rng, len(arrays_of(obs)[0]), allowed)
        return carry, self.actions.decode(codes), {}


@dataclass(frozen=True)
class Seat:
    """A policy, and the players of one kind that it moves."""

    policy: Policy | Dice
    actions: Actions
    kind: int
    plays: Array
    """(roles, the kind's players). Each game has a role, which says who plays which side in it."""
    frames: int | None = None
    mode: Mode | None = None
    """If it is a rival, which always acts so."""


def _with(blocks: Nested, at: Nested, values: Nested) -> Nested:
    def put(old: Array, own: Array) -> Array:
        (new := old.copy())[at] = own
        return new

    return map_leaves(put, blocks, values)


class Players:
    """`draw` gives the games' next roles, from their last or else -1. Without it, there is one."""

    def __init__(
        self, lineup: Lineup, seats: Sequence[Seat], draw: Callable[[Array], Array] | None = None
    ) -> None:
        self.lineup, self.seats, self._draw = lineup, seats, draw
        ends = itertools.accumulate(map(len, lineup.kinds), initial=0)
        self._spans = [slice(*pair) for pair in itertools.pairwise(ends)]
        self._starts = functools.cache(self._start)

    @classmethod
    def of(cls, lineup: Lineup, policies: Sequence[Policy], frames: int | None) -> Self:
        seats = []
        for names, policy in zip(lineup.policies, policies, strict=True):
            kind = next(at for at, own in enumerate(lineup.kinds) if names[0] in own)
            plays = np.isin(lineup.kinds[kind], names)[None]
            seats.append(Seat(policy, policy.agent.actions, kind, plays, frames))
        return cls(lineup, seats)

    def in_mode(self, mode: Mode) -> "Players":
        return Players(self.lineup, [replace(seat, mode=mode) for seat in self.seats])

    def at_random(self, rng: np.random.Generator) -> "Players":
        seats = []
        for seat in self.seats:
            assert isinstance(seat.policy, Policy)
            dice = Dice(seat.actions, seat.policy.agent.observations.has_mask, rng)
            seats.append(Seat(dice, seat.actions, seat.kind, seat.plays, None, "random"))
        return Players(self.lineup, seats)

    def moving(self, roles: Sequence[Sequence[str]]) -> list[Seat]:
        """Its seats, which in each role move only these players."""
        kinds = self.lineup.kinds
        tables = [np.array([np.isin(names, own) for own in roles]) for names in kinds]
        return [replace(seat, plays=seat.plays & tables[seat.kind]) for seat in self.seats]

    def start(self, rows: int) -> Nested:
        return self._starts(rows)

    def _start(self, rows: int) -> Nested:
        actions, kept = {}, []
        for seat in self.seats:
            policy, lead = seat.policy, (rows, seat.plays.shape[1])
            zeros = functools.partial(
                map_leaves, lambda x, n=lead: np.zeros(n + x.shape[1:], x.dtype)
            )
            codes = np.zeros((1, seat.actions.size), np.float32)
            actions[seat.kind], stack, extras = zeros(seat.actions.decode(codes)), (), {}
            if isinstance(policy, Policy):
                shown = policy.agent.observations.example()
                stack = shown if seat.frames else ()
                extras = {} if seat.mode else policy.extras_like(shown)
            kept.append(zeros((policy.start(1), stack, extras)))
        roles = np.full(rows, -1 if self._draw else 0)
        return roles, tuple(actions[kind] for kind in sorted(actions)), tuple(kept)

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        roles, actions, kept = carry[0], list(carry[1]), list(carry[2])
        roles = self._draw(roles) if self._draw else roles
        acts = obs[0][:, :, ACTS] > 0
        for at, seat in enumerate(self.seats):
            span = self._spans[seat.kind]
            if not len((due := (acts[:, span] & seat.plays[roles]).nonzero())[0]):
                continue
            (memory, stack, extras), seen = kept[at], select(obs[1 + seat.kind], due)
            recalled = ()
            if len(memory) or seat.frames:
                goes_on = obs[0][:, span, CLOSES][due] > 0
                recalled = memory[due] * goes_on[:, None] if len(memory) else ()
            if seat.frames:
                seen = map_leaves(functools.partial(_pushed, goes_on), select(stack, due), seen)
                stack = _with(stack, due, seen)
            after, chosen, more = seat.policy(recalled, seen, None, seat.mode or mode)
            actions[seat.kind] = _with(actions[seat.kind], due, chosen)
            memory = _with(memory, due, after) if len(memory) else memory
            kept[at] = memory, stack, _with(extras, due, more) if mode in _TRAINING else extras
        carry = roles, tuple(actions), tuple(kept)
        return carry, carry[1], {ROLES: roles, "kept": carry[2]}

    def split(self, steps: Steps) -> list[Steps]:
        """For each policy that learns: the transitions that these steps of the games closed."""
        shares = []
        for seat, (_, _, extras) in zip(
            self.seats[: len(self.lineup.policies)], steps.extras["kept"], strict=False
        ):
            status, kind = steps.next_obs[0][:, self._spans[seat.kind]], seat.kind
            at = ((status[:, :, CLOSES] > 0) & seat.plays[steps.extras[ROLES]]).nonzero()
            own, streams = status[at], steps.stream[at[0]] * status.shape[1] + at[1]
            shares.append(
                Steps(
                    select(steps.obs[1 + kind], at), select(steps.action[kind], at), own[:, REWARD],
                    select(steps.next_obs[1 + kind], at), own[:, TERMINATED] > 0,
                    own[:, TRUNCATED] > 0, streams, select(extras, at),
                )
            )  # fmt: skip
        return shares

    def streams_of(self, seat: int, games: Sequence[int]) -> list[int]:
        count = self.seats[seat].plays.shape[1]
        return [game * count + slot for game in games for slot in range(count)]


def _pushed(goes_on: Array, stacks: Array, frames: Array) -> Array:
    """A player's first frame fills its stack, as it does in the buffer."""
    earlier = np.where(goes_on, stacks[:, 1:].T, frames[:, None].T).T
    return np.concatenate([earlier, frames[:, None]], 1)
