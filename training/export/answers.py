"""A user's table with columns added: in the form that it came in, or that which a name asks for."""

from pathlib import Path

import polars as pl

from rlbuf.readers.steps.cells import Cells
from rlbuf.readers.tables.model import TableFormat
from rlbuf.readers.tables.table import header_of

from ..saved import outputs
from .csv_files import write_csv
from .folders import staged

TYPED = (".parquet", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *TYPED)


def write_typed(out: Path, table: pl.DataFrame) -> None:
    with staged(out) as partial:
        (table.write_parquet if out.suffix.lower() == ".parquet" else table.write_ndjson)(partial)


def _typed(cells: pl.Series, mark: str) -> pl.Series:
    """Numbers, if all of them are plain. An id such as 007 is none."""
    cells, number = cells.replace("", None), rf"^-?(0|[1-9]\d{{0,14}})([{mark}]\d+(e[-+]\d+)?)?$"
    if not cells.str.contains(number).all():
        return cells
    kind = pl.Float64 if cells.str.contains(mark, literal=True).any() else pl.Int64
    return cells.str.replace(",", ".").cast(kind)


def write_answer(
    out: Path, path: Path, cells: Cells, added: pl.DataFrame, optional: str, mark: str | None
) -> None:
    """`added` has a row for each of `cells`. An earlier answer may lack the `optional` one."""
    given, suffix = cells.given, out.suffix.lower()
    header = [*(given.header if suffix in SUFFIXES[:2] else cells.columns), *added.columns]

    def is_ours(other: Path) -> bool:
        return {*header_of(other, TableFormat(header=True))} ^ {*header} <= {optional}

    outputs.claim(out, "a table of this policy's actions", is_ours)
    mark = mark or cells.decimal_mark() or ("," if given.separator == ";" else ".")
    if suffix in SUFFIXES[:2]:
        numbers = pl.selectors.float().cast(pl.String).str.replace(".", mark, literal=True)
        added = added.with_columns(pl.col(pl.String).str.replace(r"\.(\d+%)$", mark + "$1"))
        rows = given.lines.replace_strict(cells.table.lines, range(len(cells)), default=None)
        table = given.cells.hstack(added.with_columns(numbers).select(pl.all().gather(rows)))
        separator = given.separator if given.separator in (";", "\t", "|") else ","
        return write_csv(out, header, table.iter_rows(), "\t" if suffix == ".tsv" else separator)
    if path.is_file() and given.findings.unit == "row":  # Parquet, whose types stay
        table = pl.read_parquet(path, glob=False)[cells.table.lines - 1]
    else:
        table = pl.DataFrame([_typed(column, mark) for column in cells.table.cells])
    write_typed(out, table.hstack(added)[cells.table.lines.arg_sort()])
