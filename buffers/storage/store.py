"""The ring of rows: first in, first out, with each row linked to its neighbours in its episode."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rlbuf.core.data import Array, Batch, Field, Schema
from rlbuf.core.data.nest import last_key

from . import kernels
from .layout import HEADER, HEADER_FIELDS, BatchLayout, RowLayout, field_view
from .memory import Block, check_room
from .pool import Pool

MAX_CAPACITY = 2**30  # links and pool references are int32
SAMPLER_BYTES = 28  # a row's link back, and the most that one of our samplers keeps for it
_STAGE_ROWS, _STAGE_BYTES = 4096, 1 << 21
_NO_POOL = np.zeros((1, 1), np.uint8)


class Store:
    """Live rows fill slots 0 to `size` - 1. Values have been checked before they get here."""

    def __init__(
        self, schema: Schema, capacity: int, frames: int | None, directory: Path | None
    ) -> None:
        self.layout = layout = RowLayout(schema, frames)
        self.capacity = capacity
        stored_bytes = layout.row_bytes + layout.entry_bytes
        check_room(capacity, stored_bytes + (0 if directory else SAMPLER_BYTES), directory)
        if capacity > MAX_CAPACITY:
            raise ValueError(f"capacity can be at most {MAX_CAPACITY:,} rows")
        self.next_id = self.size = self.cursor = 0
        self.cuts: list[int] = []  # ids of the rows that were truncated after they were added

        self._block = Block(capacity, layout.row_bytes, directory)
        self.rows = self._block.array.view(np.int32)
        self.back = np.zeros(capacity, np.int32)
        self._columns = {
            field.name: field_view(self._block.array, field, layout.offsets[field.name])
            for field in (*HEADER_FIELDS, *(layout.small if layout.pooled else layout.fields))
        }
        self.added_columns: dict[str, Array] = {}

        self.chunk_rows = max(1, min(capacity, _STAGE_ROWS, _STAGE_BYTES // layout.stage_bytes))
        stage = np.zeros((self.chunk_rows, layout.stage_bytes), np.uint8)
        self._stage = stage.view(np.int32)
        self._stage_bytes = stage.reshape(-1).data
        self._staged = [
            field_view(stage, field, layout.offsets[field.name])
            for field in (*HEADER_FIELDS, *layout.fields)
        ]
        self._staged_first = [view[0, ...] for view in self._staged[len(HEADER_FIELDS) :]]
        self._slots = np.zeros(self.chunk_rows, np.int64)
        self._first_slot = self._slots[:1]

        self.pool = None
        if layout.pooled:
            entries = capacity + 2 * self.chunk_rows
            self.pool = Pool(entries, layout.entry_bytes, frames or 1, directory)
        self._tails = np.full((16, 2), -1, np.int64)
        self._known_streams = 0
        self._batch_layout = functools.lru_cache(64)(functools.partial(BatchLayout, layout))

    def __len__(self) -> int:
        return self.size

    @property
    def first_id(self) -> int:
        return self.next_id - self.size

    @property
    def nbytes(self) -> int:
        """What the live rows occupy."""
        pooled = self.pool.used * self.layout.entry_bytes if self.pool else 0
        added = sum(column[: self.size].nbytes for column in self.added_columns.values())
        return self.size * (self.layout.row_bytes + self.back.itemsize) + pooled + added

    def slots_of(self, ids: Array) -> Array:
        slots: Array = (ids + (self.cursor - self.next_id)) % self.capacity
        return slots

    def slots_in_order(self) -> Array:
        return self.slots_of(np.arange(self.first_id, self.next_id))

    def span(self) -> Array | slice:
        """`slots_in_order`, as a slice where they are one, which is quicker to index by."""
        is_whole = self.cursor == self.size % self.capacity
        return slice(self.size) if is_whole else self.slots_in_order()

    # Writing

    def add(self, header: Sequence[object], values: Sequence[Array]) -> Array:
        """Add one row, given as its header and `layout.fields`. Returns its slot, in an array."""
        HEADER.pack_into(self._stage_bytes, 0, *header)
        for view, value in zip(self._staged_first, values):  # noqa: B905 (a keyword slows it)
            view[...] = value
        self._commit(1)
        return self._first_slot

    def extend(self, count: int, values: Sequence[Array]) -> Iterator[Array]:
        """Add rows, as the header's columns and `layout.fields`. Yields each chunk's slots."""
        for start in range(0, count, self.chunk_rows):
            rows = min(self.chunk_rows, count - start)
            for view, value in zip(self._staged, values, strict=True):
                is_whole = rows == count or not value.ndim
                view[:rows] = value if is_whole else value[start : start + rows]
            self._commit(rows)
            yield self._slots[:rows]

    def _commit(self, count: int) -> None:
        if 2 * (self._known_streams + count) > len(self._tails):
            self._rehash(count)
        self._known_streams += kernels.append(
            self.rows, self.back, self._stage, self.layout.joint, count,
            self.cursor, self.next_id, self.size, self._tails, self._slots,
            self.pool.reserve(2 * count) if self.pool else None,
        )  # fmt: skip
        self.cursor = (self.cursor + count) % self.capacity
        self.next_id += count
        if self.size < self.capacity:
            self.size = min(self.size + count, self.capacity)
        if self.added_columns:
            for column in self.added_columns.values():
                column[self._slots[:count]] = 0

    def _rehash(self, room: int) -> None:
        """Keep only the streams whose open episode is still here, with space for more."""
        entries = self._tails[self._tails[:, 1] >= self.first_id]
        self._tails = np.full((1 << (4 * (len(entries) + room)).bit_length(), 2), -1, np.int64)
        self._known_streams = len(entries)
        if len(entries):
            kernels.refill(self._tails, entries)

    def write_column(self, name: str, slots: Array | slice, values: Array) -> None:
        """One that the rows did not come with. At first it is zeros."""
        if name not in self.added_columns:
            self.added_columns[name] = np.zeros((self.capacity, *values.shape[1:]), values.dtype)
        self.added_columns[name][slots] = values

    def cut(self, stream: int) -> None:
        entry = self._tails[kernels.entry_of(self._tails, stream)]
        tail, entry[1] = int(entry[1]), -1
        if tail >= self.first_id:
            self._columns["truncated"][self.slots_of(np.array(tail))] = True
            if len(self.cuts) > 2 * self.capacity:
                self.cuts = [row for row in self.cuts if row >= self.first_id]
            self.cuts.append(tail)

    def clear(self) -> None:
        if self.pool:
            self.pool.clear()
        self.size = self.cursor = 0
        self.cuts = []

    def set_history(self, slot: int, frames: Sequence[Array], picks: Array) -> None:
        """Give a row whose predecessors are gone its earlier frames, in place of its own obs.

        `frames` has an array for each obs field. `picks` index them, and -1 is the row's own obs.
        """
        assert self.pool is not None
        entries = self.pool.take(int(picks.max()) + 1)
        for field, values in zip(self.layout.obs, frames, strict=True):
            self.pool_view(field)[entries] = values
        references = self.references[slot]
        self.pool.holders[references[-2]] -= len(picks)
        references[:-2] = np.append(entries, references[-2])[picks]
        np.add.at(self.pool.holders, references[:-2], 1)

    # Reading

    @property
    def references(self) -> Array:
        return self.rows[:, kernels.REFERENCES : kernels.REFERENCES + self.layout.references]

    def pool_view(self, field: Field) -> Array:
        """An obs field of every pool entry. Adding a row may invalidate it."""
        assert self.pool is not None
        return field_view(self.pool.block.array, field, self.layout.entry_offsets[field.name])

    def read(self, name: str, slots: Array | slice) -> Array:
        """A copy of one field, such as `reward` or `obs/goal`, as it was added."""
        if (column := self._columns.get(name, self.added_columns.get(name))) is not None:
            return column[slots].copy() if type(slots) is slice else column[slots]
        for field in self.layout.obs:
            if field.name == name.removeprefix("next_"):
                entries: Array = self.references[slots, -1 if name.startswith("next_") else -2]
                return self.pool_view(field)[entries]
        raise KeyError(name)

    def has(self, name: str) -> bool:
        return name in self.layout.offsets or name in self.added_columns

    def gather(self, slots: Array, n_step: int, gamma: float) -> Batch:
        layout = self._batch_layout(len(slots))
        block = np.empty(layout.nbytes, np.uint8)
        pool = self.pool.block.array if self.pool else _NO_POOL
        if not kernels.gather(
            self.rows, pool, slots, layout.plan, block,
            self.cursor, self.next_id, self.size, n_step, gamma,
        ):  # fmt: skip
            raise self._dead_slot()
        batch = layout.cut(block)
        for name, column in self.added_columns.items():
            batch.extras[last_key(name)] = column.take(slots, 0)
        return batch

    def resolve(self, ids: Array, errors: Array) -> tuple[Array, Array, int]:
        """Distinct live slots, the largest absolute error of each, and a count of stale ids."""
        # Copies, which the kernel works on in place. They have one type, so it compiles once.
        slots, magnitudes = ids.copy(), np.empty(len(ids))
        magnitudes[:] = errors
        live, stale = kernels.resolve_feedback(
            slots, magnitudes, self.capacity, self.cursor, self.next_id, self.size
        )
        if live == kernels.BAD_ID:
            raise ValueError(f"ids holds {ids[stale]}, which this buffer has not given to a row")
        if live == kernels.BAD_ERROR:
            raise ValueError(f"errors must be finite, but id {ids[stale]} has {magnitudes[stale]}")
        return slots[:live], magnitudes[:live], stale

    def successors(self, slots: Array, length: int) -> Array:
        """(rows, length): each slot, then those after it in its episode, then -1."""
        return self._walk(slots, length, forward=True)

    def predecessors(self, slots: Array, length: int) -> Array:
        """(rows, length): each slot, then those before it in its episode, then -1."""
        return self._walk(slots, length, forward=False)

    def _walk(self, slots: Array, length: int, forward: bool) -> Array:
        if length < 1:
            raise ValueError(f"length must be at least 1, not {length}")
        slots = self._live(slots)
        return kernels.walk(self.rows, self.back, slots, length, forward, self.cursor, self.size)

    def pick_later(self, slots: Array, shares: Array) -> Array:
        """For each slot, the row that share (0 to 1) of the way to its episode's newest row."""
        return kernels.pick_later(self.rows, self._live(slots), shares)

    def _live(self, slots: Array) -> Array:
        slots = np.ascontiguousarray(slots, np.int64)
        if len(slots) and slots.view(np.uint64).max() >= self.size:  # negatives become huge
            raise self._dead_slot()
        return slots

    def _dead_slot(self) -> ValueError:
        return ValueError(f"the sampler chose a slot outside the {self.size} that hold rows")
