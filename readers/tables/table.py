"""A whole table in memory, as text."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from rlbuf.core.errors import FormatError
from rlbuf.core.findings import warn_of
from rlbuf.core.progress import report

from .account import Findings
from .model import TableFormat, parts_of
from .source import opened

FILE = "episode_file"
"""The column that a folder's rows gain, which numbers their files."""


@dataclass
class Table:
    cells: pl.DataFrame
    """Trimmed, and "" where empty. Unnamed columns are named by position, from 1."""
    lines: pl.Series
    separator: str | None
    header: list[str]
    """The names as the file has them, which may be empty or repeat."""
    findings: Findings


def read_cells(path: Path, format: TableFormat) -> Table:
    """A row that cannot be read is an error, and warnings become notes."""
    if parts := [read_cells(part, format) for part in parts_of(path)]:
        named = (t.cells.with_columns(pl.lit(str(n)).alias(FILE)) for n, t in enumerate(parts))
        cells = pl.concat(named, how="diagonal").fill_null("")
        lines = pl.int_range(1, len(cells) + 1, eager=True)
        return Table(cells, lines, None, cells.columns, parts[0].findings)
    findings = Findings()
    with opened(path, format, findings) as source:
        blocks = []
        for block in source.blocks:
            blocks.append(block)
            report(f"reading {path.name}", source.share_read())
        if not sum(map(len, blocks)) and source.separator is None:
            raise FormatError("it has no rows.")
        findings.refuse_if_any("ragged", "not_json")
    warn_of(findings.as_list(), path)
    names: dict[str, None] = {}
    for position, name in enumerate(source.names, 1):
        name = name or str(position)
        while name in names or (not source.names[position - 1] and name in source.names):
            name += f"_{position}"
        names[name] = None
    cells = pl.concat(blocks, how="diagonal").fill_null("")
    lines = cells.drop_in_place("line")
    cells.columns = list(names)
    return Table(cells, lines, source.separator, source.names, findings)


def header_of(path: Path, format: TableFormat) -> list[str]:
    """Empty if it has none, or cannot be read. A look into a pipe would use it up."""
    with contextlib.suppress(FormatError, OSError):
        if (path := [*parts_of(path), path][0]).is_file():
            with opened(path, format, Findings()) as source:
                if not source.names:  # JSON Lines show theirs as they are read
                    next(source.blocks, None)
                return source.names * source.has_header
    return []
