"""Rebuilding a buffer from its files. Rows are added again, which restores their links."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from rlbuf.core.data import Array, State
from rlbuf.core.errors import FormatError

from .. import checks
from ..base import BaseBuffer
from ..samplers import Sampler
from ..storage import kernels
from ..storage.layout import HEADER_FIELDS
from ..storage.store import Store
from . import migrations
from .archive import CHUNK_BYTES, Archive, withheld_by
from .file_rows import FileRows
from .rows import SavedRows, interpreting
from .saver import FORMAT_VERSION, STATE

B = TypeVar("B", bound=BaseBuffer)
_SETTINGS = ("capacity", "sampler", "n_step", "gamma", "view", "storage", "dtypes")
_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def load(kind: type[B], path: Path, given: State) -> B:
    """`given` are the arguments of the buffer that replace the saved ones."""
    kind(1, **given)  # so that a bad one is not blamed on the file
    with Archive(path) as archive:
        rows = SavedRows(archive)
        with interpreting(archive):
            state = archive.state(STATE)
            if rows.format < FORMAT_VERSION:
                migrations.upgrade_state(state)
            if "sampler" not in given and state["sampler"]["kind"] not in Sampler.kinds():
                raise FormatError(
                    f"{path} was saved with the sampler {state['sampler']['kind']!r}. "
                    "Import the code that defines it first, or pass `sampler` to load."
                )
            buffer = kind(**{name: state[name] for name in _SETTINGS} | given)
        if rows.schema is not None:
            buffer.reserve(rows.schema)
        with interpreting(archive):
            if rows.schema is not None:
                _restore_ring(buffer._store, state["ring"], rows.first_id)
                _replay(buffer._store, rows, state["cuts"])
            restore_state(buffer, state)
    buffer.withheld = withheld_by(path)
    return buffer


def restore(buffer: BaseBuffer, state: State, segments: Sequence[Path]) -> None:
    """Bring a new buffer, whose schema is reserved, to a checkpoint's state and segments.

    Rows that the buffer had already dropped are passed over: the state no longer says which of
    them were cut, so they could be mistaken for the past of a live row.
    """
    store, ring = buffer._store, state["ring"]
    assert buffer.schema is not None and not store.next_id
    _restore_ring(store, ring, ring["next_id"] - ring["size"])
    for path in segments:
        with Archive(path) as archive, interpreting(archive):
            rows = SavedRows(archive, is_segment=True)
            if rows.first_id > store.next_id or rows.schema != buffer.schema:
                raise FormatError(f"the rows in {path} do not continue this buffer")
            _replay(store, rows, state["cuts"])
    if store.next_id != ring["next_id"]:
        raise FormatError(f"the checkpoint's segments end before row {ring['next_id']}")
    restore_state(buffer, state)


def add_rows(buffer: BaseBuffer, rows: FileRows) -> None:
    """Fill a new buffer with a file's rows alone: ids start from 0, and priorities afresh."""
    assert rows.schema is not None
    buffer.reserve(rows.schema)
    store, rows.first_id = buffer._store, 0
    with interpreting(rows.archive):
        _replay(store, rows, np.zeros(0, np.int64))
    slots = store.slots_in_order()
    if buffer._link_user() and store.read("stream", slots).min() == kernels.NO_STREAM:
        raise ValueError(f"{buffer._link_user()} follows episodes, and these rows have no streams")
    buffer.sampler.add(slots)


def _restore_ring(store: Store, ring: State, first_id: int) -> None:
    """Position the ring so that adding the rows from `first_id` on leaves each in its old slot."""
    next_id = checks.whole_number("the next id", ring["next_id"], first_id)
    cursor = checks.whole_number("the cursor", ring["cursor"], 0)
    if next_id >= 1 << 62:
        raise ValueError(f"the next id is {next_id}")
    store.next_id, store.cursor = first_id, (cursor - (next_id - first_id)) % store.capacity


def restore_state(buffer: BaseBuffer, state: State) -> None:
    """Everything but the rows, which must be in place."""
    if buffer.schema is not None:
        store = buffer._store
        ring = {"next_id": store.next_id, "size": store.size, "cursor": store.cursor}
        if ring != state["ring"] or store.size not in (store.cursor, store.capacity):
            raise ValueError("its rows are not those that its state describes")
        store.cuts = state["cuts"].tolist()
        for name, values in state["columns"].items():
            store.write_column(name, slice(store.size), values)
        if store.size and buffer.sampler.describe()["kind"] == state["sampler"]["kind"]:
            buffer.sampler.restore(state["priorities"])
        elif store.size:
            buffer.sampler.add(store.slots_in_order())
    buffer.notes = dict(state["notes"])
    buffer.dropped_updates = int(state["dropped_updates"])
    buffer._resetting = {int(env) for env in state["resetting"]}
    if (name := state["generator"]["bit_generator"]) != type(buffer._rng.bit_generator).__name__:
        checks.check_choice("the generator", name, _GENERATORS)
        buffer._rng = vars(buffer.sampler)["rng"] = np.random.Generator(getattr(np.random, name)())
    buffer._rng.bit_generator.state = state["generator"]


def _replay(store: Store, rows: FileRows, cuts: Array) -> None:
    """Add the file's rows from the store's next id on."""
    layout, skipped = store.layout, store.next_id - rows.first_id
    names = [field.name for field in (*HEADER_FIELDS, *layout.fields)]
    heirs = _rows_with_lost_history(store, rows, skipped)
    start = 0
    for chunk in rows.chunks(max(1, CHUNK_BYTES // layout.stage_bytes)):
        count = len(chunk["reward"])
        checks.rewards(chunk["reward"], count)
        if chunk["stream"].min() < kernels.NO_STREAM:
            raise ValueError("a stream is negative")
        for name in ("terminated", "truncated"):
            chunk[name] = chunk[name].view(np.uint8) != 0
        chunk["truncated"] |= np.isin(np.arange(count) + rows.first_id + start, cuts)
        # A row must have its earlier frames before its successor copies them.
        stops = heirs[(heirs >= start) & (heirs < start + count)] - start + 1
        edges = np.clip([0, *stops, count], skipped - start, None)
        for first, stop in itertools.pairwise(np.unique(edges).tolist()):
            values = [chunk[name][first:stop] for name in names]
            *_, slots = store.extend(stop - first, values)
            if stop in stops and not store.back[slots[-1]]:
                _restore_history(store, rows, start + stop - 1, int(slots[-1]))
        start += count


def _rows_with_lost_history(store: Store, rows: FileRows, skipped: int) -> Array:
    """Rows in the middle of an episode whose predecessor is skipped, or not in the file."""
    references = rows.references
    # Under another view than it was saved with, a buffer starts its own stacks.
    if references is None or not 2 < references.shape[1] == store.layout.references:
        return np.zeros(0, np.int64)
    return np.flatnonzero((references[:, -3] < skipped) | (references[:, -3] >= rows.count))


def _restore_history(store: Store, rows: FileRows, row: int, slot: int) -> None:
    assert isinstance(rows, SavedRows) and rows.references is not None
    earlier, own = rows.references[row, :-2], rows.references[row, -2]
    numbers = np.unique(earlier[earlier != own])
    frames = [rows.observations(field, numbers) for field in store.layout.obs]
    store.set_history(slot, frames, np.where(earlier == own, -1, numbers.searchsorted(earlier)))
