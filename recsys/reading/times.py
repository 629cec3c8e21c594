"""A time column, of numbers or of dates. Only the order of its values matters."""

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.readers.tables.account import Findings
from rlbuf.readers.tables.dates import (
    ORDERS,
    SURE_ZONES,
    by_pattern,
    minutes_ahead,
    readings,
    zones_of,
)
from rlbuf.readers.tables.numbers import Numbers

_NEVER = np.iinfo(np.int64).min  # no date under this order
_PATTERNS = "such as '%d/%m/%Y' (day first) or '%m/%d/%Y %H:%M' (month first, with a time)"
_YEAR = 365 * 86400 * 10**6
_WIDEST_OFFSET = 26 * 3600 * 10**6  # between two zones, in microseconds


def _ranks(times: Array) -> Array:
    return np.unique(times, return_inverse=True)[1]


def in_one_order(times: Array, others: Array) -> bool:
    """No two rows are in opposite orders. One column may tie rows that the other tells apart."""
    return pl.DataFrame({"a": times, "b": others}).sort("a", "b")["b"].is_sorted()


def within_a_day(cells: pl.Series) -> Array:
    """Numbers, times of day or dates, as seconds or themselves. The rest come first."""
    times = cells.cast(pl.Float64, strict=False)
    if times.has_nulls():
        kinds = cells.unique()
        dated = readings(kinds.str.replace(r"^\d\d?:", "1970-01-01 $0")).min_horizontal() / 1e6
        times = times.fill_null(cells.replace_strict(kinds, dated, default=None))
    return times.fill_nan(None).fill_null(-1).to_numpy()


