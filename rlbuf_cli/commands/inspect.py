"""rlbuf inspect"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.columns import Columns
from rich.console import Console, Group
from rich.text import Text

from rlbuf.buffers import FormatError
from rlbuf.buffers.audit.summary import summarize
from rlbuf.buffers.storage.memory import format_bytes

from ..errors import InputError
from ..terminal.charts import histogram
from ..terminal.output import columns, console, count, number, pairs, plain, print_json

CHART_WIDTH = 56


def inspect(path: Path, check: bool, as_json: bool, assignments: Sequence[str] = ()) -> int:
    if os.path.isfile(path / "buffer.npz"):
        path = path / "buffer.npz"
    elif os.path.isdir(path):
        raise InputError(f"{path} is a folder with no buffer.npz. Give a saved buffer or a log.")
    if _is_buffer(path):
        report, show = _report_on(path, assignments), _show
    else:
        from . import inspect_log  # which imports polars

        report, show = inspect_log.report_on(path, assignments), inspect_log.show
    if as_json:
        print_json(report)
    else:
        out = console()
        show(report, out)
        _show_findings(report["findings"], out)
    return int(check and any(finding["severity"] == "error" for finding in report["findings"]))


def _is_buffer(path: Path) -> bool:
    if path.suffix.lower() == ".npz":
        return True
    # The log reader says what to do with a workbook; and a look into a pipe would use it up.
    if path.suffix.lower() in (".xlsx", ".ods", ".zip") or not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(4) == b"PK\x03\x04"
    return False


def _report_on(path: Path, assignments: Sequence[str]) -> dict[str, Any]:
    if assignments:
        raise InputError(f"--set says how to read a log, and {path} is a buffer. Leave it out.")
    try:
        return summarize(path)
    except FormatError as error:
        raise InputError(f"{str(error).rstrip('.')}.") from None
    except OSError as error:
        raise InputError(f"cannot read the buffer {path}: {error.strerror}.") from None


def _settings(part: dict[str, Any]) -> str:
    settings = ", ".join(
        f"{k} {v}" for k, v in part.items() if k not in ("kind", "table") and v is not None
    )
    return str(part["kind"]) + (f" ({settings})" if settings else "")


def _spread(stats: dict[str, Any]) -> str:
    return f"mean {number(stats['mean'])}, from {number(stats['min'])} to {number(stats['max'])}"


def _overview(report: dict[str, Any]) -> list[tuple[str, object]]:
    rows, capacity, endings = report["rows"], report["capacity"], report["endings"]
    held = f"{rows:,} of {capacity:,} ({rows / capacity:.0%} full)"
    if report["first_id"]:
        held += f"; {report['first_id']:,} earlier ones are gone"
    lines: list[tuple[str, object]] = [("rows", held)]
    if report["source"]:
        lines.insert(0, ("from", report["source"]))
    lines.append((
        "episodes",
        f"{report['episodes']:,} ended ({endings['terminated']:,} terminated, "
        f"{endings['truncated']:,} truncated), {endings['open']:,} open, "
        f"in {count(report['streams'], 'stream')}",
    ))  # fmt: skip
    if report["returns"]:
        whole = count(report["returns"]["count"], "whole episode")
        lines.append(("returns", f"{_spread(report['returns'])} over {whole}"))
        lines.append(("lengths", _spread(report["lengths"])))
    lines.append(("sampler", _settings(report["sampler"])))
    if priorities := report["priorities"]:
        lines.append((
            "priorities",
            f"{number(priorities['min'])} to {number(priorities['max'])} times uniform; "
            f"as varied as {priorities['effective_rows']:,.0f} equally likely rows",
        ))  # fmt: skip
    view = f", {_settings(report['view'])}" if report["view"] else ""
    lines.append(("read as", f"{report['n_step']}-step returns, gamma {report['gamma']}{view}"))
    memory = report["memory"]
    used = format_bytes(memory["bytes"]) + (
        f" ({format_bytes(memory['bytes'] / rows)} a row)" if rows else ""
    )
    return [*lines, ("memory", f"{used}; {format_bytes(memory['file_bytes'])} on disk")]


def _show(report: dict[str, Any], out: Console) -> None:
    out.print(plain(report["path"], "bold"), soft_wrap=True)
    out.print(pairs(*_overview(report)))

    statistics = ("min", "mean", "max", "sd")
    table = columns("field", "shape", "dtype", *statistics, "size", right=(*statistics, "size"))
    for name, field in report["fields"].items():
        shape = " x ".join(map(str, field["shape"])) or "-"
        figures = [field.get(key) for key in ("min", "mean", "max", "std")]
        table.add_row(
            plain(name, "cyan"), shape, field["dtype"],
            *("" if figure is None else number(figure) for figure in figures),
            format_bytes(field["bytes"]),
        )  # fmt: skip
    if report["fields"]:
        out.print()
        out.print(table)

    width = min(CHART_WIDTH, out.width)
    charts = [
        Group(Text(), plain(title, "bold"), histogram(bins["edges"], bins["counts"], out, width))
        for title, bins in report["histograms"].items()
        if len(bins["counts"]) > 1
    ]
    if charts:
        out.print(Columns(charts, padding=(0, 4)))


def _show_findings(findings: list[dict[str, Any]], out: Console) -> None:
    for finding in findings:
        style = {"error": "bold red", "info": "dim"}.get(finding["severity"], "bold yellow")
        out.print()
        label = f"{finding['severity']} {finding['code']}: "
        out.print(Text.assemble((label, style), plain(finding["message"])))
