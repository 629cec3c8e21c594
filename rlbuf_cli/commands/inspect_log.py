"""rlbuf inspect LOG"""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.columns import Columns
from rich.console import Console, Group
from rich.progress import Progress
from rich.text import Text

from rlbuf.core.errors import FormatError, InputError
from rlbuf.readers.steps.steps_table import hint_for
from rlbuf.recsys.logs.summary import summarize
from rlbuf.recsys.reading import LogFormat, read_log
from rlbuf.recsys.reading.names import is_header_of_a_log
from rlbuf.training.spec.source import read_assignment

from ..terminal.charts import histogram
from ..terminal.output import console, number, pairs, plain

CHART_WIDTH = 56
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
            known = ", ".join(f"data.{key}" for key in keys)
            raise InputError(f"--set {name} does not bear on how a log is read. These do: {known}.")
    return LogFormat(**settings)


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
    except FormatError as error:
        raise InputError(
            f"{error}{hint_for(path, is_header_of_a_log) * (error.key == ('columns',))}"
        ) from None
    return dict(summarize(path, log))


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
