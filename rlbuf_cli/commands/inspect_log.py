"""rlbuf inspect LOG"""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.columns import Columns
from rich.console import Console, Group
from rich.progress import Progress
from rich.text import Text

from rlbuf.recsys.reading import Log, LogError, LogFormat, read_log
from rlbuf.recsys.reading.model import Array
from rlbuf.training.errors import InputError, did_you_mean
from rlbuf.training.spec.source import read_assignment

from ..terminal.charts import histogram
from ..terminal.output import console, number, pairs, plain

CHART_WIDTH = 56
MOST_BARS = 12
LINE_SECONDS = 5.0  # between lines of progress in a pipe


def _value(key: str, text: str) -> Any:
    _, value = read_assignment(f"data.{key}={text}")
    return {"yes": True, "no": False}.get(text.lower(), value) if key == "header" else value


def _format(assignments: Sequence[str]) -> LogFormat:
    keys = [field.name for field in dataclasses.fields(LogFormat)]
    settings: dict[str, Any] = {"columns": {}}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write --set data.KEY=VALUE.")
        name = name.strip()
        if name.startswith("data.columns."):
            role = name.removeprefix("data.columns.")
            settings["columns"][role] = _value(f"columns.{role}", text)
        elif name.startswith("data.") and (key := name.removeprefix("data.")) in keys:
            value = _value(key, text)
            if key != "columns":
                settings[key] = value
            elif isinstance(value, dict):
                settings[key] |= value
            else:
                raise InputError(f"--set {assignment}: write it like '{{user: NAME, item: 2}}'.")
        else:
            hint = did_you_mean(name.removeprefix("data."), keys).replace(" '", " 'data.")
            raise InputError(f"--set {name} does not bear on how a log is read. {hint}")
    return LogFormat(**settings)


def _rating_bins(ratings: Array) -> dict[str, list[Any]]:
    edges, counts = np.unique(ratings, return_counts=True)
    if len(edges) > MOST_BARS:
        counts, edges = np.histogram(edges.astype(np.float64), 10, weights=counts)
    return {"edges": [float(f"{edge:.7g}") for edge in edges], "counts": counts.tolist()}


def _length_bins(lengths: Array) -> dict[str, list[Any]]:
    """Bins that double, since a few users have most of the rows. Each leaves out its end."""
    low, high = int(lengths.min()).bit_length() - 1, int(lengths.max()).bit_length()
    edges = 2 ** np.arange(low, high + 1)
    return {"edges": edges.tolist(), "counts": np.histogram(lengths, edges)[0].tolist()}


def _summarize(path: Path, log: Log) -> dict[str, Any]:
    lengths = np.bincount(log.user)
    means = {name: float(column.mean(dtype=np.float64)) for name, column in log.values.items()}
    histograms = {"History lengths": _length_bins(lengths)}
    if "rating" in log.values:
        histograms["Ratings"] = _rating_bins(log.values["rating"])
    return {
        "kind": "log",
        "path": str(path),
        "rows": len(log.user),
        "users": len(log.user_ids),
        "items": len(log.item_ids),
        "mean_rating": means.pop("rating", None),
        "responses": means,
        "columns": log.columns,
        "history_lengths": {
            "min": int(lengths.min()),
            "median": float(np.median(lengths)),
            "mean": float(lengths.mean()),
            "max": int(lengths.max()),
        },
        "histograms": histograms,
        "findings": log.findings,
    }


def report_on(path: Path, assignments: Sequence[str]) -> dict[str, Any]:
    format, messages = _format(assignments), console(stderr=True)
    due = time.monotonic() + LINE_SECONDS

    def advance(share: float) -> None:
        nonlocal due
        bar.update(task, completed=share)
        if bar.disable and time.monotonic() >= due:
            due = time.monotonic() + LINE_SECONDS
            messages.print(f"reading the log: {share:.0%}")

    try:
        with Progress(console=messages, transient=True, disable=not messages.is_terminal) as bar:
            task = bar.add_task("reading", total=1)
            log = read_log(path, format, progress=advance)
    except LogError as error:
        raise InputError(str(error)) from None
    return _summarize(path, log)


def show(report: dict[str, Any], out: Console) -> None:
    lengths = {key: number(value) for key, value in report["history_lengths"].items()}
    lines: list[tuple[str, object]] = [
        ("columns", ", ".join(f"{role} = {name}" for role, name in report["columns"].items())),
        *((key, number(report[key])) for key in ("rows", "users", "items")),
        ("histories", "median {median} rows, mean {mean}, from {min} to {max}".format(**lengths)),
    ]
    if report["mean_rating"] is not None:
        lines.append(("rating", f"mean {number(report['mean_rating'])}"))
    lines += [(name, f"mean {number(mean)}") for name, mean in report["responses"].items()]
    out.print(plain(report["path"], "bold"), soft_wrap=True)
    out.print(pairs(*lines))
    width = min(CHART_WIDTH, out.width)
    charts = [
        Group(Text(), plain(title, "bold"), histogram(bins["edges"], bins["counts"], out, width))
        for title, bins in report["histograms"].items()
    ]
    out.print(Columns(charts, padding=(0, 4)))
