"""A table in any file form, as blocks of trimmed text cells."""

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from rlbuf.core import privacy
from rlbuf.core.errors import naming, reading
from rlbuf.core.findings import Severity

from .account import Findings
from .blocks import text_blocks
from .json_lines import is_json, json_blocks, keys_in
from .layout import SAMPLE_LINES, Layout, find_layout
from .model import TableFormat
from .parquet import parquet_blocks
from .records import records, trimmed


@dataclass
class Source:
    names: list[str]
    has_header: bool
    separator: str | None  # None for Parquet and JSON Lines
    blocks: Iterator[pl.DataFrame]  # columns "line", "0", "1", ...; an empty cell is ""
    share_read: Callable[[], float]


def _cells(split: pl.DataFrame, layout: Layout, findings: Findings) -> pl.DataFrame:
    width, cells = len(layout.names), pl.col("cells")
    keys = [str(i) for i in range(width)]
    split = split.filter(pl.col("line") >= layout.first_line)
    if "spans" in split.columns:  # two stray quotes can swallow the rows between them
        lines, what = split.filter(pl.col("spans") > 1)["line"], "with line breaks inside quotes"
        cure = "If those lines are rows of their own, remove the quotes."
        findings.tally("multi_line", what, lines, is_dropped=False, cure=cure)
    surplus = pl.lit("")
    if (split["cells"].list.len() > width).any():
        surplus = trimmed(cells.list.slice(width).list.join(""))
    block = split.select(
        "line",
        *(trimmed(cells.list.get(int(k), null_on_oob=True)).fill_null("").alias(k) for k in keys),
        is_long=surplus != "",
    )

    def without(
        rows: pl.Expr, code: str, what: str, severity: Severity, cure: str = ""
    ) -> pl.DataFrame:
        lines = block.select(pl.col("line").filter(rows))["line"]
        findings.tally(code, what, lines, severity=severity, cure=cure)
        return block.filter(~rows) if len(lines) else block

    cure = f"Put cells that contain {layout.separator!r} in double quotes."
    block = without(pl.col("is_long"), "ragged", f"with more than {width} cells", "warning", cure)
    block = without(pl.all_horizontal(pl.col(keys) == ""), "blank", "with nothing in", "info")
    if layout.has_header:
        same = pl.all_horizontal(pl.col(k) == n for k, n in zip(keys, layout.names, strict=True))
        block = without(same, "repeated_header", "repeating the header", "info")
    return block.drop("is_long")


def _text(file: io.BufferedReader, format: TableFormat, findings: Findings) -> Source:
    texts, start = text_blocks(file, findings, format.is_literal()), ""
    for text in texts:
        start += text
        if start.count("\n") > SAMPLE_LINES:
            break
    size = os.fstat(file.fileno()).st_size

    def share_read() -> float:
        return file.tell() / size if size and file.seekable() else 0.0

    if is_json(start):
        _note_unused(format, findings, "JSON Lines")
        keys, texts = {}, chain([start], texts)
        if file.seekable() and not (format.spreads_vectors or format.is_literal()):
            keys = keys_in(texts)
            file.seek(0)
            texts = text_blocks(file, findings, False)
        names, blocks = json_blocks(texts, findings, format.spreads_vectors, keys)
        return Source(names, True, None, blocks, share_read)
    layout = find_layout(start, format, findings)
    split = records(chain([start], texts), layout.separator)
    blocks = (_cells(block, layout, findings) for block in split)
    return Source(layout.names, layout.has_header, layout.separator, blocks, share_read)


def _note_unused(format: TableFormat, findings: Findings, form: str) -> None:
    for key in ("separator", "header"):
        if getattr(format, key) is not None:
            findings.note("unused_setting", f"{format.section}.{key} has no effect on {form}.")


@contextlib.contextmanager
def opened(path: Path, format: TableFormat, findings: Findings) -> Iterator[Source]:
    """Every FormatError raised inside gains the file's name."""
    privacy.inherit(path)
    with reading(path), naming(path), open(path, "rb") as file:
        if file.peek(4).startswith(b"PAR1"):
            findings.unit = "row"
            _note_unused(format, findings, "Parquet")
            names, blocks, share_read = parquet_blocks(Path(path), format.spreads_vectors)
            yield Source(names, True, None, blocks, share_read)
        else:
            yield _text(file, format, findings)
