"""Small charts made of characters."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from rich.columns import Columns
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from .output import console, number, plain

CHART_WIDTH = 56


def sparkline(values: Sequence[float], width: int, console: Console) -> str:
    """The values from first to last, averaged down to at most `width` characters."""
    means = [part.mean() for part in np.array_split(values, min(width, len(values)))]
    low, high = min(means), max(means)
    levels = ".:-=+*#@" if console.options.ascii_only else "▁▂▃▄▅▆▇█"
    return "".join(levels[round(7 * (m - low) / (high - low)) if high > low else 3] for m in means)


def _histogram(edges: Sequence[float], counts: Sequence[int], console: Console) -> Table:
    """A row for each bin. With as many edges as counts, the edges are the values themselves."""
    table = Table.grid(padding=(0, 1))
    for justify in ("right", "left", "right"):
        table.add_column(justify=justify, no_wrap=True)
    labels = [number(edge) for edge in edges]
    if len(edges) > len(counts):
        pad = max(map(len, labels[1:]))
        labels = [f"{low} to {high:>{pad}}" for low, high in pairwise(labels)]
    width = min(CHART_WIDTH, console.width)
    room = max(4, width - max(map(len, labels)) - len(f"{max(counts):,}") - 2)
    for label, count in zip(labels, counts, strict=True):
        eighths = max(round(8 * room * count / max(max(counts), 1)), min(count, 1))
        bar = "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()
        bar = "#" * len(bar) if console.options.ascii_only else bar
        table.add_row(label, Text(bar.ljust(room), "cyan"), Text(f"{count:,}", "dim"))
    return table


def histograms(titled: Mapping[str, Any]) -> Columns:
    """Side by side. Each has its `edges` and `counts`."""
    charts = (
        Group(Text(), plain(title, "bold"), _histogram(bins["edges"], bins["counts"], console()))
        for title, bins in titled.items()
    )
    return Columns(charts, padding=(0, 4))
