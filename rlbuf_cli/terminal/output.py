"""Consoles on which users' text stays text, and the rule that stdout holds only results."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

PIPE_WIDTH = 120

Facts = Mapping[str, Any]
Row = tuple[str, object]
Shown = Iterator[RenderableType]


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = PIPE_WIDTH if not stream.isatty() and "COLUMNS" not in os.environ else None
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)


def show(result: str | Iterable[RenderableType]) -> None:
    """A document as it is; or parts, among which a string is a line that is never wrapped."""
    if isinstance(result, str):
        sys.stdout.write(result)
        return
    out, parts = console(), Group(*(unwrapped(p) if isinstance(p, str) else p for p in result))
    if out.is_terminal:
        return out.print(parts, crop=False)
    with out.capture() as captured:
        out.print(parts, crop=False)
    sys.stdout.write(re.sub(r"(?m) +$", "", captured.get()))  # the blanks that pad a table's lines


def plain(value: object, style: str = "", lines: bool = False) -> Text:
    """Text that is never markup, with any characters that could drive a terminal spelled out."""
    spelled = (
        c if c.isprintable() or (lines and c == "\n") else c.encode("unicode_escape").decode()
        for c in str(value)
    )
    return Text("".join(spelled), style)


def unwrapped(value: object, style: str = "") -> Text:
    """So that paths and commands in it can be copied."""
    text = plain(value, style)
    text.no_wrap, text.overflow = True, "ignore"
    return text


def say(label: str, style: str, message: object, on: Console | None = None) -> None:
    """One message, not wrapped."""
    text = Text.assemble((f"{label}: ", style), plain(message, lines=True))
    (on or console(stderr=True)).print(text, soft_wrap=True)


def print_json(value: object) -> None:
    """With null for each number that is not finite."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None)))


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Whatever users' code prints meanwhile, from Python or from C, counts as a message."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        with contextlib.suppress(OSError, AttributeError, TypeError):
            import ctypes

            ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def pairs(*rows: Row) -> Table:
    """Labels and their values."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(plain(label), value if isinstance(value, Text) else plain(value))
    return table


def columns(*headings: str, right: Sequence[str] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(
            plain(heading), justify="right" if heading in right else "left", overflow="fold"
        )
    return table


def of_findings(findings: Iterable[Facts]) -> Shown:
    for finding in findings:
        style = {"error": "bold red", "info": "dim"}.get(finding["severity"], "bold yellow")
        label = f"{finding['severity']} {finding['code']}: "
        yield from ("", Text.assemble((label, style), plain(finding["message"])))
        if "harm" in finding:
            rows, is_cut = finding["rows"], finding["count"] > len(finding["rows"])
            where = [("  rows", ", ".join(map(str, rows)) + ", ..." * is_cut)] * bool(rows)
            yield pairs(
                *where, ("  why it harms", finding["harm"]), ("  usual cause", finding["cause"])
            )


def span(interval: Iterable[float]) -> str:
    return " to ".join(map(number, interval))


def number(value: float | None) -> str:
    """About four significant digits, with an exponent only at the extremes."""
    if value is None:
        return ""
    if isinstance(value, int):
        return f"{value:,}"
    if 1000 <= (size := abs(value)) < 1e10:
        return f"{value:,.0f}"
    return f"{value + 0.0:.4g}" if 1e-3 <= size < 1000 else f"{value + 0.0:.3g}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"
