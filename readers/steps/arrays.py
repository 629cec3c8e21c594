"""A table's rows as the arrays of steps. A hole costs only the steps that touch it."""

import numpy as np

from rlbuf.buffers.files.boundaries import lingers
from rlbuf.buffers.files.foreign import PIECES
from rlbuf.buffers.files.roles import FLAGS
from rlbuf.core.data import MASK, Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed

from .cells import Cells
from .reading import Reading

_BINARY = {*FLAGS, MASK}


def _actions(cells: Cells, columns: list[str], acts: Array) -> dict[str, Array]:
    parts = []
    for column in columns:
        values = cells.values(column)[acts]
        is_whole = (values == values.round()).all() and abs(values).max() < 2**31
        values = values.astype(np.int64 if is_whole else np.float32)
        parts.append(values[:, 0] if column in cells.categories else values)
    if len(parts) == 1 and parts[0].dtype == np.int64 and parts[0].size == len(parts[0]):
        return {"action": parts[0].ravel()}
    if not cells.categories.keys() & columns:
        joined = np.hstack(parts)
        return {"action": joined if joined.dtype == np.int64 else joined.astype(np.float32)}
    return {f"action/{index}": part for index, part in enumerate(parts)}


def _values(reading: Reading) -> dict[str, Array]:
    """Puts the rows in order, and gives (rows, width) for each role that has values."""
    cells, roles, order, reward = reading.cells, reading.roles, reading.order, reading.reward()
    cells.keep(order.rows)
    obs, next_obs, reward = roles.get("obs", []), roles.get("next_obs", []), reward[order.rows]
    if next_obs and len(next_obs) != len(obs):
        raise FormatError(f"it has {len(obs)} columns for obs, and {len(next_obs)} for next_obs.")
    for now, then in zip(obs, next_obs, strict=False):
        if now not in cells.known and cells.is_text(now):  # a last state may be new
            cells.categories[now] = sorted({*cells.words(now), *cells.words(then)})
    found = {"obs": cells.observations(obs)}
    found |= {"next_obs": cells.observations(next_obs, obs)} if next_obs else {}
    if "reward" in roles and not reading.is_series:  # a last penalty or a jackpot is no sentinel
        plain = cells.number(roles["reward"][0], sentinels_too=True)
        is_last = _next(order.starts) & (~order.starts | (plain > 0))
        reward = np.where(is_last | reading.endings(), plain, reward)
    found |= {"reward": reward[:, None]} if "reward" in roles or reading.formula else {}
    found |= {r: cells.number(roles[r][0])[:, None] for r in roles.keys() & {"propensity"}}
    return found | {r: np.hstack([*map(cells.flags, roles[r])]) for r in roles.keys() & _BINARY}


def _next(values: Array) -> Array:
    return np.roll(values, -1, 0)


def _count_faults(reading: Reading, count: int, holes: Array) -> None:
    """Of the `count` rows that the table had. When most are bad, it has been misunderstood."""
    cells, roles, order, example = reading.cells, reading.roles, reading.order, ""
    parts = (roles[role] for role in roles.keys() - {"time", "step", "episode", "stream"})
    columns = sorted(set(reading.reads).union(*parts))
    bad = {column: cells.unreadable(column) for column in columns} | {"": holes & False}
    if worst := max(reversed(bad), key=lambda column: (bad[column] & holes).sum()):
        example = f" ({cells.first(worst, bad[worst] & holes)})"
    if 2 * holes.sum() > len(holes):
        raise FormatError(f"most rows cannot be read{example}. Mend them, or change data.map.")
    faults = {
        f"with a cell that cannot be read{example}": (holes & np.any([*bad.values()], 0)).sum(),
        "with no id, no time or another's time": order.lost.sum(),
        "after a gap": (order.breaks & ~order.starts).sum(),
        "repeated": count - order.lost.sum() - len(holes),
    }
    if found := [f"{n:,} row{'s' * int(n > 1)} {what}" for what, n in faults.items() if n]:
        reading.said.append(f"It has {'; '.join(found)}. Only steps that touch a hole are lost.")