class Times:
    """Whether 01/02 is in January may show only in the last block, so every reading is kept."""

    def __init__(
        self, numbers: Numbers, pattern: str | None, findings: Findings, as_is: bool = False
    ) -> None:
        self.numbers, self.pattern, self.findings, self.as_is = numbers, pattern, findings, as_is
        self.name = quoted(numbers.name)
        self.are_dates: bool | None = True if pattern else None
        self.blocks: list[list[Array]] = []  # for each block, one reading or one for each order
        self.against: dict[str, str] = {}  # order -> the first cell that rules it out
        self.doubtful = ""
        self.zones = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
        self.key = f"{findings.section}.date_format"

    def read(self, cells: pl.Series, lines: pl.Series) -> pl.DataFrame:
        """A column for each reading. A row that is null in all has no time."""
        if self.are_dates is None and len(sample := cells.filter(cells != "").head(1000)):
            as_dates = (
                readings(sample, self.as_is).select(pl.coalesce(pl.all())).to_series().count()
            )
            if as_dates or self.numbers.read(sample, lines.filter(cells != "")).count():
                self.are_dates = as_dates >= len(sample) / 2
        if self.pattern:
            times = by_pattern(cells, self.pattern, self.findings.section)
            if "%Z" in self.pattern and not self.as_is:  # which polars skips
                times -= 60_000_000 * minutes_ahead(zones_of(cells))
            return times.to_frame("time")
        if self.are_dates:
            return self._dates(cells, lines)
        times = cells.cast(pl.Int64, strict=False)  # floats would round nanoseconds
        if times.has_nulls():
            if (floats := self.numbers.read(cells, lines)).count() > times.count():
                times = floats
            if cells.str.contains(r"^\d[.,]\d{1,5}[eE]\+?(0?9|1\d)$").any():
                message = f"Times in {self.name} are written like 1.65E+12, so many may have been "
                self.findings.note("rounded_times", message + "rounded into ties.", "warning")
        return times.to_frame("time")

    def _dates(self, cells: pl.Series, lines: pl.Series) -> pl.DataFrame:
        def first(rows: pl.Series) -> str:
            index = rows.arg_true()[0]
            return f"{quoted(cells[index])} on {self.findings.unit} {lines[index]}"

        times = readings(cells, self.as_is)
        if all(times[ORDERS[0]].equals(column) for column in times):
            return times.select(ORDERS[0])
        lowest, highest = times.min_horizontal(), times.max_horizontal()
        if not self.doubtful and (lowest != highest).any():
            self.doubtful = first(lowest != highest)
        for order in ORDERS:
            fails = times[order].is_null() & lowest.is_not_null()
            if order not in self.against and fails.any():
                self.against[order] = first(fails)
        return times

    def keep(self, times: pl.DataFrame, cells: pl.Series) -> None:
        self.blocks.append([column.fill_null(_NEVER).to_numpy() for column in times])
        if self.are_dates and not self.as_is and "%Z" in (self.pattern or "%Z"):
            zones = zones_of(cells)
            self.zones.append(zones.set(zones.is_in(SURE_ZONES), None).cast(self.zones.dtype))

    def _under(self, order: str) -> Array:
        return np.concatenate([b[ORDERS.index(order) % len(b)] for b in self.blocks])

    def finish(self) -> Array:
        times = self._settle_order() if self.against or self.doubtful else self._under(ORDERS[0])
        self.blocks.clear()
        if not self.are_dates:
            self._refuse_disorder(times)
        elif self.zones.n_unique() > 1:
            self._refuse_unknown_zones(times)
        if times.dtype.kind == "f":
            is_whole = np.abs(times).max() < 2**62 and (times == np.round(times)).all()
            return (times if is_whole else _ranks(times)).astype(np.int64)
        return times

    def _refuse_unknown_zones(self, times: Array) -> None:
        """Rows in two zones are in a sure order only if they are further apart than any offsets."""
        rows = pl.DataFrame({"time": times[-len(self.zones) :], "zone": self.zones}).sort("time")
        zones = rows["zone"]
        is_close = zones.ne_missing(zones.shift()) & (rows["time"].diff() <= _WIDEST_OFFSET)
        unsure = pl.concat([zones.filter(is_close), zones.shift().filter(is_close)])
        names = sorted(unsure.drop_nulls().unique().cast(pl.String).str.to_uppercase())
        if "cdt" in zones.unique().cast(pl.String):  # then CST is Chicago's, and not China's
            names = [name for name in names if name not in ("CST", "CDT")]
        if names:
            raise FormatError(
                f"column {self.name} has times in several zones, and their order depends on the "
                f"offset of {listed(names)}, which is not known or not one. Write offsets such as "
                "+05:30 in place of the abbreviations."
            )

    def _refuse_disorder(self, times: Array) -> None:
        """Numbers whose order is not that of the times they stand for."""
        seconds, millis = ((times > low) & (times < 20 * low) for low in (2e8, 2e11))
        if seconds.any() and millis.any() and (seconds | millis).all():
            raise FormatError(
                f"column {self.name} seems to mix seconds and milliseconds, which would put "
                "rows out of order. Convert it to one unit."
            )
        if times.min() > 1_010_000 and times.max() < 31_130_000:
            front, year = np.divmod(times, 10_000)
            if ((year > 1900) & (year < 2100) & (front % 100 <= 31)).all():
                raise FormatError(
                    f"column {self.name} seems to hold dates with the year last, such as "
                    f"{times[0]:08.0f}. Set {self.key} to '%d%m%Y' or '%m%d%Y'.",
                    ("date_format",),
                )

    def _settle_order(self) -> Array:
        orders = [order for order in ORDERS if order not in self.against]
        if not orders:
            raise FormatError(
                f"column {self.name} mixes dates with the month first ({self.against[ORDERS[0]]}) "
                f"and the day first ({self.against[ORDERS[1]]}). Write them one way, or set "
                f"{self.key} to a pattern {_PATTERNS} to drop the others.",
                ("date_format",),
            )
        spans = {order: np.ptp(self._under(order)) / _YEAR for order in orders}
        if spans.get(ORDERS[2], 0) > max(15, 3 * min(spans.values())):
            orders.pop()  # those years are the days of the month
        times = self._under(orders[0])
        if any(not np.array_equal(_ranks(times), _ranks(self._under(o))) for o in orders[1:]):
            raise FormatError(
                f"{self.doubtful} could have the {' or the '.join(orders)}, and no date in column "
                f"{self.name} tells. Set {self.key} to a pattern {_PATTERNS}.",
                ("date_format",),
            )
        why = "the other way gives the same order" if orders[1:] else "no other way fits them"
        self.findings.note("dates", f"Dates in {self.name} were read {orders[0]}: {why}.")
        return times
