"""The description and audit of a buffer's file, which `rlbuf inspect` prints."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from rlbuf.core.data import MASK, Array, State
from rlbuf.core.findings import Finding

from ..files.archive import CHUNK_BYTES, Archive, StandIn
from ..files.file_rows import FileRows, open_rows
from ..files.foreign import ForeignRows
from ..files.roles import Names
from ..files.rows import interpreting
from ..files.saver import PROBABILITY, SIDE
from ..storage.layout import flat
from . import actions
from .actions import MIN_ROWS
from .advice import Tally, advised
from .episodes import Episodes
from .histograms import Histogram, histogram, histogram_of, range_of
from .values import FieldScan, hash_rows

_ROWS_AT_ONCE = 1 << 18
_ORDER = ("obs", "action", "reward", "next_obs", "terminated", "truncated", "stream", "extras")
MAX_HASHED_ROWS = 2_000_000
"""Repeats are looked for among this many of the oldest rows, to bound the memory."""
COLLAPSED_SHARE = 0.01


class Summary(TypedDict, total=False):
    """It is filled in as the file is read, and has every key by the time it is returned."""

    kind: str
    path: str
    source: str | None
    names: Mapping[str, str] | None
    rows: int
    first_id: int
    capacity: int | None
    n_step: int | None
    gamma: float | None
    sampler: State | None
    view: State | None
    histograms: dict[str, Histogram]
    findings: list[Finding]
    episodes: int
    is_series: bool
    endings: dict[str, int]
    streams: int
    returns: dict[str, float] | None
    lengths: dict[str, float] | None
    fields: dict[str, State]
    priorities: dict[str, float] | None
    memory: dict[str, int]


def summarize(
    path: Path | StandIn, names: Names | None = None, bounds: tuple[float, float] | None = None
) -> Summary:
    """`names` maps roles to another's arrays. `bounds` are the actions', if the file has none."""
    with Archive(path) as archive, interpreting(archive):
        rows, state = open_rows(archive, names)
        notes = state.get("notes", {})
        source = None
        if {"env", "agent", "step"} <= notes.keys():
            source = f"{notes['agent']} on {notes['env']}, at step {notes['step']}"
        report: Summary = {
            "kind": "buffer",
            "path": str(path),
            "source": source,
            "names": rows.names and notes.get("names", rows.names),
            "rows": rows.count,
            "is_series": bool(notes.get("table", {}).get("series")),
            "first_id": rows.first_id,
            "capacity": state.get("capacity"),
            "n_step": state.get("n_step"),
            "gamma": state.get("gamma"),
            "sampler": state.get("sampler"),
            "view": state.get("view"),
            "histograms": {},
            "findings": [advised(code, text, Tally()) for code, text in rows.doubts],
        }
        scans = _scan(report, rows)
        _add_fields(report, rows, scans, list(state.get("columns", ())))
        _check_actions(report, rows, scans, notes.get("action_space"), bounds)
        _add_priorities(report, archive, rows.count)
        held = state.get("nbytes", sum(field["bytes"] for field in report["fields"].values()))
        report["memory"] = {"bytes": held, "file_bytes": os.path.getsize(path)}
    report["findings"].sort(key=lambda found: found["severity"])
    return report


def _scan(report: Summary, rows: FileRows) -> dict[str, FieldScan]:
    """One pass over every field. Where observations are stored once, their numbers are hashes."""
    scans = {field.name: FieldScan() for field in rows.fields}
    step = max(1, min(_ROWS_AT_ONCE, CHUNK_BYTES // max(1, sum(f.nbytes for f in rows.fields))))
    readers = {name: rows.column(name, step) for name in scans}
    episodes = Episodes(starts_are_known=not rows.has_wrapped)
    kept: list[Array] = []
    for start in range(0, rows.count, step):
        chunk = {name: next(reader) for name, reader in readers.items()}
        obs, next_obs, rest = hashes = np.zeros((3, len(chunk["reward"])), np.uint64)
        for name, values in chunk.items():
            scans[name].add(values)
            role = {"obs": 0, "next_obs": 1, "action": 2, "reward": 2}.get(name.partition("/")[0])
            if role is not None:
                hashes[role] += hash_rows(values, name.removeprefix("next_"))
        if start < MAX_HASHED_ROWS:
            kept.append(np.stack([obs, obs + rest + next_obs * np.uint64(0x9E3779B97F4A7C15)]))
        if rows.references is not None:
            obs, next_obs = rows.references[start : start + step, -2:].T.astype(np.uint64)
        elif isinstance(rows, ForeignRows):
            chunk["is_whole"] = ~rows.is_piece[start : start + step]
        episodes.add(chunk, obs, next_obs)

    report["episodes"], report["endings"], report["streams"] = episodes.counts()
    names: tuple[Literal["returns", "lengths"], ...] = ("returns", "lengths")
    for name, values in zip(names, episodes.whole(), strict=True):
        stats = range_of([values]).to_json()
        report[name] = stats | {"count": len(values)} if stats else None
        report["histograms"][f"Episode {name}"] = histogram_of(values)
    if kept:
        states_recur = _check_repeats(report, rows, scans, np.concatenate(kept, 1))
        in_order = rows.names is None or "stream" in rows.names
        report["findings"] += episodes.findings(in_order, states_recur, rows.derives_next_obs)
    return scans


def _check_repeats(
    report: Summary, rows: FileRows, scans: Mapping[str, FieldScan], hashes: Array
) -> bool:
    """Returns whether states recur by nature: they are discrete, and few for this many rows."""
    assert rows.schema is not None
    states, transitions = np.sort(hashes, axis=1)
    distinct = 1 + np.count_nonzero(states[1:] != states[:-1])
    is_discrete = all(scans[field.name].span.whole for field in flat(rows.schema.obs))
    repeats = np.count_nonzero(transitions[1:] == transitions[:-1])
    # Many states, each of which always goes the same way, have been copied rather than revisited.
    has_one_way = len(states) - repeats < 1.05 * distinct
    are_copies = not is_discrete and distinct >= MIN_ROWS and has_one_way
    states_recur = distinct < (0.9 if is_discrete else 0.25) * len(states) and not are_copies
    if not states_recur and repeats >= 0.01 * len(states) and repeats > 1:
        later = np.ones(len(states), bool)
        later[np.unique(hashes[1], return_index=True)[1]] = False
        text = f"{repeats:,} of {len(states):,} rows repeat an earlier one exactly."
        report["findings"].append(advised("duplicate_rows", text, Tally([later])))
    return bool(states_recur)


def _add_fields(
    report: Summary, rows: FileRows, scans: dict[str, FieldScan], columns: list[str]
) -> None:
    archive, found = rows.archive, report["findings"]
    fields = {f.name: (f.shape, f.dtype, f.nbytes * rows.count) for f in rows.fields}
    # Where next_obs is stored once, its member holds only the few that no obs repeats.
    sides = {}
    if rows.schema is not None and rows.references is not None:
        sides = {f"next_{f.name}": f"{SIDE}/{f.name}" for f in flat(rows.schema.obs)}
    for name, source in ({name: name for name in columns} | sides).items():
        member, scans[name] = archive.member(source), FieldScan(archive.chunks(source))
        fields[name] = (member.shape[1:], member.dtype, member.nbytes)
    report["fields"] = {}
    for name in sorted(fields, key=lambda name: _ORDER.index(name.partition("/")[0])):
        (shape, dtype, nbytes), scan = fields[name], scans[name]
        entry = {"shape": list(shape), "dtype": dtype.name, "bytes": nbytes}
        report["fields"][name] = entry | ({} if name in sides else scan.span.to_json())
        if scan.span.non_finite:
            tally = scan.non_finite
            tally.rows = [] if name in sides else tally.rows
            text = f"{name} holds {scan.span.non_finite:,} values that are NaN or infinite."
            found.append(advised("non_finite", text, tally, certain=True))
        is_input = name.partition("/")[0] in ("obs", "action") and nbytes
        if is_input and rows.count >= MIN_ROWS and not scan.varies:
            text = f"{name} is the same in every row."
            found.append(advised("constant_field", text, Tally.everything(rows.count)))
        if name in ("reward", "action"):
            report["histograms"][f"{name.capitalize()}s"] = histogram(rows.column(name), scan.span)
    if rows.count < MIN_ROWS or any(other["code"] == "no_reward" for other in found):
        return
    if scans["reward"].span.low == scans["reward"].span.high == 0:
        found.append(advised("no_reward", "Every reward is 0.", Tally.everything(rows.count)))


def _check_actions(
    report: Summary,
    rows: FileRows,
    scans: Mapping[str, FieldScan],
    space: State | None,
    given: tuple[float, float] | None,
) -> None:
    if rows.schema is None or (report["view"] or {}).get("kind") == "history":
        return
    noted = {name: (low, high) for name, low, high in actions.bounds_in(space)} if space else {}
    if {"action", f"obs/{MASK}"} <= scans.keys() and scans[f"obs/{MASK}"].span.count:
        columns = (rows.column(name, 1 << 12) for name in ("action", f"obs/{MASK}"))
        report["findings"] += actions.check_masks(next(columns), next(columns), space)
    for field in flat(rows.schema.action):
        bounds = (np.array(given[0]), np.array(given[1])) if given else noted.get(field.name)
        if field.nbytes and scans[field.name].span.count:
            span = scans[field.name].span
            report["findings"] += actions.check(field, rows.column(field.name), span, bounds)


def _add_priorities(report: Summary, archive: Archive, count: int) -> None:
    report["priorities"] = None
    if PROBABILITY not in archive.members or not count:
        return

    def rates() -> Iterator[Array]:
        return (chunk * count for chunk in archive.chunks(PROBABILITY))

    span = range_of(rates())
    stats = span.to_json()
    effective = count / (stats["std"] ** 2 + stats["mean"] ** 2)  # 1 / sum of squared chances
    report["priorities"] = {"min": span.low, "max": span.high, "effective_rows": effective}
    report["histograms"]["Chance of being drawn, times uniform"] = histogram(rates(), span)
    if count >= MIN_ROWS and effective < max(COLLAPSED_SHARE * count, 2):
        heavy = Tally(chunk >= span.high / 10 for chunk in rates())
        text = f"The effective sample size is {effective:,.1f} of {count:,} rows."
        report["findings"].append(advised("priority_collapse", text, heavy))
