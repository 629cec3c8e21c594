"""What a table's values say, where its map is silent: the time, the unit, what is observed."""

import re

import numpy as np
import polars as pl

from rlbuf.core.data import Array

from .cells import MOST_CATEGORIES, Cells
from .columns import TIME, UNIT, Roles, is_outcome, words_of
from .order import Order, clock_of, order_of, strays

_SPAN = re.compile(r"(sec|second|min|minute|hour|day|sample|tick)s?")
_EPISODE = re.compile(r"\b(batch|lot|run|trial|trip|session|cycle)\b")
_PAST = re.compile(r"\b(prev|previous|prior|last|lag\d*|lagged|ago)\b")


def is_namesake(cells: Cells, columns: list[str]) -> bool:
    """A machine's State or a recipe's Step, which a dated record holds for many rows on end."""
    own = cells.text(columns[0])
    is_held = len(columns) == 1 and (own == own.shift()).sum() > 0.8 * len(own) > 20
    return is_held and words_of(columns[0]) != "obs" and any(map(cells.is_date, cells.columns))


def time_among(cells: Cells, free: list[str], roles: Roles) -> list[str]:
    """Dates, with any time of day beside them; or else a time by name that acts as one."""
    dates, hours = ([c for c in free if has(c)] for has in (cells.is_date, cells.is_time_of_day))
    if dates := sorted(dates, key=lambda column: -cells.text(column).n_unique())[:1]:
        is_whole = (np.nan_to_num(cells.times(dates[0])) % 86400 == 0).all()
        return dates + hours[: int(is_whole)]
    named = [c for c in free if TIME.fullmatch(words_of(c))]
    named += [c for c in free if _SPAN.fullmatch(words_of(c)) and cells.text(c).is_unique().all()]
    named = [c for c in named if not cells.is_text(c) and cells.unreadable(c).mean() < 0.5]
    for column in hours or named:
        unit = {} if "episode" in roles else unit_among(cells, free, [column])
        order = order_of(cells, unit | roles | {"time": [column]})
        if order.is_steady or (order.is_monotone and words_of(column) != "t"):
            return [column]
    return []


def unit_among(cells: Cells, free: list[str], time: list[str]) -> Roles:
    """The column within each of whose values the rows keep a pace, if there are several series."""
    count, none = len(cells), np.zeros(len(cells), int)
    clock = clock_of(cells, time, none) if time else np.arange(count)
    found, alone = [], strays(clock, none)
    for column in (column for column in free if column not in time):
        is_named, size = UNIT.fullmatch(words_of(column)), cells.text(column).n_unique()
        if 1 < size <= count / 3 and (is_named or alone > 0.3 * count):
            left = strays(clock, cells.text(column).rank("dense").to_numpy())
            if left <= min(alone + 0.01 * count, 0.3 * count) and (is_named or size < count / 10):
                found.append((not is_named, left, size, column))
    if not found:
        return {}
    *_, size, column = min(found)
    ids = cells.text(column).to_numpy()[np.argsort(clock, kind="stable")]
    is_many = size >= 20 and not (time and cells.is_date(time[0]))
    take_turns = size >= 20 and (ids[1:] != ids[:-1]).sum() < 1.5 * size  # units run side by side
    is_episode = is_many or take_turns or (size >= 5 and _EPISODE.search(words_of(column)))
    return {"episode" if is_episode else "stream": [column]}


