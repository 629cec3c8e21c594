"""Where each field sits in a packed row, and in the block of memory behind a batch."""

import struct
from collections.abc import Callable, Iterable

import numpy as np

from rlbuf.core.data import Array, Batch, Field, Nested, Schema, leaves, map_leaves

from . import kernels
from .memory import CACHE_LINE

POOL_ABOVE_BYTES = 1024
"""Observations larger than this are stored once. Smaller ones are quicker to read from the row."""

HEADER = struct.Struct("=qf??")
HEADER_FIELDS = (
    Field("stream", (), np.dtype(np.int64)),
    Field("reward", (), np.dtype(np.float32)),
    Field("terminated", (), np.dtype(bool)),
    Field("truncated", (), np.dtype(bool)),
)
_HEADER_OFFSETS = {"stream": 0, "reward": 8, "terminated": 12, "truncated": 13}


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def flat(fields: Nested) -> list[Field]:
    return [field for _, field in leaves(fields)]


def _pack(fields: Iterable[Field], start: int) -> tuple[dict[str, int], int]:
    offsets = {}
    for field in sorted(fields, key=lambda field: -field.dtype.alignment):
        offsets[field.name] = start = _round_up(start, field.dtype.alignment)
        start += field.nbytes
    return offsets, start


class RowLayout:
    """A row's small fields lie side by side, so that reading one costs few cache misses.

    `frames` is the height of a frame stack, or None. `offsets` are those of a staged row, which
    ends with its obs and its next_obs. If those are pooled, a stored row stops short of them.
    `joint` is (place in a row, place in the row before, bytes) of what is equal if they are linked.
    """

    def __init__(self, schema: Schema, frames: int | None) -> None:
        self.schema = schema
        self.frames = frames
        self.obs, self.next_obs = flat(schema.obs), flat(schema.next_obs)
        self.small = flat((schema.action, schema.extras))
        self.fields = [*self.obs, *self.small, *self.next_obs]
        self.entry_offsets, size = _pack(self.obs, 0)
        self.pooled = frames is not None or size > POOL_ABOVE_BYTES
        unit = 8 if self.pooled else max((f.dtype.alignment for f in self.obs), default=1)
        size = _round_up(size, unit)
        self.entry_bytes = size if self.pooled else 0
        self.references = (frames or 1) + 1 if self.pooled else 0

        start = 4 * (kernels.REFERENCES + self.references)
        offsets, end = _pack(self.small, start)
        self.row_bytes = _round_up(end if self.pooled else _round_up(end, unit) + 2 * size, 8)
        whole_lines = _round_up(self.row_bytes, CACHE_LINE)
        if whole_lines <= 1.125 * self.row_bytes:
            self.row_bytes = whole_lines
        self.stage_bytes = self.row_bytes + 2 * self.entry_bytes
        obs, next_obs = self.stage_bytes - 2 * size, self.stage_bytes - size
        for name, offset in self.entry_offsets.items():
            offsets[name], offsets[f"next_{name}"] = obs + offset, next_obs + offset
        self.offsets = _HEADER_OFFSETS | offsets
        self.joint = (start - 8, start - 4, 4) if self.pooled else (obs, next_obs, size)


def field_view(table: Array, field: Field, offset: int) -> Array:
    """One field of every row of a (rows, bytes) table, without copying."""
    if not field.nbytes:
        return np.zeros((len(table), *field.shape), field.dtype)
    return table[:, offset : offset + field.nbytes].view(field.dtype).reshape(-1, *field.shape)


class BatchLayout:
    """How `gather` fills one block for `count` rows, and how the block is cut into a `Batch`."""

    def __init__(self, row: RowLayout, count: int) -> None:
        self.count = count
        self.nbytes = 22 * count
        lines: list[tuple[int, ...]] = []

        def place(field: Field) -> Callable[[Array], Array]:
            from_last = field.name.startswith("next_obs")
            source, frames, shape = row.offsets[field.name], 0, field.shape
            if row.pooled and field.name.startswith(("obs", "next_obs")):
                source = row.entry_offsets[field.name.removeprefix("next_")]
                frames = row.frames or 1
                shape = shape if row.frames is None else (frames, *shape)
            target = _round_up(self.nbytes, 16)
            self.nbytes = target + count * field.nbytes * (frames or 1)
            reference = kernels.REFERENCES + from_last
            lines.append((from_last, source, field.nbytes, target, reference, frames))
            shape, dtype = (count, *shape), field.dtype
            return lambda block: np.ndarray(shape, dtype, block, target)

        schema = row.schema
        self._obs, self._action, self._next_obs, self._extras = map_leaves(
            place, (schema.obs, schema.action, schema.next_obs, schema.extras)
        )
        self.plan = np.array(lines, np.int64).reshape(-1, 6)

    def cut(self, block: Array) -> Batch:
        count = self.count
        floats = np.ndarray((3, count), _FLOAT32, block, 8 * count)
        flags = np.ndarray((2, count), _BOOL, block, 20 * count)
        return Batch(
            _cut(self._obs, block),
            _cut(self._action, block),
            floats[0],
            floats[1],
            _cut(self._next_obs, block),
            flags[0],
            flags[1],
            floats[2],
            np.ndarray(count, _INT64, block),
            _cut(self._extras, block) if self._extras else {},
        )


_FLOAT32, _BOOL, _INT64 = np.dtype(np.float32), np.dtype(bool), np.dtype(np.int64)


def _cut(cuts: Nested, block: Array) -> Nested:
    """`cuts` are nested functions, each of which cuts one array out of a block."""
    if type(cuts) is dict:
        return {key: _cut(part, block) for key, part in cuts.items()}
    return tuple([_cut(part, block) for part in cuts]) if type(cuts) is tuple else cuts(block)
