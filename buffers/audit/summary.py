"""The description of a saved buffer that `rlbuf inspect` prints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Array
from ..files.archive import Archive, FormatError
from ..files.rows import SavedRows, interpreting
from ..files.saving import PROBABILITY, SIDE, STATE
from ..storage.kernels import NO_STREAM
from ..storage.layout import flat
from .histograms import histogram, histogram_of, range_of

_ROWS_AT_ONCE = 1 << 18
_ORDER = ("obs", "action", "reward", "next_obs", "terminated", "truncated", "stream", "extras")


def summarize(path: Path) -> dict[str, Any]:
    with Archive(path) as archive, interpreting(archive):
        rows = SavedRows(archive)
        if STATE not in archive.members:
            raise FormatError(f"{path} is one segment of a checkpoint: give the run's buffer.npz")
        state = archive.json(STATE)
        notes = state["notes"]
        source = None
        if {"env", "agent", "step"} <= notes.keys():
            source = f"{notes['agent']} on {notes['env']}, at step {notes['step']}"
        report: dict[str, Any] = {
            "kind": "buffer",
            "path": str(path),
            "source": source,
            "rows": rows.count,
            "first_id": rows.first_id,
            **{key: state[key] for key in ("capacity", "n_step", "gamma", "sampler", "view")},
            "memory": {"bytes": state["nbytes"], "file_bytes": path.stat().st_size},
            "histograms": {},
            "findings": [],
        }
        _add_episodes(report, rows)
        _add_fields(report, rows, list(state.get("columns", ())))
        _add_priorities(report, archive, rows.count)
    return report


def _add_fields(report: dict[str, Any], rows: SavedRows, columns: list[str]) -> None:
    archive = rows.archive
    members = {name: name for name in (*(field.name for field in rows.fields), *columns)}
    if rows.schema is not None and rows.references is not None:
        members |= {f"next_{f.name}": f"{SIDE}/{f.name}" for f in flat(rows.schema.obs)}
    report["fields"] = {}
    for name in sorted(members, key=lambda name: _ORDER.index(name.partition("/")[0])):
        member, span = archive.member(members[name]), range_of(archive.chunks(members[name]))
        field = {
            "shape": list(member.shape[1:]),
            "dtype": member.dtype.name,
            "bytes": member.nbytes,
        }
        # Where next_obs is stored once, its member holds only the few that no obs repeats.
        report["fields"][name] = field | (span.to_json() if members[name] == name else {})
        if span.non_finite:
            message = f"{name} holds {span.non_finite:,} values that are NaN or infinite."
            report["findings"].append(
                {"code": "non_finite", "severity": "error", "message": message}
            )
        if name in ("reward", "action"):
            report["histograms"][f"{name.capitalize()}s"] = histogram(archive.chunks(name), span)


def _add_priorities(report: dict[str, Any], archive: Archive, count: int) -> None:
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


def _add_episodes(report: dict[str, Any], rows: SavedRows) -> None:
    """Once rows are gone, a stream's first episode may lack its start, and is not whole."""
    endings = {"terminated": 0, "truncated": 0}
    # Each stream's open episode: its return, its length, and whether its start was seen.
    tails: dict[int, tuple[float, int, bool]] = {}
    returns, lengths = [np.zeros(0)], [np.zeros(0, np.int64)]
    names = ("stream", "reward", "terminated", "truncated") if rows.schema else ()
    for chunk in zip(*(rows.archive.chunks(name, _ROWS_AT_ONCE) for name in names), strict=True):
        order = np.argsort(chunk[0], kind="stable")
        stream, reward, terminated, truncated = (column[order] for column in chunk)
        ended = terminated | truncated
        endings["terminated"] += int(terminated.sum())
        endings["truncated"] += int((truncated & ~terminated).sum())

        opens_stream = np.append(True, stream[1:] != stream[:-1])
        starts = np.flatnonzero(opens_stream | np.append(True, ended[:-1]))
        totals = np.add.reduceat(reward.astype(np.float64), starts)
        sizes = np.diff(starts, append=len(stream))
        closed, whole = ended[starts + sizes - 1], stream[starts] >= 0
        for piece in np.flatnonzero(opens_stream[starts]):
            key = int(stream[starts[piece]])
            total, size, seen = tails.get(key, (0.0, 0, rows.first_id == 0))
            totals[piece] += total
            sizes[piece] += size
            whole[piece] &= seen
            tails[key] = (0.0, 0, True)
        for piece in np.flatnonzero(~closed):
            tails[int(stream[starts[piece]])] = (totals[piece], sizes[piece], whole[piece])
        returns.append(totals[closed & whole])
        lengths.append(sizes[closed & whole])

    tails.pop(NO_STREAM, None)  # such rows follow no other, so they leave no episode open
    report["episodes"] = sum(endings.values())
    report["endings"] = endings | {"open": sum(bool(size) for _, size, _ in tails.values())}
    report["streams"] = len(tails)
    for name, pieces in (("returns", returns), ("lengths", lengths)):
        values = np.concatenate(pieces)
        stats = range_of([values]).to_json()
        report[name] = stats | {"count": len(values)} if stats else None
        report["histograms"][f"Episode {name}"] = histogram_of(values)
