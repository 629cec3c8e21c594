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

_STEP = 1 << 18


def _episode_rows(rows: FileRows, number: int) -> Array:
    names, ends, start = ("stream", "terminated", "truncated"), 0, 0
    for stream, terminated, truncated in zip(*(rows.column(n, _STEP) for n in names), strict=True):
        here = np.flatnonzero(terminated | truncated)
        if 0 <= number - ends < len(here):
            last, own = start + here[number - ends], stream[here[number - ends]]
            break
        ends, start = ends + len(here), start + len(stream)
    else:
        raise FormatError(f"{rows.archive.path} has {ends:,} ended episodes, numbered from 0")
    found, start = np.zeros(0, np.int64), 0
    for stream, terminated, truncated in zip(*(rows.column(n, _STEP) for n in names), strict=True):
        mine = np.flatnonzero((stream == own) & (start + np.arange(len(stream)) < last))
        earlier_ends = np.flatnonzero((terminated | truncated)[mine])
        if len(earlier_ends):
            found, mine = found[:0], mine[earlier_ends[-1] + 1 :]
        found, start = np.append(found, start + mine), start + len(stream)
    return np.append(found if own >= 0 else found[:0], last)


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
