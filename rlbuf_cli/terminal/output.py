"""Consoles on which users' text stays text, and the rule that stdout holds only results."""

import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

PIPE_WIDTH = 120


class _Trimmed:
    """The same output without the blanks that pad a table's lines."""

    def __init__(self, parts: list[ConsoleRenderable]) -> None:
        self.parts = parts

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        blanks = ""  # held back until something follows them on their line
        for part in self.parts:
            for text, style, _ in console.render(part, options):
                text = re.sub(r" +\n", "\n", blanks + text)
                shown = text.rstrip(" ")
                blanks = text[len(shown) :]
                yield Segment(shown, style)


class _Trimming(RenderHook):
    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [_Trimmed(renderables)]


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    is_piped = not stream.isatty() and "COLUMNS" not in os.environ
    made = Console(
        file=stream,
        markup=False,
        emoji=False,
        highlight=False,
        width=PIPE_WIDTH if is_piped else None,
    )
    if not stderr:
        made.push_render_hook(_Trimming())
    return made


def plain(value: object, style: str = "", lines: bool = False) -> Text:
    """Text that is never markup, with any characters that could drive a terminal spelled out."""
    spelled = (
        c if c.isprintable() or (lines and c == "\n") else c.encode("unicode_escape").decode()
        for c in str(value)
    )
    return Text("".join(spelled), style)


def say(label: str, style: str, message: object, on: Console | None = None) -> None:
    """One message, not wrapped, so that paths and commands in it can be copied."""
    text = Text.assemble((f"{label}: ", style), plain(message, lines=True))
    (on or console(stderr=True)).print(text, soft_wrap=True)


def print_json(value: object) -> None:
    def finite(item: object) -> object:
        if isinstance(item, dict):
            return {key: finite(part) for key, part in item.items()}
        if isinstance(item, list | tuple):
            return [finite(part) for part in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    print(json.dumps(finite(value)))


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


def pairs(*rows: tuple[str, object]) -> Table:
    """Labels and their values."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(plain(label), value if isinstance(value, Text) else plain(value))
    return table


def columns(*headings: str, right: tuple[str, ...] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(
            plain(heading), justify="right" if heading in right else "left", overflow="fold"
        )
    return table


def number(value: float) -> str:
    """About four significant digits, with an exponent only at the extremes."""
    size = abs(value)
    if isinstance(value, int) or 1000 <= size < 1e10:
        return f"{value:,.0f}" if not isinstance(value, int) else f"{value:,}"
    return f"{value + 0.0:.4g}" if 1e-3 <= size < 1000 else f"{value + 0.0:.3g}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"
