"""The order in which a table's rows happened, and where some are missing."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from rlbuf.core.data import Array

from .cells import Cells
from .columns import Roles

# Between them, these change their clocks at the hours at which most places do.
_ZONES = ("Europe/London", "CET", "EET", "America/New_York", "Australia/Sydney", "Pacific/Auckland")


@dataclass(frozen=True)
class Order:
    rows: Array
    """The table's, less copies and the `lost`. The next two have a flag for each of these."""
    starts: Array
    breaks: Array
    """Rows of its episode are missing: just before it, unless it is the first."""
    lost: Array
    """For each of the table's rows: it has no id, no time, or the time of another."""
    is_steady: bool
    is_monotone: bool

    @property
    def joined(self) -> Array:
        """For each row but the last, whether the following row is what came next."""
        return np.asarray(~(self.starts | self.breaks)[1:])


def _pace(moves: Array) -> tuple[float, Array]:
    """The usual move forward, and which are such but for jitter."""
    pace = float(np.quantile(moves[moves > 0], 0.5, method="lower")) if (moves > 0).any() else 1
    return pace, abs(moves - pace) < pace / 2


def strays(times: Array, group: Array) -> int:
    """How many rows lack a time, or are not one pace after the one before them in their group."""
    rows = np.lexsort((times, group))
    return int((~_pace(np.diff(times[rows])[np.diff(group[rows]) == 0])[1]).sum())


def clock_of(cells: Cells, columns: list[str], group: Array) -> Array:
    """Under the steadiest order of day and month. A date and a time of day add up."""
    ways = sum(cells.times(column) for column in columns)
    clocks: list[Array] = list(np.asarray(ways).T)
    return min(clocks, key=lambda t: (np.isnan(t).sum(), strays(t, group), np.nan_to_num(t).std()))


def _without_daylight_saving(times: Array, group: Array) -> Array:
    """Only the rows' order tells the hour that comes twice from its twin."""
    if not (len(times) and 1e8 < times.min() < times.max() < 4e9 and strays(times, group)):
        return times
    local = pl.col("time").round().cast(pl.Int64).mul(1000).cast(pl.Datetime("ms"))
    is_again = local <= local.cum_max().shift().over("group")
    which = pl.when(is_again).then(pl.lit("latest")).otherwise(pl.lit("earliest"))
    which = pl.when(is_again.mean() < 0.2).then(which).otherwise(pl.lit("null"))
    zones = {z: local.dt.replace_time_zone(z, ambiguous=which, non_existent="null") for z in _ZONES}
    ways = pl.DataFrame({"time": times, "group": group}).select(**zones)
    return min(
        [times, *(way.dt.epoch("s").to_numpy() for way in ways)], key=lambda t: strays(t, group)
    )


def order_of(cells: Cells, roles: Roles, as_is: bool = False) -> Order:
    """Each episode's rows together, and in order. `as_is`, a step does nothing but order them."""
    count, columns = len(cells), roles.get("time") or roles.get("step", [])
    group, lost = np.zeros(count, np.int64), np.zeros(count, bool)
    for column in (roles[role][0] for role in ("stream", "episode") if role in roles):
        ids = pl.DataFrame({"id": cells.text(column), "group": group}).with_row_index()
        by_name = pl.struct("group", pl.col("id").str.len_bytes().alias("size"), "id").rank("dense")
        key = by_name if "time" in roles else pl.col("index").min().over("id", "group")
        group, lost = ids.select(key).to_series().to_numpy(), lost | cells.is_empty(column)
    clock = clock_of(cells, columns, group) if columns else np.arange(count, dtype=float)
    lost |= np.isnan(clock)
    if 2 * lost.sum() > count:
        column = columns[0] if np.isnan(clock).any() else column
        cells.refuse(column, lost, "so the row has no place among the others")

    rows = np.flatnonzero(~lost)[np.argsort(group[~lost], kind="stable")]
    ways = np.sign(np.diff(clock[rows]))[np.diff(group[rows]) == 0]
    if ways.sum() < 0 and not as_is:  # the newest is first
        rows = rows[::-1][np.argsort(group[rows[::-1]], kind="stable")]
    if columns and cells.is_time_of_day(columns[0]) and len(columns) == 1:
        for own in np.split(rows, np.flatnonzero(np.diff(group[rows])) + 1):
            clock[own] = np.unwrap(clock[own], period=86400)
    elif "time" in roles:
        clock[rows] = _without_daylight_saving(clock[rows], group[rows])
        lost |= np.isnan(clock)
    rows = rows[~lost[rows]]

    # A copy of a row is read once, and rows that differ at one time are lost.
    is_copy = ~cells.table.cells.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    once = rows[~is_copy.to_numpy()[rows]] if columns and not as_is else rows
    twice = np.zeros(count, bool)
    twice[once] = pl.DataFrame({"group": group[once], "clock": clock[once]}).is_duplicated()
    is_numbered = bool(columns) and not ("time" in roles or "episode" in roles)
    # Where many do, the clock starts again or is too coarse, and the file's order stands.
    is_sorted = twice.sum() <= 0.2 * len(once) and not (
        is_numbered and (as_is or len(once) < len(rows) or twice.any())
    )
    if is_sorted:
        lost, rows = lost | twice, once[~twice[once]]
        rows = rows[np.lexsort((clock[rows], group[rows]))]
    elif "episode" in roles and "time" not in roles:
        cells.refuse(columns[0], twice, "as in another row of its episode")

    moves, inside = np.diff(clock[rows]), np.diff(group[rows]) == 0
    starts = np.append(True, ~inside | (moves <= 0 if is_numbered else moves < 0))[: len(rows)]
    pace, is_usual = _pace(moves[inside])
    has_pace = bool(columns) and is_usual.sum() > 0.65 * (moves[inside] > 0).sum()
    gaps = moves >= pace * (1.5 if has_pace else np.inf if "episode" in roles else 10)
    if not has_pace:  # nothing else shows where a lost row was
        gaps = (gaps & bool(columns)) | (np.diff(lost.cumsum()[rows]) != 0)
    is_damaged = np.isin(group[rows], group[lost]) & ("episode" in roles)
    breaks = np.where(starts, is_damaged, np.append(False, gaps)[: len(rows)]) & (not as_is)
    for column in roles.get("episode_start", ()):
        starts |= cells.flags(column)[rows, 0] == 1
        breaks |= cells.unreadable(column)[rows]
    if "time" in roles and "step" in roles and "episode" not in roles:
        starts[1:] |= np.diff(cells.number(roles["step"][0])[rows]) <= 0
    is_steady = bool(columns) and is_usual.sum() > 0.65 * inside.sum()
    return Order(rows, starts, breaks, lost, is_steady, abs(ways.sum()) > 0.8 * abs(ways).sum())
