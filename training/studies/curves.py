"""Learning curves on a common grid, and their picture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlbuf.core.data import Array
from rlbuf.core.errors import InputError

from ..export.plots import finish, literal, save
from ..saved.checkpoints import length_of
from ..saved.directory import read_metrics
from ..spec.sections import Mapped
from . import statistics
from .records import Groups
from .results import Report

BINS = 50


@dataclass
class Panel:
    title: str
    x_label: str
    end: float
    curves: dict[str, Array]
    """For each variant, (runs, `BINS` - `skipped`)."""
    skipped: int = 0
    """The bins before the first measurement."""


def _columns(lines: Sequence[Mapped], *keys: str) -> Array:
    rows = [[line[key] for key in keys] for line in lines if line.get(keys[1]) is not None]
    return np.array(rows, float).reshape(-1, len(keys)).T


def panels(groups: Groups, metric: str) -> list[Panel]:
    """Of the runs with a score, up to the shortest's end. The first is the learning curve."""
    scored = {name: [r for r in group if not r.problem] for name, group in groups.items()}
    try:
        lines = {
            name: [read_metrics(r.folder) for r in runs] for name, runs in scored.items() if runs
        }
    except InputError:  # copied without its metrics
        return []
    if not lines:
        return []
    end = min(length_of(r.values) for runs in scored.values() for r in runs if r.values)

    def tables(*keys: str) -> dict[str, list[Array]] | None:
        found = {
            name: [_columns(run, "step", *keys) for run in runs] for name, runs in lines.items()
        }
        return found if all(table.size for runs in found.values() for table in runs) else None

    def panel(
        title: str,
        x_label: str,
        end: float,
        found: dict[str, list[Array]],
        pick: Callable[..., tuple[Array, Array, Array]],
    ) -> Panel:
        curves = {
            name: np.array([statistics.binned(end, BINS, *pick(*table)) for table in runs])
            for name, runs in found.items()
        }
        return Panel(title, x_label, end, curves)

    key = {"mean_return": "return"}.get(metric, metric)
    episodes = tables(f"episode/{key}", "episode/length")
    if episodes is None:
        found = tables(f"eval/{metric}")
        first = max(table[0, 0] for runs in found.values() for table in runs) if found else end
        if found is None or first >= end:
            return []
        only = panel(f"{metric} at evaluations", "step", end, found, lambda x, y: (x, y, x / x))
        only.skipped = max(math.ceil(first * BINS / end) - 1, 0)
        only.curves = {name: runs[:, only.skipped :] for name, runs in only.curves.items()}
        return [only]
    made = [panel(f"{key} while training", "step", end, episodes, lambda x, y, n: (x, y, n))]
    if key == "return":
        count = min(table.shape[1] for runs in episodes.values() for table in runs)
        made += [
            panel("return by episode", "episode", count, episodes,
                  lambda x, y, n: (np.arange(len(x)) + 1, y, n / n)),
            panel("reward of a step", "step", end, episodes, lambda x, y, n: (x, y / n, n)),
        ]  # fmt: skip
    return made


def draw(made: Sequence[Panel], report: Report, path: Path) -> None:
    variants, count = report["variants"], len(made) + 1
    rows, columns = (2, 2) if count > 2 else (1, count)
    legend_rows = -(-len(variants) // 2)
    figure = Figure(figsize=(11, 3.6 * rows + 0.25 * legend_rows + 0.4), layout="constrained")
    places = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    finals = places.pop(min(1, count - 1))
    styles: list[Mapped] = [
        {"color": f"C{index}", "linestyle": ("-", "--", ":")[index // 10 % 3]}
        for index in range(len(variants))
    ]
    for axes, panel in zip(places, made, strict=True):
        x = (np.arange(panel.skipped, BINS) + 0.5) * panel.end / BINS
        for variant, style in zip(variants, styles, strict=True):
            if (runs := panel.curves.get(variant["name"])) is not None:
                axes.plot(x, statistics.iqm(runs), **style)
                band = statistics.interval(runs)
                axes.fill_between(x, *band, color=style["color"], alpha=0.15, linewidth=0)
        finish(axes, panel.title, panel.x_label)
    for index, (variant, style) in enumerate(zip(variants, styles, strict=True), 1):
        scores, interval, iqm = variant["scores"], variant["interval"], variant["iqm"]
        spread = index + np.linspace(-0.15, 0.15, len(scores) + 2)[1:-1]
        finals.plot(spread, scores, "o", color=style["color"], alpha=0.6, markersize=4)
        if interval and iqm is not None:
            finals.bar(index, np.ptp(interval), 0.5, interval[0],
                       color=style["color"], alpha=0.15)  # fmt: skip
            finals.hlines(iqm, index - 0.25, index + 0.25, color=style["color"])
    finals.use_sticky_edges = False
    finish(finals, f"final {report['metric']} of each run", "variant")
    finals.set(xticks=range(1, len(variants) + 1), xlim=(0.4, len(variants) + 0.6))
    labels = [
        literal(f"{index}. {v['name'][:60]}") + f" ({len(v['failed'])} failed)" * bool(v["failed"])
        for index, v in enumerate(variants, 1)
    ]
    handles = [Line2D([], [], **style) for style in styles]
    figure.legend(
        handles, labels, loc="outside upper center",
        ncols=min(len(labels), 2), title="Interquartile means over seeds, with 95% intervals",
    )  # fmt: skip
    save(figure, path)
