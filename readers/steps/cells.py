"""A table's columns as arrays: numbers, lists of numbers, and text as categories."""

import copy
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.core.notes import note
from rlbuf.core.roles import simplified

from ..tables.dates import readings
from ..tables.numbers import Numbers, is_missing
from ..tables.table import read_cells
from .columns import StepsFormat

MOST_CATEGORIES = 1000
# Parquet's and JSON's flags and matrices come as 1|0. Python prints array([1., 2.], dtype=float32).
_LIST = r"^(\[|\(.*,[ )]|[\w.]+\([-\[\d]|[-+.\de]+(\|[-+.\de]+)+$)"
_PRINTED = r"[\w.]+\(|\w+=(\([^)]*\)|[^,)]+)"
_NEGATIVE, _DECIMAL = r"^\((.+)\)$|^(.+)-$", r"^-?(0[.,]\d+|\d+[.,](\d\d?|\d{4,}))$"
_FIGURE = r"^[-+−]?[.,]?\d[-+\d.,:/ eETZ]*$"
_CLOCK = r"(?i)(?:^|[ t])(\d\d?:\d\d(?::[\d.,]+)?(?: *[ap]m)?)$"
_FAULT = r"(?i)^(bad.*|#.+[!?a]|i/o timeout|no data|comm fail|error|nan|null|n/a|-9999)$"
_CODE = re.compile(r"(-9|99)9+\.(0|9+)|-999\.25|-?(327\.?6\.?[78]|655\.?3\.?5)(\.0)?|.*e\+[2-9]\d")


def _without_sentinels(values: Array) -> Array:
    """Codes such as -9999 that lie far outside the rest become NaN."""
    ends = np.unique(values[abs(values) >= 99])
    codes = [float(v) for v in (*ends[:4], *ends[-4:]) if _CODE.fullmatch(str(v))]
    rest = values[np.isfinite(values) & ~np.isin(values, codes)]
    for code in codes if len(rest) else ():
        low, high, is_code = rest.min(), rest.max(), values == code
        is_high = code - high > 3 * (high - low) > 0 and is_code.mean() < 0.5
        if is_high or low - code > high - low or code < 0 <= low:
            values = np.where(is_code, np.nan, values)
    return values


