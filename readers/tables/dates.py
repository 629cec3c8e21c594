"""Dates as microseconds since 1970, under each order of day, month and year.

polars reads any pattern that it is given, but infers none with the month first. dateutil does, a
cell at a time and far more slowly, and fills in what a cell lacks from today's date.
"""

import polars as pl

from rlbuf.core.errors import FormatError

ORDERS = ("day first", "month first", "year first")

_ZONES = dict(z=0, utc=0, gmt=0, cet=1, cest=2, est=-5, edt=-4, pst=-8, pdt=-7)  # noqa: C408
_ZONE = "z|utc|msk|wib|wita|[cemp]t|[a-z]{2,4}t"
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?<a>{_PART})(?:st|nd|rd|th)?(?<mark>[-/. ]) *(?<b>{_PART})(?:st|nd|rd|th)?[-/., ]+"
    r"(?<c>[0-9]{1,4})"
    r"(?:(?:t|,? +(?:at )?)(?<hour>[0-9]{1,2})[:.](?<minute>[0-5][0-9])"
    r"(?:[:.](?<second>[0-5][0-9]|60)(?:[.,](?<fraction>[0-9]+))?)? *(?<half>[ap]m)?)?"
    rf" *(?<zone>{_ZONE})?"
    r"(?:(?<sign>[-+])(?<zone_hour>[0-9]{1,2}):?(?<zone_minute>[0-9]{2})?)?(?: utc)?$"
)
_ISO = "%F|%F %T|%F %T%.f|%FT%T%.f|%FT%T%.fZ|%FT%T%.f%:z|%Y%m%dT%H%M%S|%Y%m%dT%H%M%SZ"


def unknown_zones(cells: pl.Series, pattern: str | None) -> pl.Series:
    """The abbreviation that a cell ends in, where its offset is not applied; else null."""
    ending = rf"(?i)(?:\d|[ap]m)\s*({_ZONE})$"
    if (pattern and "%Z" not in pattern) or not cells.str.contains(ending).any():
        return cells.clear(len(cells))
    zones = cells.str.extract(ending).str.to_uppercase()
    known = [zone.upper() for zone, hours in _ZONES.items() if not (pattern and hours)]
    return zones.set(zones.is_in(known).fill_null(False), None)


def by_pattern(cells: pl.Series, pattern: str, section: str = "data") -> pl.Series:
    # Python's %f is a fraction of a second; polars' counts nanoseconds.
    theirs = pattern.replace(".%f", "%.f")
    try:
        return cells.str.to_datetime(theirs, time_unit="us", strict=False).dt.epoch("us")
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        message = f"{section}.date_format {pattern!r} cannot be used ({cause}). Give one such as "
        raise FormatError(message + "'%d/%m/%Y %H:%M'.", ("date_format",)) from None


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)


def _day(year: str, month: str, day: str) -> pl.Expr:
    digits, y = pl.col(year).str.len_bytes(), _number(year)
    y = pl.when(digits == 4).then(y).when(digits == 2).then((y + 31) % 100 + 1969)
    text = pl.format("{} {} {}", y, pl.col(month).str.head(3), day)
    dates = (text.str.to_date(pattern, strict=False) for pattern in ("%Y %m %d", "%Y %b %d"))
    return pl.coalesce(dates).dt.epoch("us")


def _clock() -> pl.Expr:
    def count(part: str) -> pl.Expr:
        return _number(part).fill_null(0)

    hour, half = count("hour"), pl.col("half")
    hour = (
        pl.when(half.is_not_null() & (hour <= 12))
        .then(hour % 12 + 12 * (half == "pm").cast(pl.Int64))
        .when(hour <= 24)
        .then(hour)
    )
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    ahead = sign * (60 * count("zone_hour") + count("zone_minute"))
    ahead += 60 * pl.col("zone").replace_strict(_ZONES, default=0, return_dtype=pl.Int64)
    micros = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    return ((60 * hour + count("minute") - ahead) * 60 + count("second")) * 1_000_000 + micros


def readings(cells: pl.Series) -> pl.DataFrame:
    """A column for each of ORDERS, null where a cell is no date. Most dates read alike in all."""
    for pattern in _ISO.split("|") if cells.str.contains(r"^\d{4}(-|\d{4}T)").all() else ():
        fits = by_pattern(cells.head(1), pattern).count()
        if fits and not (times := by_pattern(cells, pattern)).has_nulls():
            return pl.DataFrame(dict.fromkeys(ORDERS, times))
    text = cells.str.normalize("NFKC").str.to_lowercase()
    parts = text.str.extract_groups(_DATE).struct.unnest().lazy()
    parts = parts.with_columns(
        dmy=_day("c", "b", "a"), mdy=_day("c", "a", "b"), ymd=_day("a", "b", "c"), clock=_clock()
    )
    dmy, mdy, ymd, mark = pl.col("dmy"), pl.col("mdy"), pl.col("ymd"), pl.col("mark")
    sure = (
        pl.when(pl.col("a").str.contains("^[0-9]{4}$"))
        .then(ymd)
        .when(_number("a").is_null())
        .then(mdy)
        # Those who write 01.02.2024 put the day first.
        .when(_number("b").is_null() | (mark == "."))
        .then(dmy)
    )
    days = (dmy, mdy, pl.when(mark == "-").then(ymd))
    return parts.select(
        (sure.fill_null(day) + pl.col("clock")).alias(order)
        for order, day in zip(ORDERS, days, strict=True)
    ).collect()
