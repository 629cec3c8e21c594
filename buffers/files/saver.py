"""Writing a buffer: its rows, which never change, and its state, which does.

A whole buffer is one file with both. A checkpoint keeps the state and a list of segments, each
holding the rows that were new at the time.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rlbuf.core.data import Array, State

from ..base import BaseBuffer
from ..storage.layout import HEADER_FIELDS
from .archive import CHUNK_BYTES, Writer, writing

FORMAT_VERSION = 2
ROWS, STATE = "rlbuf/rows", "rlbuf/state"
REFERENCES, SIDE, PROBABILITY = "rlbuf/references", "rlbuf/side", "rlbuf/probability"


def save(buffer: BaseBuffer, path: Path) -> None:
    with writing(path, buffer.withheld) as writer:
        _write_rows(writer, buffer, buffer.ids)
        for name, column in buffer._store.added_columns.items():
            writer.array(name, column[buffer._store.slots_in_order()])
        if buffer.sampler.kind != "uniform":
            writer.array(PROBABILITY, buffer.probabilities())
        writer.state(STATE, state_of(buffer))


def save_segment(buffer: BaseBuffer, ids: range, path: Path) -> None:
    """Of rows that the buffer holds."""
    with writing(path) as writer:
        _write_rows(writer, buffer, ids)


def state_of(buffer: BaseBuffer) -> State:
    """Everything but the rows."""
    state: State = {
        "capacity": buffer.capacity,
        "n_step": buffer.n_step,
        "gamma": buffer.gamma,
        "storage": buffer.storage,
        "sampler": buffer.sampler.describe(),
        "view": buffer.view.describe() if buffer.view.kind else None,
        "dtypes": {name: np.dtype(dtype).name for name, dtype in (buffer._dtypes or {}).items()},
        "notes": buffer.notes,
        "generator": buffer._rng.bit_generator.state,
        "dropped_updates": buffer.dropped_updates,
        "resetting": sorted(buffer._resetting),
        "nbytes": buffer.nbytes,
        "ring": None,
    }
    if buffer.schema is not None:
        store = buffer._store
        state["ring"] = {"next_id": store.next_id, "size": store.size, "cursor": store.cursor}
        state["cuts"] = np.array([row for row in store.cuts if row >= store.first_id], np.int64)
        state["columns"] = {name: c[: store.size] for name, c in store.added_columns.items()}
        state["priorities"] = buffer.sampler.state() if store.size else None
    return state


def _stream(writer: Writer, name: str, indices: Array, read: Callable[[Array], Array]) -> None:
    empty = read(indices[:0])
    step = max(1, CHUNK_BYTES // max(1, read(indices[:1]).nbytes))
    chunks = (read(indices[start : start + step]) for start in range(0, len(indices), step))
    writer.stream(name, (len(indices), *empty.shape[1:]), empty.dtype, chunks)


def _write_rows(writer: Writer, buffer: BaseBuffer, ids: range) -> None:
    schema = buffer.schema.to_json() if buffer.schema else None
    header = {"format": FORMAT_VERSION, "first_id": ids.start, "rows": len(ids), "schema": schema}
    writer.state(ROWS, header)
    if schema is None:
        return
    store, layout = buffer._store, buffer._store.layout
    slots = store.slots_of(np.arange(ids.start, ids.stop))
    fields = [*layout.obs, *layout.small] if layout.pooled else layout.fields
    for field in (*fields, *HEADER_FIELDS):
        _stream(writer, field.name, slots, functools.partial(store.read, field.name))
    if store.pool is None:
        return

    # Number the pool's entries: the rows' own obs first, then the rest in order of first use.
    references = store.references[slots]
    numbers = np.full(len(store.pool.holders), -1, np.int64)
    numbers[references[:, -2]] = np.arange(len(slots))
    others, first_use = np.unique(references[numbers[references] < 0], return_index=True)
    side = others[np.argsort(first_use)]
    numbers[side] = len(slots) + np.arange(len(side))
    writer.array(REFERENCES, numbers[references])
    for field in layout.obs:
        _stream(writer, f"{SIDE}/{field.name}", side, store.pool_view(field).__getitem__)
