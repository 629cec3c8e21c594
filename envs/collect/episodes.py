"""What training and evaluation share: seeds, episode records, and what the policy is shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, Protocol

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from rlbuf.core.data import Array, Nested, map_leaves
from rlbuf.core.data.calls import Calls, needs

Mode = Literal["random", "explore", "sample", "greedy"]
Decision = tuple[Nested, Nested, dict[str, Nested]]
"""The next carry, the actions, and their extras."""


class Player(Protocol):
    """Whatever acts in envs: an agent's `Policy`, several in their seats, or a baseline."""

    def start(self, rows: int) -> Nested: ...

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision: ...


def binder_of(policy: Player) -> Callable[[Calls, Nested, Mode], tuple[Nested, dict[str, Nested]]]:
    """What binds its acting on these arrays, and gives those of the actions and extras."""
    needs(hasattr(policy, "bind"))
    return policy.bind  # type: ignore[attr-defined, no-any-return]


@dataclass(frozen=True)
class Memoryless:
    """A policy from a function of a batch of observations."""

    act: Callable[[Nested], Nested]

    def start(self, rows: int) -> Nested:
        return ()

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        return carry, self.act(obs), {}


def with_rows(batch: Nested, rows: Sequence[int] | slice, new: Nested) -> Nested:
    """A copy in which these rows are replaced."""
    index = rows if isinstance(rows, slice) else np.array(rows, np.intp)

    def replace(old: Array, own: Array) -> Array:
        merged = old.copy()
        merged[index] = own
        return merged

    return map_leaves(replace, batch, new)


class Purpose(IntEnum):
    """Each purpose has seeds of its own, so no episode serves two."""

    TRAIN = 0
    VALIDATE = 1
    TEST = 2


def episode_seed(seed: int, purpose: Purpose, stream: int, episode: int) -> int:
    # 32 bits, because many envs pass the seed on to generators that take no more.
    sequence = np.random.SeedSequence(seed, spawn_key=(purpose, stream, episode))
    return int(sequence.generate_state(1)[0])


@dataclass(slots=True)
class Episode:
    stream: int
    total_reward: float
    length: int
    info: dict[str, Any]
    """The wanted keys of the last step's info."""


def stacked_space(space: spaces.Space[object], frames: int | None) -> spaces.Space[object]:
    """The space of what the policy sees."""
    if frames is None:
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: stacked_space(part, frames) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([stacked_space(part, frames) for part in space.spaces])
    if isinstance(space, spaces.MultiDiscrete):  # which batch_space would turn into a Box
        counts, starts = (np.stack([values] * frames) for values in (space.nvec, space.start))
        return spaces.MultiDiscrete(counts, counts.dtype.type, start=starts)
    return batch_space(space, frames)


def _pushed(stack: Array, frame: Array) -> Array:
    return np.concatenate([stack[:, 1:], frame[:, None]], 1)


class FrameStacker:
    """Each env's latest observation, `obs`, and what the policy is shown of it, `shown`.

    With `frames`, that is a stack whose gaps an episode's first frame fills, as in the buffer.
    Arrays are replaced and never changed, so those handed out stay as they were.
    """

    def __init__(self, obs: Nested, frames: int | None) -> None:
        self.frames, self.obs = frames, obs
        self.shown = self._fresh(obs) if frames else obs

    def _fresh(self, obs: Nested) -> Nested:
        return map_leaves(lambda leaf: np.repeat(leaf[:, None], self.frames or 1, 1), obs)

    def advance(self, obs: Nested) -> None:
        self.obs, self.shown = obs, map_leaves(_pushed, self.shown, obs) if self.frames else obs

    def restart(self, rows: Sequence[int], obs: Nested) -> None:
        self.obs = with_rows(self.obs, rows, obs)
        self.shown = with_rows(self.shown, rows, self._fresh(obs)) if self.frames else self.obs

    def keep(self, rows: Sequence[int]) -> None:
        self.obs, self.shown = map_leaves(lambda leaf: leaf[rows], (self.obs, self.shown))