def arrays_of(reading: Reading) -> dict[str, Array]:
    cells, roles, order, count = reading.cells, reading.roles, reading.order, len(reading.cells)
    values, starts, lasts = _values(reading), order.starts, _next(order.starts)
    ended = reading.endings() & (lasts | (not lingers(reading.endings(), lasts)))
    # An episode's last row may hold only the observation at which it ended.
    finals = lasts & ~starts & np.all([cells.text(column) == "" for column in roles["action"]], 0)
    finals &= "next_obs" not in roles and 2 * finals.sum() > starts.sum()
    for column in roles.get("reward", ()) if not reading.is_series else ():
        problem = "in a row with no action. Add it to the reward of the row before"
        cells.refuse(column, finals & (abs(values["reward"][:, 0]) > 0), problem)
    finals |= any(reading.reads.values()) & (lasts | ended)
    for role in values.keys() & FLAGS[:3]:  # which may stand on that row
        values[role][_next(finals & (values[role][:, 0] == 1))] = 1
    closes = lasts | (ended & (finals | ~_next(finals)))
    goes_on, obs = ~closes & ~_next(order.breaks), values["obs"]
    following = values.get("next_obs", np.where(goes_on[:, None], _next(obs), np.nan))
    parts = [*map(cells.values, roles["action"]), *(values[r] for r in values if r != "next_obs")]
    holes: Array = np.any([np.isnan(part).any(1) for part in parts], 0) & ~finals
    has_next = np.asarray(~np.isnan(following).any(1))
    _count_faults(reading, count, holes)
    if not (kept := ~holes & ~finals & (has_next | ended | (not reading.is_series))).any():
        raise FormatError("no row has an action, a reward and a row that follows it.")
    arrays = {r: own[kept] == 1 if r in _BINARY else own[kept] for r, own in values.items()}
    arrays |= {role: arrays[role][:, 0] for role in arrays.keys() - {"obs", "next_obs", MASK}}
    arrays |= _actions(cells, roles["action"], kept)
    if MASK in arrays:
        _check_mask(cells, roles["action"], arrays[MASK], kept)
    is_damaged = holes | order.breaks | (goes_on & ~has_next) | reading.is_series
    is_even = has_next.all() if "next_obs" in roles else (finals == lasts & finals.any()).all()
    if is_damaged.any() or not is_even:
        episode, stops = closes.cumsum() - closes, ~(goes_on & has_next & _next(kept))
        is_end = ended if reading.is_series else closes
        is_cut = stops & ~is_end & ~(goes_on & _next(finals & is_end))
        is_piece = np.isin(episode, episode[is_damaged])
        arrays[PIECES] = np.column_stack([is_piece, is_cut, ~has_next])[kept]
        arrays["next_obs"] = np.where(has_next[:, None], following, obs)[kept]
        arrays["lengths"] = np.diff(np.flatnonzero(stops[kept]), prepend=-1)
    else:
        arrays["obs"] = obs
        arrays["lengths"] = np.diff(np.flatnonzero(starts[kept]), append=kept.sum())
    return dict(sorted(arrays.items()))


def _check_mask(cells: Cells, columns: list[str], mask: Array, acts: Array) -> None:
    """Text has no order of its own, so the flags may be in another than its categories."""
    if len(columns) == 1 and len(known := cells.categories.get(columns[0], ())) == mask.shape[1]:
        is_barred = acts.copy()
        is_barred[acts] = ~mask[np.arange(len(mask)), cells.codes(columns[0])[acts]]
        cure = f"In data.map.{MASK}, give the flags in the order {listed(known)}"
        cells.refuse(columns[0], is_barred, f"which the row's mask forbids. {cure}")
