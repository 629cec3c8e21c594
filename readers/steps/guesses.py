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
_PLACE = re.compile(r"(?i)post|final|end|return|^after")  # where a sensor is, or when it was read
_PAST = re.compile(r"\b(prev|previous|prior|last|lag\d*|lagged|ago)\b")


def is_namesake(cells: Cells, role: str, roles: Roles) -> bool:
    """A machine's State or a recipe's Step: it has few values, or holds one for many rows."""
    own, is_dated = cells.text(roles[role][0]), any(map(cells.is_date, cells.columns))
    is_held = len(roles[role]) == 1 and (own == own.shift()).sum() > 0.8 * len(own) > 20
    is_mode = role == "obs" and cells.table.cells[roles[role]].n_unique() <= min(16, len(own) / 5)
    is_mode &= "next_obs" not in roles and (is_dated or roles.keys() <= {role, "action", "reward"})
    is_plain = is_mode or (is_held and is_dated and "episode" not in roles)
    return is_plain and not words_of(own.name).startswith("obs")


def time_among(cells: Cells, free: list[str], roles: Roles) -> list[str]:
    """Dates, with any time of day beside them; or else a time by name that acts as one."""
    dates, hours = ([c for c in free if has(c)] for has in (cells.is_date, cells.is_time_of_day))
    if dates := sorted(dates, key=lambda column: -cells.text(column).n_unique())[:1]:
        is_whole = (np.nan_to_num(cells.times(dates[0])) % 86400 == 0).all()
        return dates + hours[: int(is_whole)]
    named = [c for c in free if TIME.fullmatch(words_of(c))]
    named += [c for c in free if _SPAN.fullmatch(words_of(c)) and cells.text(c).is_unique().all()]
    named = [c for c in named if not cells.is_text(c) and cells.unreadable(c).mean() < 0.5]
    unnamed = (c for c in free if c not in cells.table.header and not cells.is_text(c))
    for column in hours or named or (c for c in unnamed if (cells.times(c) > 1e9).mean() > 0.9):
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


def _misfit(own: Array, *others: Array) -> float:
    """The share of its spread that a linear fit to the others leaves, wild values aside."""
    size = abs(rows := np.column_stack([own, *others]))
    usual = np.quantile(np.nan_to_num(size), 0.98, 0) if len(size) else 0
    rows = rows[(size * (usual > 0) <= 10 * usual).all(1)]
    if len(rows) <= 10 or not np.ptp(own := rows[:, 0]):
        return 1
    return float((own - rows[:, 1:] @ np.linalg.lstsq(rows[:, 1:], own)[0]).std() / own.std())


def observed_among(
    cells: Cells, free: list[str], roles: Roles, order: Order, reward: Array, ahead: dict[str, bool]
) -> Roles:
    """The columns by why they are no obs, and under "" the rest. One read `ahead` is a state."""
    pairs = np.flatnonzero(order.joined)[:2000]
    now, then, count = order.rows[pairs], order.rows[pairs + 1], len(cells)
    values = {c: cells.numbers(c)[:, 0] for c in (*free, *roles["action"]) if not cells.is_text(c)}
    rough = {c: _misfit(own[then], own[now], np.ones(len(now))) for c, own in values.items()}
    smooth = {c for c in free if rough.get(c, 1) < 0.85}
    sensors = smooth if order.is_steady and "time" in roles and "episode" not in roles else ()
    outcomes = [c for c in free if is_outcome(_PLACE.sub("x", c) if c in sensors else c)]
    values = {c: own for c, own in values.items() if ahead.get(c) or c not in outcomes}
    before, after = (np.array([own[at] for own in values.values()], ndmin=2) for at in (now, then))
    moves = (abs(after - before) > 0) & np.array([[not _PAST.search(words_of(c))] for c in values])
    actions = {column: values[column] for column in roles["action"] if column in values}
    by = [np.ones(len(now)), *(action[now] for action in actions.values())]
    moved = {c for c, x in values.items() if _misfit(x[then], x[now], *by) < 0.98 * rough[c]}

    def is_echo(column: str, own: Array) -> bool:
        """What an action was chosen by fits it too, but is smooth, or is all that it moves."""
        for name, action in actions.items() if moved & smooth - {column} else ():
            is_meter = np.nansum(own * action) > 0 and rough[column] > 0.98 * rough[name]
            fits = [action[now] ** n for n in ([1] if column in smooth else range(4))]
            if (is_meter or column not in smooth) and _misfit(own[now], *fits) < 0.1:
                return True
        is_paid = _misfit(own[then] - own[now], reward[then] - reward[now]) < 0.15
        is_paid &= column not in smooth or _misfit(own, reward) < 0.15
        return is_paid or any(_misfit(own, other) < 1e-3 for other in (reward, *actions.values()))

    def why_not(column: str) -> str:
        own, name, size = values.get(column), words_of(column), cells.text(column).n_unique()
        if column in outcomes and not ahead.get(column):
            return "an outcome, by its name"
        if cells.is_date(column) or cells.is_time_of_day(column):
            return "a time"
        if column not in cells.table.header:
            return "no name of its own"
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
        steps = np.diff(own[order.rows])[~order.starts[1:] | ("stream" not in roles)]
        if "time" in roles and size > 20 and count >= 200 and not (steps < 0).any():
            return "a running total"
        if not ahead.get(column) and is_echo(column, own):
            return "a copy of the reward or the action, or nearly"
        told = after - before * bool(re.search("change|delta|diff|rise", name))
        error, share = (1, 0.7) if is_outcome(column) and not ahead.get(column) else (0.01, 0.9)
        foretells = moves & (abs(own[now] - told) < error * abs(after - before))
        if (foretells.sum(1) > share * moves.sum(1).clip(10)).any():
            return "an outcome, as it tells a column's next value"
        return ""

    found = {"several columns have that name": sorted(cells.disputed)} if cells.disputed else {}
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
