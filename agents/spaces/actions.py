"""An env's actions as flat float32 codes, and back."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from rlbuf.core.data import Array, Nested, kernel
from rlbuf.core.data.calls import Calls, needs
from rlbuf.core.errors import SpaceError

from .tree import Path, Space, assemble, brief, categories, path_name, pick, space_leaves

Levels: TypeAlias = Mapping[str, Sequence[Sequence[float]]]
"""For leaves, by name: the only values that each column may take, in order. None listed is any."""
NO_BOUND = 1e30  # envs often write the largest float32 for "unbounded"
MAX_INTEGER_CHOICES = 64
_MIDDLE, _HALF, _LOW, _HIGH = range(4)
_PLAIN_TYPES = (np.float32, np.float64, np.int64)  # which the kernels read and write directly


@kernel
def rescale(codes: Array, table: Array, out: Array) -> None:
    for row in range(len(codes)):
        for k in range(table.shape[1]):
            value = table[_MIDDLE, k] + table[_HALF, k] * codes[row, k]
            low, high = table[_LOW, k], table[_HIGH, k]
            out[row, k] = low if value < low else high if value > high else value


@kernel
def _unscale(values: Array, table: Array, codes: Array) -> None:
    for k in range(table.shape[1]):
        factor = 1 / table[_HALF, k] if table[_HALF, k] > 0 else 0.0
        for row in range(len(codes)):
            codes[row, k] = (values[row, k] - table[_MIDDLE, k]) * factor


@dataclass(frozen=True)
class Part:
    path: Path
    space: Any
    columns: slice
    rounds: bool


class Actions:
    """A code has `continuous` columns, and then an index for each entry of `choices`.

    A continuous column maps [-1, 1] onto its bounds; one that lacks a bound is taken as it is.
    Integer boxes with few values are choices, unless `integers_as_choices` is false. So is a box
    whose columns all have `levels`: its codes number those. Any other column with levels is held to
    them by a mask, if the policy `obeys_masks` and only chooses, or else goes to the nearest.
    """

    def __init__(
        self, space: Space, integers_as_choices: bool = True, levels: Levels | None = None,
        obeys_masks: bool = False,
    ) -> None:  # fmt: skip
        self.space = space
        leaves = list(space_leaves(space, "the action"))
        known = {path: (levels or {}).get(path_name("action", path), [[]]) for path, _ in leaves}
        boxes = (path for path, leaf in leaves if isinstance(leaf, spaces.Box))
        self.listed = {p: known[p] for p in boxes if integers_as_choices and all(known[p])}

        def is_continuous(path: Path, leaf: Any) -> bool:
            if not isinstance(leaf, spaces.Box) or path in self.listed:
                return False
            if leaf.dtype.kind == "f" or not integers_as_choices:
                return True
            return bool((leaf.high.astype(float) - leaf.low >= MAX_INTEGER_CHOICES).any())

        columns: dict[Path, slice] = {}
        tables: list[Array] = []
        self.size = self.continuous = 0
        self.choices: list[int] = []
        self.unbounded: list[tuple[Path, Any]] = []
        for path, leaf in sorted(leaves, key=lambda item: not is_continuous(*item)):
            columns[path] = slice(self.size, self.size + math.prod(leaf.shape))
            self.size = columns[path].stop
            if is_continuous(path, leaf):
                tables.append(self._box_table(path, leaf))
                self.continuous = self.size
            else:
                sizes = np.array([len(own) for own in known[path]])
                counts, starts = (sizes, 0 * sizes) if path in self.listed else categories(leaf)
                tables.append(np.stack([starts, np.ones(len(counts)), starts, starts + counts - 1]))
                self.choices += counts.tolist()
        if not self.size:
            raise SpaceError("the action space is empty")
        self.table = np.ascontiguousarray(np.concatenate(tables, 1), np.float64)
        self.parts = [
            Part(path, leaf, columns[path], is_continuous(path, leaf) and leaf.dtype.kind != "f")
            for path, leaf in leaves
        ]
        self.snaps: list[tuple[int, Array, Array]] = []
        """A column, marks on it, and the value for what is nearest to each mark."""
        flags = [np.ones(count, bool) for count in self.choices]
        for path, own in known.items():
            for k, values in enumerate(map(np.array, own), columns[path].start):
                if path in self.listed:
                    self.snaps.append((k, np.arange(len(values), dtype=float), values))
                elif len(values) and obeys_masks and not self.continuous:
                    flags[k] = np.isin(self.table[_LOW, k] + np.arange(self.choices[k]), values)
                elif len(values):
                    self.snaps.append((k, values, values))
        self.supported = None if all(map(np.all, flags)) else np.concatenate(flags)
        """The mask of the levels, if it forbids anything."""
        whole = self.parts[0]
        is_plain = not (whole.path or whole.rounds or self.snaps) and space.dtype in _PLAIN_TYPES
        self._plain = (whole.space.shape, whole.space.dtype) if is_plain else None

    def _box_table(self, path: Path, box: spaces.Box) -> Array:
        low, high = box.low.astype(float).ravel(), box.high.astype(float).ravel()
        bounded = (box.bounded_below & box.bounded_above).ravel()
        bounded &= (low > -NO_BOUND) & (high < NO_BOUND)
        if not bounded.all():
            self.unbounded.append((path, box))
        bottom, top = np.where(bounded, low, -1), np.where(bounded, high, 1)
        return np.stack([(top + bottom) / 2, (top - bottom) / 2, low, high])

    def require_bounds(self, who: str) -> None:
        for path, box in self.unbounded:
            raise SpaceError(
                f"{who} needs finite bounds on every action, but {path_name('the action', path)} "
                f"is {brief(box)}. Give the env's action space a finite low and high, or set "
                "env.action_bounds: [low, high]."
            )

    def require_continuous(self, who: str) -> None:
        if self.choices:
            raise SpaceError(
                f"{who} needs continuous actions, but the action space is {brief(self.space)}. "
                "Use ppo, or dqn where all actions are discrete."
            )
        self.require_bounds(who)

    def require_discrete(self, who: str) -> None:
        if self.continuous:
            raise SpaceError(
                f"{who} needs discrete actions, but the action space is {brief(self.space)}. "
                "Use ppo, or sac, td7, td3 or ddpg where all actions are continuous."
            )

    def usable(self, mask: Array, before: Array | bool = True) -> Array:
        """As float32. An action with no choice left, at an episode's end, has those `before` it."""
        starts = list(itertools.accumulate(self.choices[:-1], initial=0))
        is_empty = np.add.reduceat(mask, starts, -1) == 0
        usable: Array = mask | (np.repeat(is_empty, self.choices, -1) & before)
        return usable.astype(np.float32)

    def random(self, rng: np.random.Generator, rows: int, mask: Array | None = None) -> Array:
        if mask is not None:
            draws = np.split(
                (1 + rng.random(mask.shape)) * mask, np.cumsum(self.choices[:-1], dtype=int), 1
            )
            return np.stack([draw.argmax(1) for draw in draws], 1).astype(np.float32)
        codes = rng.uniform(-1, 1, (rows, self.size)).astype(np.float32)
        if self.choices:
            codes[:, self.continuous :] = rng.integers(self.choices, size=(rows, len(self.choices)))
        return codes

    @property
    def volume(self) -> float:
        """That of a unit of the continuous codes, in the env's units."""
        halves = self.table[1, : self.continuous]
        return float(halves[halves > 0].prod())

    def random_chances(self, rows: int, mask: Array | None = None) -> Array:
        """Of each action that `random` draws."""
        counts: Array = np.full((rows, len(self.choices)), self.choices, float)
        if mask is not None:
            counts = np.add.reduceat(mask.astype(float), np.cumsum([0, *self.choices[:-1]]), 1)
        chances: Array = 1 / (counts.prod(1) * 2**self.continuous * self.volume)
        return chances

    def decode(self, codes: Array) -> Nested:
        """A batch of the env's actions, in the space's own dtypes and inside its bounds."""
        if codes.ndim != 2 or codes.shape[1] != self.size:
            raise ValueError(f"action codes must be (rows, {self.size}), not {codes.shape}")
        values = np.empty(codes.shape, self._plain[1] if self._plain else float)
        rescale(np.ascontiguousarray(codes, np.float32), self.table, values)
        if self._plain:
            shape = self._plain[0]
            return values if len(shape) == 1 else values.reshape(len(codes), *shape)
        for k, marks, levels in self.snaps:
            values[:, k] = levels[abs(values[:, [k]] - marks).argmin(1)]
        arrays = []
        for part in self.parts:
            array = values[:, part.columns] if part.path else values
            array = array.round() if part.rounds else array
            arrays.append(array.astype(part.space.dtype).reshape(len(codes), *part.space.shape))
        return assemble(self.space, iter(arrays)) if self.parts[0].path else arrays[0]

    def bind_decode(self, calls: Calls, codes: Array) -> Array:
        needs(self._plain)
        values = np.zeros(codes.shape, self.space.dtype)
        calls.add(rescale, codes, self.table, values)
        return values.reshape(len(codes), *self.parts[0].space.shape)

    def bind_encode(self, calls: Calls, action: Array, codes: Array) -> None:
        calls.add(_unscale, action.reshape(codes.shape), self.table, codes)

    def encode(self, action: Nested) -> Array:
        if self._plain and action.dtype is self._plain[1]:
            values = action.reshape(len(action), self.size)
        else:
            values = np.empty((len(pick(action, self.parts[0].path)), self.size))
            for part in self.parts:
                values[:, part.columns] = pick(action, part.path).reshape(len(values), -1)
            for k, marks, levels in self.snaps:
                if marks is not levels:  # a value that is not listed has the code -1
                    values[:, k] = (values[:, [k]] == levels) @ (marks + 1) - 1
        codes = np.empty(values.shape, np.float32)
        _unscale(values, self.table, codes)
        return codes