class Cells:
    """What cannot be read is NaN, and no error."""

    def __init__(self, path: Path, format: StepsFormat, categories: dict[str, list[str]]) -> None:
        """`categories` are those that a policy was trained with. Others are added as they show."""
        self.given = read_cells(path, format)
        """With all its rows, in the file's order."""
        self.table = copy.copy(self.given)
        self._findings, self._decimal = self.table.findings, format.decimal
        self.columns, self.categories = self.table.cells.columns, dict(categories)
        self.known = set(categories)
        cells, header = self.table.cells, zip(self.columns, self.table.header, strict=True)
        twins = [(c, n) for c, n in header if n and c != n and not cells[c].equals(cells[n])]
        self.disputed = {name for column, name in twins if not self.is_date(column)}
        """Names that columns with different values share. Of several dates, the first serves."""
        self.numeric: set[str] = set()
        """Columns that may not be taken for categories."""
        self.as_is = False
        """Whether a sentinel, or a word such as Bad among categories, is a value like another."""
        self._numbers: dict[str, Array] = {}
        if not len(self):
            raise FormatError(f"{path}: it has a header but no rows.")
        first, rows = self.table.cells[:, 0], np.arange(len(self))
        has_total = simplified(first[-1]) in ("total", "grandtotal") and first.is_unique()[-1]
        top = self.table.cells.head(50).select(pl.all().str.contains(_FIGURE)).to_numpy()
        top = top[:, top.mean(0) > 0.5]
        units = int(top.any(1).argmax()) if top.shape[1] > 1 else 0
        if not (is_step := (rows >= units * (units < 4)) & (rows < len(self) - has_total)).all():
            lines = ", ".join(map(str, self.table.lines.filter(~is_step)))
            note(f"{path}: skipped {self._findings.unit} {lines}, as units or totals.")
            self.keep(is_step.nonzero()[0])

    def __len__(self) -> int:
        return len(self.table.lines)

    def keep(self, rows: Array) -> None:
        self.table.cells, self.table.lines = self.table.cells[rows], self.table.lines[rows]
        self._numbers = {column: values[rows] for column, values in self._numbers.items()}

    def first(self, column: str, bad: Array) -> str:
        """Names the earliest of these cells."""
        first = int(self.table.lines.to_numpy()[bad].argmin())
        cell, line = (x.filter(bad)[first] for x in (self.text(column), self.table.lines))
        shown = quoted(cell) if cell else "empty"
        return f"{quoted(column)} on {self._findings.unit} {line} is {shown}"

    def refuse(self, column: str, bad: Array, problem: str) -> None:
        """If any row is bad."""
        if count := int(np.count_nonzero(bad)):
            more = f" So it is in {count - 1:,} more." * (count > 1)
            raise FormatError(f"{self.first(column, bad)}, {problem}.{more}")

    def text(self, column: str) -> pl.Series:
        if column in self.disputed:
            raise FormatError(f"several columns are named {quoted(column)}. Rename all but one.")
        return self.table.cells[column]

    def is_empty(self, column: str) -> Array:
        return is_missing(self.text(column)).to_numpy()

    def decimal_mark(self) -> str | None:
        """That which its numbers show, if they agree."""
        shown = pl.concat(self.table.cells.head(1000).get_columns())
        shown = shown.filter(shown.str.contains(_DECIMAL)).str.extract("([.,])")
        return shown[0] if shown.n_unique() == 1 else None

    def _parts(self, column: str) -> Iterator[Array]:
        """Float64, and NaN where there is no number. A cell such as [1, 2] gives several."""
        cells, table = self.text(column), self.table
        reader = Numbers(column, self._decimal, table.separator, self._findings)
        if reader.is_plain and not (plain := cells.cast(pl.Float64, strict=False)).has_nulls():
            values = plain.to_numpy()  # with no query, of which a wide table would make thousands
            yield np.where(np.isfinite(values), values, np.nan)
            return
        if not cells.head(100).str.contains(_LIST).any():
            if not self.as_is:  # as a spreadsheet shows them: $3, 45%, (2.5) and 2.5-
                cells = cells.str.replace(r"\s*[$€£¥%]\s*", "").str.replace(_NEGATIVE, "-$1$2")
            try:
                values = reader.read(cells, table.lines).fill_null(np.nan).to_numpy()
            except FormatError:  # 1,234 is in doubt, but another column may show the mark
                if (mark := self.decimal_mark()) is None:
                    raise
                reader.decimal = mark
                values = reader.read(cells).fill_null(np.nan).to_numpy()
            yield values / np.where(self.text(column).str.ends_with("%"), 100, 1)
            return
        lists = cells.str.replace_all(_PRINTED, "").str.extract_all(r"[^\s,|\[\]()]+")
        reader = Numbers(column, ".", None, self._findings)
        for index in range(max(1, *lists.list.len().unique())):
            yield reader.read(lists.list.get(index, null_on_oob=True)).fill_null(np.nan).to_numpy()

    def numbers(self, column: str, sentinels_too: bool = False) -> Array:
        """(rows, width)."""
        if sentinels_too or column not in self._numbers:
            parts = (np.where(abs(x) < 3.4e38, x, np.nan) for x in self._parts(column))
            if sentinels_too or self.as_is:
                return np.column_stack(list(parts))
            self._numbers[column] = np.column_stack(list(map(_without_sentinels, parts)))
        return self._numbers[column]

    def number(self, column: str, sentinels_too: bool = False) -> Array:
        """One a row."""
        self.numeric.add(column)
        values = self.numbers(column, sentinels_too)
        is_list: Array = np.isfinite(values[:, 1:]).sum(1) > 0
        self.refuse(column, is_list, "and not one number")
        return values[:, 0]

    def drop_wild(self, column: str, rows: Array) -> None:
        """Rare readings of ten times the usual size, with none on the way, in a smooth signal."""
        values = self.numbers(column)[:, 0]
        usual = np.quantile(size := np.nan_to_num(abs(values)), 0.98)
        is_wild, rest = size > 10 * usual, values[rows][abs(values[rows]) <= 2 * usual]
        if len(rest) > 50 and (is_wild == (size > 2 * usual)).all():
            values[is_wild & (np.diff(rest).std() < rest.std())] = np.nan

    def _sample(self, column: str) -> pl.Series:
        return self.table.cells[column].gather_every(len(self) // 50 + 1)

    def is_date(self, column: str) -> bool:
        sample = self._sample(column)
        may_be = sample.str.contains(r"\w[-/. ]\w+[-/., ]+\d|^\d{8}T").any()
        return may_be and readings(sample).min_horizontal().count() > len(sample) / 2

    def is_time_of_day(self, column: str) -> bool:
        hours = self._sample(column).str.replace(r"^(1899|1900|1970)\S+ ", "")  # a day of none
        return 2 * hours.str.contains(_CLOCK.replace("|[ t]", "")).sum() > len(hours)

    def times(self, column: str) -> Array:
        """(rows, ways): in seconds under each order of day and month, or else as numbers."""
        cells = self.text(column)
        if self.is_time_of_day(column):
            cells = "1970-01-01 " + cells.str.extract(_CLOCK)
        elif (self._sample(column).str.contains(r"^(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?$")).all():
            cells = cells.str.pad_end(14, "0").str.replace(r"^\d{8}", "${0}T")
        elif not self.is_date(column):
            values = self.number(column, sentinels_too=True)[:, None]
            is_serial = np.mean((values > 30000) & (values < 60000)) > 0.9 and np.nansum(values % 1)
            return (values - 25569) * 86400 if is_serial else values  # a spreadsheet's days
        return np.asarray(readings(cells).to_numpy() / 1e6)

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

    def is_fault(self, column: str) -> Array:
        """Among categories: empty, or a rare word such as Bad."""
        is_word = self.text(column).str.contains(_FAULT).to_numpy()
        is_rare = is_word.mean() < 0.05 and not self.as_is
        return np.asarray((self.text(column) == "").to_numpy() | (is_word & is_rare))

    def words(self, column: str) -> set[str]:
        return set(self.text(column).filter(~self.is_fault(column)).str.normalize("NFC").unique())

    def codes(self, column: str) -> Array:
        """Each row's place among the column's categories, or -1."""
        if column not in self.categories:
            self.categories[column] = sorted(self.words(column))
        cells, known = self.text(column).str.normalize("NFC"), self.categories[column]
        codes = cells.replace_strict(known, range(len(known)), default=-1).to_numpy()
        return codes.astype(np.int64)

    def values(self, column: str) -> Array:
        """(rows, width): its numbers, or the codes of its categories."""
        if not self.is_text(column):
            return self.numbers(column)
        codes = self.codes(column)[:, None]
        return np.where(codes < 0, np.nan, codes)

    def unreadable(self, column: str) -> Array:
        """The rows that are empty, a sentinel, no number, or none of the known categories."""
        return np.asarray(np.isnan(self.values(column)).any(1))

    def check_categories(self, column: str) -> None:
        is_record = self.text(column).str.starts_with('{"').to_numpy()
        self.refuse(column, is_record, "and not one value. Give each a column")
        if len(known := self.categories[column]) > MOST_CATEGORIES:
            raise FormatError(
                f"{quoted(column)} is text with {len(known):,} values, like {listed(known[:2])}, "
                f"and the limit for categories is {MOST_CATEGORIES:,}. Leave it out of the map."
            )

    def observations(self, columns: list[str], like: list[str] | None = None) -> Array:
        """One vector a row, with a flag for each category. `like` has those of the same kinds."""
        parts = [np.zeros((len(self), int(not columns)), np.float32)]
        for column, other in zip(columns, like or columns, strict=True):
            if other in self.categories:
                self.categories[column] = self.categories[other]
            parts.append(values := self.values(column))
            if column in self.categories:
                self.check_categories(column)
                parts[-1] = (values == np.arange(len(self.categories[column]))).astype("f4")
                parts[-1][np.isnan(values[:, 0])] = np.nan
        return np.concatenate(parts, 1, dtype=np.float32)

    def flags(self, column: str) -> Array:
        values = self.numbers(column)
        self.refuse(column, np.any(abs(values * (1 - values)) > 0, 1), "and not 0 or 1")
        return values
