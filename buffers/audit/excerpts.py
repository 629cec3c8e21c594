"""Parts of a buffer's file: one episode, and an even sample of the rows."""

from pathlib import Path

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError

from ..files.archive import Archive, StandIn, rows_at
from ..files.file_rows import FileRows, open_rows
from ..files.roles import Names
from ..files.rows import interpreting
from ..files.saver import PROBABILITY


def _episode_rows(rows: FileRows, number: int) -> Array:
    flags = (np.concatenate([*rows.column(name)]) for name in ("terminated", "truncated"))
    ends = np.flatnonzero(next(flags) | next(flags))
    if not 0 <= number < len(ends):
        raise FormatError(f"{rows.archive.path} has {len(ends):,} ended episodes, numbered from 0")
    earlier, last = ends[:number], ends[number]
    (own,) = rows_at(rows.column("stream"), np.array([last]))
    is_own = np.concatenate([streams == own for streams in rows.column("stream")])
    start = earlier[is_own[earlier]].max(initial=-1) + 1 if own >= 0 else last
    return np.flatnonzero(is_own[start : last + 1]) + int(start)


def episode(path: Path | StandIn, names: Names | None, number: int) -> dict[str, Array]:
    """Every field of one episode, and `row`. Episodes are numbered in the order that they ended."""
    with Archive(path) as archive, interpreting(archive):
        rows, _ = open_rows(archive, names)
        if not rows.count:
            raise FormatError(f"{path} holds no rows")
        wanted = _episode_rows(rows, number)
        return {"row": wanted} | {f.name: rows_at(rows.column(f.name), wanted) for f in rows.fields}


def sample(path: Path | StandIn, names: Names | None, most: int = 20_000) -> dict[str, Array]:
    """`row`, `reward`, the first action field and any `probability`, for evenly spaced rows."""
    with Archive(path) as archive, interpreting(archive):
        rows, _ = open_rows(archive, names)
        if not rows.count:
            raise FormatError(f"{path} holds no rows to draw")
        wanted = np.unique(np.linspace(0, rows.count - 1, most).astype(np.int64))
        action = next(field.name for field in rows.fields if field.name.startswith("action"))
        columns = {"reward": rows.column("reward"), "action": rows.column(action)}
        if PROBABILITY in archive.members:
            columns["probability"] = archive.chunks(PROBABILITY)
        return {"row": wanted} | {name: rows_at(chunks, wanted) for name, chunks in columns.items()}
