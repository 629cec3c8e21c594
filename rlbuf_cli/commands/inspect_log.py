"""rlbuf inspect LOG"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from rlbuf.core.errors import FormatError, InputError
from rlbuf.readers.steps.steps_table import hint_for
from rlbuf.recsys.logs.summary import summarize
from rlbuf.recsys.reading import LogFormat, read_log
from rlbuf.recsys.reading.names import is_header_of_a_log
from rlbuf.training.spec.data_options import data_source, is_about_data
from rlbuf.training.spec.validation import validate

from ..terminal.charts import histograms
from ..terminal.output import number, pairs, plain
from ..terminal.progress import Display


def report_on(path: Path, assignments: Sequence[str]) -> dict[str, Any]:
    if others := [text for text in assignments if not is_about_data(text)]:
        raise InputError(f"--set {others[0]} does not say how to read {path}. Leave it out.")
    source = data_source(assignments)
    with source.locating():
        format = validate(LogFormat, source.get("data") or {}, ("data",), "reading a log")
    try:
        with Display():
            log = read_log(path, format)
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
    out.print(histograms(report["histograms"], out))
