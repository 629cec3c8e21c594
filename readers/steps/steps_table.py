"""CSV, Parquet and JSON Lines files with a row for each step."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from rlbuf.buffers.files.archive import writing
from rlbuf.buffers.files.file_rows import NOTES
from rlbuf.buffers.files.roles import ENDS, FLAGS, Names
from rlbuf.core.data import MASK, Array, State
from rlbuf.core.errors import FormatError, naming
from rlbuf.core.findings import listed, quoted
from rlbuf.core.notes import note
from rlbuf.core.roles import simplified

from ..settings import StepsFile
from ..tables.table import header_of
from .cells import Cells
from .columns import Roles, StepsFormat, choose_roles, left_out, unclear

_OF_EPISODES = {*FLAGS, "episode", "episode_start", "step", "next_obs"}


def format_of(file: StepsFile, obs: Sequence[str] = ()) -> StepsFormat:
    """`obs` are a policy's columns. A table whose columns are given by name has a header."""
    given = {"obs": obs, **file.map}.values()
    mapped = tuple(n for own in given for n in ([own] if isinstance(own, str) else own or ()))
    is_named = file.header is None and not all(map(str.isdecimal, mapped))
    return StepsFormat(
        separator=file.separator,
        header=is_named or file.header,
        decimal=file.decimal,
        mapped=mapped,
    )


def holds_steps(file: StepsFile, recognizes: Callable[[list[str]], bool]) -> bool:
    """Whether a table is one of steps. `recognizes` knows the headers of another kind."""
    format = format_of(file)
    columns = header_of(Path(file.path), format)
    is_other = recognizes(columns)
    if format.mapped:
        is_there = bool({*map(simplified, format.mapped)} & {*map(simplified, columns)})
        return is_there or not (is_other and columns)
    with contextlib.suppress(FormatError):
        roles = choose_roles(columns, {})
        return not is_other and bool(roles.keys() & {"obs", "action", "reward", "propensity"})
    return not is_other


def hint_for(path: Path, recognizes: Callable[[list[str]], bool]) -> str:
    """For a table that could not be read as something else."""
    columns = header_of(path, StepsFormat())
    return f"\nOr is it a table of steps? {unclear(columns, {})}" * (
        len(columns) > 1 and not recognizes(columns)
    )


@contextlib.contextmanager
def opened(file: StepsFile, trained: State | None) -> Iterator[tuple[Cells, Names]]:
    """The cells and the map, which gains the columns of a table that a policy was `trained` on."""
    path, trained = Path(file.path), trained or {}
    format = format_of(file, trained.get("roles", {}).get("obs", ()))
    cells = Cells(path, format, trained.get("categories", {}))
    spelled = set(map(simplified, cells.columns))
    before: Roles = {
        role: own
        for role, own in trained.get("roles", {}).items()
        if role in ("obs", MASK) or {*map(simplified, own)} <= spelled
    }
    with naming(path):
        names = {ENDS: trained.get(ENDS), **before, **file.map}
        renamed = choose_roles(cells.columns, names) if trained else {}
        for role in renamed.keys() & before.keys() & {"obs", "action"}:
            for old, new in zip(before[role], renamed[role], strict=False):
                if old in trained["categories"]:
                    cells.categories[new] = trained["categories"][old]
                else:
                    cells.numeric.add(new)
        yield cells, names


def convert(file: StepsFile, out: Path, trained: State | None, needs_obs: bool) -> Names:
    """Returns the map by which to read `out`. Without `needs_obs`, rows may have none."""
    with opened(file, trained) as (cells, names):
        roles = choose_roles(cells.columns, names)
        lacks_obs = needs_obs and "obs" not in roles and "obs" not in left_out(names)
        if "action" not in roles or lacks_obs:
            role = "action" if "action" not in roles else "obs"
            raise FormatError(f"no column is named as its {role}. {unclear(cells.columns, roles)}")
        arrays = _arrays(cells, roles)
    used = {column for own in roles.values() for column in own}
    if unused := [column for column in cells.table.header if column and column not in used]:
        note(f"{file.path}: columns not used: {listed(unused, 10)}.")
    for column in (*roles.get("obs", ()), *roles["action"]) if not trained else ():
        if known := cells.categories.get(column):
            note(f"{file.path}: {quoted(column)} is read as categories: {listed(known, 8)}.")
    shown = {
        role: ", ".join(own) if len(own) < 5 else f"{own[0]} to {own[-1]}"
        for role, own in roles.items()
    }
    if "next_obs" not in roles and len(arrays["obs"]) > arrays["lengths"].sum():
        shown["next_obs"] = "the following row"
    table = {
        "roles": roles | left_out(names),
        "categories": cells.categories,
        ENDS: names.get(ENDS),
    }
    with writing(out) as writer:
        writer.state(NOTES, {"names": shown, "table": table})
        for name, array in arrays.items():
            writer.array(name, array)
    return {ENDS: names.get(ENDS), "lengths": "lengths", MASK: MASK if MASK in roles else None}


