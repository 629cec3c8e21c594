"""Learning curves on a common grid, and their picture."""

import math
from collections.abc import Sequence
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
from .records import Groups, Record
from .results import Report

BINS = 50
Points = tuple[Array, Array, Array]
"""Their x, their y and their weights."""


@dataclass
class Panel:
    title: str
    x_label: str
    curves: dict[str, Array]
    """For each variant, a row for each run."""
    x: Array


def _tables(runs: Sequence[Record], *keys: str) -> list[Array]:
    """For each run, its steps and these metrics at them. None at all, if one lacks the first."""
    tables = []
    for run in runs:
        logged = (line for line in read_metrics(run.folder) if line.get(keys[0]) is not None)
        rows = [[line[key] for key in ("step", *keys)] for line in logged]
        tables.append(np.array(rows, float).T)
    return tables if all(table.size for table in tables) else []


def panels(groups: Groups, metric: str) -> list[Panel]:
    """Of the runs with a score, up to the least budget. The first is the learning curve.

    With no budgets it is up to the longest's end, and a run that has stopped keeps its level.
    """
    names = np.array([name for name, group in groups.items() for run in group if not run.problem])
    runs = [run for group in groups.values() for run in group if not run.problem]
    budgets = [run.steps for run in runs if run.values and length_of(run.values)]
    steps = min(budgets, default=max((run.steps for run in runs), default=0))

    def panel(
        title: str, points: list[Points], x_label: str = "step", start: float = 0, end: int = steps
    ) -> Panel:
        first = max(math.ceil(start * BINS / end) - 1, 0)
        rows = np.array([statistics.binned(end, BINS, *own)[first:] for own in points])
        curves = {name: rows[names == name] for name in groups if name in names}
        return Panel(title, x_label, curves, (np.arange(first, BINS) + 0.5) * end / BINS)

    key = {"mean_return": "return"}.get(metric, metric)
    try:
        episodes = _tables(runs, f"episode/{key}", "episode/length")
    except InputError:  # copied without its metrics
        return []
    if not episodes:
        scores = [(x, y, np.ones_like(x)) for x, y in _tables(runs, f"eval/{metric}")]
        start = max((x[0] for x, _, _ in scores), default=steps)
        return [panel(f"{metric} at evaluations", scores, start=start)] if start < steps else []
    made = [panel(f"{key} while training", [(x, y, n) for x, y, n in episodes])]
    if key == "return":
        counted = [(np.arange(len(y)) + 1, y, np.ones_like(y)) for _, y, _ in episodes]
        fewest = min(table.shape[1] for table in episodes)
        made.append(panel("return by episode", counted, "episode", end=fewest))
        made.append(panel("reward of a step", [(x, y / n, n) for x, y, n in episodes]))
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
        for variant, style in zip(variants, styles, strict=True):
            if (runs := panel.curves.get(variant["name"])) is not None:
                axes.plot(panel.x, statistics.iqm(runs), **style)
                band = statistics.interval(runs)
                axes.fill_between(panel.x, *band, color=style["color"], alpha=0.15, linewidth=0)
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