def observed_among(
    cells: Cells, free: list[str], roles: Roles, order: Order, reward: Array
) -> Roles:
    """The columns by why they are no observation, and under "" the rest."""
    pairs = np.flatnonzero(order.joined)[:2000]
    now, then, count = order.rows[pairs], order.rows[pairs + 1], len(cells)
    numeric = [c for c in (*free, *roles["action"]) if not (cells.is_text(c) or is_outcome(c))]
    values = {column: cells.numbers(column)[:, 0] for column in numeric}
    before, after = (np.array([own[at] for own in values.values()], ndmin=2) for at in (now, then))
    moves = (abs(after - before) > 0) & np.array([[not _PAST.search(words_of(c))] for c in values])
    given = [reward, *(values[column] for column in roles["action"] if column in values)]

    def is_multiple(own: Array, other: Array) -> bool:
        own, other = (x[np.isfinite(own + other)] for x in (own, other))
        rest = own - other * (own @ other) / (other @ other or 1)
        return bool(len(own) and rest.std() < 1e-3 * own.std())

    def why_not(column: str) -> str:
        own, name, size = values.get(column), words_of(column), cells.text(column).n_unique()
        if is_outcome(column):
            return "an outcome, by its name"
        if cells.is_date(column) or cells.is_time_of_day(column):
            return "a time"
        if UNIT.fullmatch(name) and (own is None or not np.nansum(own % 1)):
            return "an id"
        if own is None and (size == 1 or size > min(max(20, count / 10), MOST_CATEGORIES)):
            return "the same in every row" if size == 1 else "free text"
        if cells.unreadable(column).mean() > 0.2 + cells.unreadable(roles["action"][0]).mean():
            return "too often empty or unreadable"
        if own is None or count <= 10:
            return ""
        is_index, ticks = size == count == np.ptp(own) + 1, np.unique(own[then] - own[now])
        if (is_index and not (own % 1).any()) or (len(ticks) == 1 and ticks[0] and size > 2):
            return "a row counter"
        if TIME.fullmatch(name) and (np.nanmin(own) > 1e8 or (own[then] > own[now]).all()):
            return "a time"
        if any(is_multiple(own, other) for other in given):
            return "a copy of the reward or the action"
        told = after - before * bool(re.search("change|delta|diff|rise", name))
        foretells = abs(own[now] - told) < 0.01 * abs(after - before)
        if ((foretells & moves).sum(1) > 0.9 * moves.sum(1).clip(10)).any():
            return "an outcome, as it tells a column's next value"
        return ""

    found: Roles = {}
    for column in free:
        found.setdefault(why_not(column), []).append(column)
    return found


def is_series(cells: Cells, roles: Roles, order: Order, reward: Array) -> bool:
    """A steady pace says so, unless no row bears on a later one. Without it, rows must link up."""
    pairs, obs, width = order.joined, roles.get("obs", [])[:50], len(roles.get("obs", [])[:50])
    parts = [cells.values(column)[:, 0] for column in (*obs, *roles["action"])]
    table = pl.DataFrame(np.column_stack([*parts, reward])[order.rows], orient="row").fill_nan(None)
    ranks = table.select(pl.all().rank().fill_null(strategy="mean").fill_null(0)).to_numpy()
    chance = 5 / np.sqrt(max(pairs.sum(), 1))

    def related(early: Array, late: Array) -> Array:
        early, late = ((x - x.mean(0)) / (x.std(0) + 1e-3) for x in (early, late))
        return np.asarray(early.T @ late / len(late))

    if order.is_steady:
        lags = (abs(related(ranks[:-lag], ranks[lag:])).max() for lag in range(1, 13))
        return bool(pairs.sum() > 1 and (pairs.sum() < 200 or max(lags) > chance))
    moves = np.diff(ranks, axis=0)
    is_sorted = (moves.any(0) & ((moves >= 0).all(0) | (moves <= 0).all(0))).any()
    if chance > 0.8 or not width or (is_sorted and "time" not in roles):
        return False
    now, then = ranks[:-1][pairs], ranks[1:][pairs, :width]
    known, rest = np.c_[now[:, :width], np.ones(len(now))], np.c_[now[:, width:-1], then]
    rest -= known @ np.linalg.lstsq(known, rest)[0]
    if abs(related(rest[:, :-width], rest[:, -width:])).max() > chance:  # the action moves them
        return True
    lasts = related(now[:, :width], then).diagonal() > max(chance, 0.5)
    is_moving = (now[:, :width] != then).mean(0) > 0.5
    return "time" not in roles and bool(2 * lasts.sum() > width and (lasts & is_moving).any())
