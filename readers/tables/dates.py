"""Dates as microseconds since 1970, under each order of day, month and year.

polars reads any pattern that it is given, but infers none with the month first. dateutil does, a
cell at a time and far more slowly, and fills in what a cell lacks from today's date.
"""

from typing import TypeVar

import polars as pl

from rlbuf.core.errors import FormatError

Cells = TypeVar("Cells", pl.Series, pl.Expr)
ORDERS = ("day first", "month first", "year first")

_FIRST_ZONES = dict(z=0, utc=0, gmt=0, cet=1, cest=2, est=-5, edt=-4, pst=-8, pdt=-7)  # noqa: C408
_ZONES = _FIRST_ZONES | dict(  # noqa: C408
    wet=0, west=1, bst=1, wat=1, eet=2, sast=2, eest=3, msk=3, eat=3, pkt=5, ict=7, wib=7, wita=8,
    hkt=8, sgt=8, awst=8, jst=9, kst=9, aest=10, aedt=11, nzst=12, nzdt=13, brt=-3, cdt=-5, cst=-6,
    mdt=-6, mst=-7, akdt=-8, akst=-9, hst=-10,
)  # fmt: skip
SURE_ZONES = [zone for zone in _ZONES if zone not in ("cst", "cdt")]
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


def zones_of(cells: pl.Series) -> pl.Series:
    """The abbreviation that each cell ends in, in lower case; else null."""
    ending = rf"(?i)(?:\d|[ap]m)\s*({_ZONE})$"
    if not cells.str.contains(ending).any():
        return cells.clear(len(cells))
    return cells.str.extract(ending).str.to_lowercase()


def minutes_ahead(zones: Cells, known: dict[str, int] = _ZONES) -> Cells:
    return zones.replace_strict(known, default=0, return_dtype=pl.Int64) * 60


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


def _clock(as_is: bool) -> pl.Expr:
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
    ahead += minutes_ahead(pl.col("zone"), _FIRST_ZONES if as_is else _ZONES)
    micros = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    return ((60 * hour + count("minute") - ahead) * 60 + count("second")) * 1_000_000 + micros


def readings(cells: pl.Series, as_is: bool = False) -> pl.DataFrame:
    """A column for each of ORDERS, null where a cell is no date. Most dates read alike in all.

    `as_is`, dots mean the day first, only dashes allow a short year first, and fewer zones count.
    """
    for pattern in _ISO.split("|") if cells.str.contains(r"^\d{4}(-|\d{4}T)").all() else ():
        fits = by_pattern(cells.head(1), pattern).count()
        if fits and not (times := by_pattern(cells, pattern)).has_nulls():
            return pl.DataFrame(dict.fromkeys(ORDERS, times))
    text = cells.str.normalize("NFKC").str.to_lowercase()
    parts = text.str.extract_groups(_DATE).struct.unnest().lazy()
    parts = parts.with_columns(
        dmy=_day("c", "b", "a"),
        mdy=_day("c", "a", "b"),
        ymd=_day("a", "b", "c"),
        clock=_clock(as_is),
    )
    dmy, mdy, ymd, mark = pl.col("dmy"), pl.col("mdy"), pl.col("ymd"), pl.col("mark")
    sure = (
        pl.when(pl.col("a").str.contains("^[0-9]{4}$"))
        .then(ymd)
        .when(_number("a").is_null())
        .then(mdy)
        .when(_number("b").is_null() | ((mark == ".") & as_is))
        .then(dmy)
    )
    days = (dmy, mdy, pl.when((mark == "-") | (not as_is)).then(ymd))
    return parts.select(
        (sure.fill_null(day) + pl.col("clock")).alias(order)
        for order, day in zip(ORDERS, days, strict=True)
    ).collect()