def episode_starts(cells: Cells, roles: Roles) -> Array:
    """Puts each episode's rows together, in order, and flags the first of them."""
    count = len(cells.table.lines)
    steps = cells.number(roles["step"][0]) if "step" in roles else np.arange(count)
    starts, group = np.arange(count) == 0, np.zeros(count, np.int64)
    for column in (roles[role][0] for role in ("stream", "episode") if role in roles):
        cells.refuse(column, cells.is_empty(column), "so the row belongs to no episode")
        rows = pl.DataFrame({"id": cells.text(column), "group": group}).with_row_index()
        group = rows.select(pl.col("index").min().over("id", "group")).to_series().to_numpy()
    order = np.lexsort((steps, group)) if "episode" in roles else np.argsort(group, kind="stable")
    cells.keep(order)
    group, steps = group[order], steps[order]
    starts[1:] = group[1:] != group[:-1]
    goes_back = np.append(False, steps[1:] <= steps[:-1]) & ~starts
    if "episode" in roles and "step" in roles:
        cells.refuse(roles["step"][0], goes_back, "as in another row of its episode")
    elif goes_back.any() and not roles.keys() & {*FLAGS, "episode_start"}:
        note(
            f"No column names episodes, so a new one starts wherever {quoted(roles['step'][0])} "
            f"does not rise. That makes {(starts | goes_back).sum():,}."
        )
    for column in roles.get("episode_start", ()):
        starts |= cells.flags(column)[:, 0]
    return np.asarray(starts | goes_back)


def _actions(cells: Cells, columns: list[str], acts: Array) -> dict[str, Array]:
    parts = []
    for column in columns:
        if cells.is_text(column, words_too=True):
            parts.append(cells.codes(column, acts)[acts])
            continue
        values = cells.numbers(column, acts)[acts]
        is_whole = (values == values.round()).all() and abs(values).max() < 2**31
        parts.append(values.astype(np.int64 if is_whole else np.float32))
    if len(parts) == 1 and parts[0].dtype == np.int64 and parts[0].size == len(parts[0]):
        return {"action": parts[0].ravel()}
    if not cells.categories.keys() & columns:
        joined = np.hstack(parts)
        return {"action": joined if joined.dtype == np.int64 else joined.astype(np.float32)}
    return {f"action/{index}": part for index, part in enumerate(parts)}


def _arrays(cells: Cells, roles: Roles) -> dict[str, Array]:
    starts = episode_starts(cells, roles)
    if not roles.keys() & _OF_EPISODES:
        starts[:] = True
        note("No column marks episodes, so each row is one decision, with nothing after it.")
    # An episode's last row may hold only the observation at which it ended.
    lasts = np.append(starts[1:], True) & ~starts
    finals = lasts & np.all([(cells.text(c) == "").to_numpy() for c in roles["action"]], 0)
    if "next_obs" in roles or finals.sum() != starts.sum():
        finals[:] = False
    acts, obs = ~finals, roles.get("obs", [])
    arrays = {"lengths": np.diff(np.flatnonzero(starts[acts]), append=acts.sum())}
    if "next_obs" in roles and len(roles["next_obs"]) != len(obs):
        raise FormatError(
            f"it has {len(obs)} columns for obs, and {len(roles['next_obs'])} for next_obs."
        )
    for now, then in zip(obs, roles.get("next_obs", ()), strict=False):
        if now not in cells.categories and cells.is_text(now):  # a last state may be new
            both = pl.concat([cells.text(now), cells.text(then)]).str.normalize("NFC")
            cells.categories[now] = sorted(set(both.unique()))
    arrays["obs"] = cells.observations(obs)
    if "next_obs" in roles:
        arrays["next_obs"] = cells.observations(roles["next_obs"], obs)
    arrays |= _actions(cells, roles["action"], acts)
    for role in roles.keys() & {"reward", "propensity"}:
        values = cells.number(column := roles[role][0], acts)
        arrays[role] = values[acts]
        if role == "reward":
            problem = "in a row with no action. Add it to the reward of the row before"
            cells.refuse(column, finals & (abs(values) > 0), problem)
    for role in roles.keys() & {*FLAGS, MASK}:
        flags = np.hstack([cells.flags(column, acts) for column in roles[role]])
        if role in FLAGS[:3]:  # which may stand on the last observation's row
            flags[:-1] |= flags[1:] & finals[1:, None]
        arrays[role] = flags[acts] if role == MASK else flags[acts, 0]
    if MASK in arrays:
        _check_mask(cells, roles["action"], arrays[MASK], acts)
    return dict(sorted(arrays.items()))


def _check_mask(cells: Cells, columns: list[str], mask: Array, acts: Array) -> None:
    """Text has no order of its own, so the flags may be in another than its categories."""
    if len(columns) == 1 and len(known := cells.categories.get(columns[0], ())) == mask.shape[1]:
        is_barred = acts.copy()
        is_barred[acts] = ~mask[np.arange(len(mask)), cells.codes(columns[0], acts)[acts]]
        cure = f"In data.map.{MASK}, give the flags in the order {listed(known)}"
        cells.refuse(columns[0], is_barred, f"which the row's mask forbids. {cure}")
