"""A table's columns as arrays: numbers, lists of numbers, and text as categories."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.core.roles import simplified

from ..tables.numbers import Numbers, is_missing
from ..tables.table import read_cells
from .columns import StepsFormat

MOST_CATEGORIES = 1000
_LIST = r"^(\[|[-+.\de]+(\|[-+.\de]+)+$)"  # Parquet's and JSON's flags and matrices come as 1|0


class Cells:
    def __init__(self, path: Path, format: StepsFormat, categories: dict[str, list[str]]) -> None:
        """`categories` are those that a policy was trained with. Others are added as they show."""
        self.table = read_cells(path, format)
        self._findings, self._decimal = self.table.findings, format.decimal
        self.columns, self.categories = self.table.cells.columns, dict(categories)
        self._named = Counter(self.table.header)
        self.numeric: set[str] = set()
        """Columns that may not be taken for categories."""
        if not len(self.table.cells):
            raise FormatError(f"{path}: it has a header but no rows.")
        first = self.table.cells[:, 0]
        if simplified(first[-1]) in ("total", "grandtotal") and (first == first[-1]).sum() == 1:
            where = f"{self._findings.unit} {self.table.lines[-1]}"
            raise FormatError(f"{path}: {where} holds totals, and no step. Remove it.")

    def keep(self, rows: Array) -> None:
        self.table.cells, self.table.lines = self.table.cells[rows], self.table.lines[rows]

    def refuse(self, column: str, bad: Array, problem: str) -> None:
        """If any row is bad."""
        if count := int(np.count_nonzero(bad)):
            first = int(self.table.lines.to_numpy()[bad].argmin())
            cell, line = (x.filter(bad)[first] for x in (self.text(column), self.table.lines))
            more = f" So it is in {count - 1:,} more." * (count > 1)
            raise FormatError(
                f"{quoted(column)} on {self._findings.unit} {line} is "
                f"{quoted(cell) if cell else 'empty'}, {problem}.{more}"
            )

    def text(self, column: str) -> pl.Series:
        if self._named[column] > 1:
            raise FormatError(f"several columns are named {quoted(column)}. Rename all but one.")
        return self.table.cells[column]

    def is_empty(self, column: str) -> Array:
        return is_missing(self.text(column)).to_numpy()

    def _parts(self, column: str) -> Iterator[Array]:
        """Float64, and NaN where there is no number. A cell such as [1, 2] gives several."""
        cells, table = self.text(column), self.table
        reader = Numbers(column, self._decimal, table.separator, self._findings)
        if reader.is_plain and not (plain := cells.cast(pl.Float64, strict=False)).has_nulls():
            values = plain.to_numpy()  # with no query, of which a wide table would make thousands
            yield np.where(np.isfinite(values), values, np.nan)
            return
        if not cells.head(100).str.contains(_LIST).any():
            yield reader.read(cells, table.lines).fill_null(np.nan).to_numpy()
            return
        lists = cells.str.extract_all(r"[^\s,|\[\]]+")
        reader = Numbers(column, ".", None, self._findings)
        for index in range(max(1, *lists.list.len().unique())):
            yield reader.read(lists.list.get(index, null_on_oob=True)).fill_null(np.nan).to_numpy()

    def numbers(self, column: str, needed: Array | bool = True) -> Array:
        """(rows, width). Only the `needed` rows must have any."""
        values = np.column_stack(list(self._parts(column)))
        is_bad: Array = ~np.all(abs(values) < np.finfo(np.float32).max, 1)
        self.refuse(column, is_bad & needed, "and not a number. Mend it, or leave the episode out")
        return values

    def number(self, column: str, needed: Array | bool = True) -> Array:
        """One a row."""
        values = self.numbers(column, needed)
        is_list: Array = np.isfinite(values[:, 1:]).sum(1) > 0
        self.refuse(column, is_list, "and not one number")
        return values[:, 0]

    def is_text(self, column: str, words_too: bool = False) -> bool:
        """Unless `words_too`, yes and no are numbers."""
        if column in self.categories or column in self.numeric:
            return column in self.categories
        cells = self.text(column)
        if not cells.cast(pl.Float64, strict=False).has_nulls():
            return False
        filled = ~self.is_empty(column)
        is_number = ~np.isnan(next(self._parts(column)))
        is_figure = is_number & cells.str.contains(r"\d").to_numpy()
        if not words_too and is_number[filled].all():
            return False
        return bool(2 * is_figure.sum() < filled.sum())

    def codes(self, column: str, needed: Array | bool = True) -> Array:
        """Each row's place among the column's categories."""
        cells = self.text(column).str.normalize("NFC")
        is_blank = (cells == "").to_numpy()
        self.refuse(column, is_blank & needed, "and not a category. Put a word there, such as none")
        is_record = cells.str.starts_with('{"').to_numpy()
        self.refuse(column, is_record & needed, "and not one value. Give each a column")
        if column not in self.categories:
            self.categories[column] = sorted(
                set(cells.filter(np.full(len(cells), needed)).unique())
            )
        known = self.categories[column]
        if len(known) > MOST_CATEGORIES:
            raise FormatError(
                f"{quoted(column)} is text with {len(known):,} values, like {listed(known[:2])}, "
                f"and the limit for categories is {MOST_CATEGORIES:,}. Leave it out of the map."
            )
        codes = cells.replace_strict(known, range(len(known)), default=-1).to_numpy()
        self.refuse(column, (codes < 0) & needed, f"which is none of {listed(known, 10)}")
        return codes.astype(np.int64)

    def observations(self, columns: list[str], like: list[str] | None = None) -> Array:
        """One vector a row, with a flag for each category. `like` has those of the same kinds."""
        parts = [np.zeros((len(self.table.lines), int(not columns)), np.float32)]
        for column, other in zip(columns, like or columns, strict=True):
            if other in self.categories:
                self.categories[column] = self.categories[other]
            if self.is_text(column):
                codes = self.codes(column)
                parts.append(codes[:, None] == np.arange(len(self.categories[column])))
            else:
                parts.append(self.numbers(column))
        return np.concatenate(parts, 1, dtype=np.float32)

    def flags(self, column: str, needed: Array | bool = True) -> Array:
        values = self.numbers(column, needed)
        self.refuse(column, ~np.all(np.isin(values, (0, 1)), 1) & needed, "and not 0 or 1")
        flags: Array = values == 1
        return flags
