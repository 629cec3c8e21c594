"""Numbers as people write them: 4.5, 4,5, 1 234,5, 1,234.5, yes and no."""

import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import quoted

from .account import Findings

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat", "\\n", "-", "?"]

_WORDS = dict.fromkeys(("true", "yes", "t", "y"), 1.0) | dict.fromkeys(
    ("false", "no", "f", "n"), 0.0
)
_OTHER = {".": ",", ",": "."}
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # about 1, or about 1,000


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(MISSING)


def _read(cells: pl.Series, decimal: str) -> pl.Series:
    group = rf"[{_OTHER[decimal]}\s'’]"
    is_grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?$")
    cells = cells.str.replace_all(group, "").zip_with(is_grouped, cells)
    if decimal == ",":
        cells = cells.str.replace_many([".", ","], ["?", "."])
    return cells.cast(pl.Float64, strict=False)


class Numbers:
    """Reads one column, block by block, and remembers which decimal mark it has shown."""

    def __init__(
        self, name: str, decimal: str | None, separator: str | None, findings: Findings
    ) -> None:
        self.name, self.decimal, self.findings = name, decimal, findings
        self.doubts_points = separator == ";"  # such files come from where 1.234 is a thousand
        self.shown: set[str] = set()

    @property
    def is_plain(self) -> bool:
        """Whether a cell that is a number to Python is that number."""
        return self.decimal == "." or not (self.decimal or self.doubts_points or self.shown)

    def read(self, cells: pl.Series, lines: pl.Series | None = None) -> pl.Series:
        """Float64, and null where a cell is not a finite number."""
        values = cells.cast(pl.Float64, strict=False)
        if values.has_nulls() or not self.is_plain:
            cells = cells.str.normalize("NFKC").str.replace("−", "-", literal=True)
            values = _read(cells, self.decimal) if self.decimal else self._detect(cells, lines)
            words = cells.str.to_lowercase().replace_strict(_WORDS, default=None)
            values = values.fill_null(words.cast(pl.Float64))
        return values.set(~values.is_finite().fill_null(True), None)

    def _detect(self, cells: pl.Series, lines: pl.Series | None) -> pl.Series:
        point, comma = _read(cells, "."), _read(cells, ",")
        if (point.is_not_null() & comma.is_null() & point.is_finite()).any():
            self.shown.add(".")
        if (comma.is_not_null() & point.is_null()).any():
            self.shown.add(",")
            self.findings.note("decimal", f"Column {quoted(self.name)} has decimal commas.")
        unsure = cells.str.contains(_EITHER)
        if self.doubts_points and not self.shown and (unsure & point.ne(comma)).sum() >= 20:
            if not cells.str.contains(".", literal=True).any():  # a fixed three decimals
                self.shown.add(",")
        elif not self.shown and not self.doubts_points:
            unsure &= cells.str.contains(",", literal=True)
        if len(self.shown) != 1 and unsure.any():
            first = unsure.arg_true()[0]
            where = f" on {self.findings.unit} {lines[first]}" if lines is not None else ""
            key = f"{self.findings.section}.decimal"
            cure = f"Set {key} to '.' or ','" if lines is not None else "Write it plainly"
            raise FormatError(
                f"{quoted(cells[first])} in column {quoted(self.name)}{where} could be "
                f"{point[first]:g} or {comma[first]:g}. {cure}.",
                ("decimal",) * (lines is not None),
            )
        return comma.fill_null(point) if self.shown == {","} else point.fill_null(comma)


def to_numbers(cells: pl.Series) -> Array:
    """A side table's column as float64."""
    cells = cells.cast(pl.String).fill_null("").str.strip_chars()
    values = Numbers(cells.name, None, None, Findings()).read(cells)
    if values.has_nulls():
        first = values.is_null().arg_true()[0]
        raise FormatError(
            f"{quoted(cells[first])} in row {first + 1} of column {quoted(cells.name)} is not a "
            "number. Put one there."
        )
    return values.to_numpy(writable=True)
