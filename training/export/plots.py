"""Pictures of buffers and of runs. Users' text is drawn as it is, and never as mathematics."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from rlbuf.buffers.audit.histograms import Histogram
from rlbuf.buffers.audit.summary import Summary
from rlbuf.core.data import Array
from rlbuf.core.errors import InputError, flag

from ..saved import outputs
from ..saved.directory import read_metrics
from .folders import staged

FORMATS = ("png", "pdf", "svg")


def claim(path: Path, option: str = "out") -> None:
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"{path} must end in one of: {', '.join(f'.{f}' for f in FORMATS)}.")
    outputs.claim(path, "a plot that rlbuf drew", outputs.is_marked, option)


def literal(text: object) -> str:
    return "".join(c if c.isprintable() else "?" for c in str(text)).replace("$", r"\$")


def save(figure: Figure, path: Path) -> None:
    with staged(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(partial, dpi=100, metadata={"Creator": outputs.MARK})


def finish(axes: Axes, title: str, x_label: str) -> None:
    axes.set(title=literal(title), xlabel=x_label)
    axes.grid(alpha=0.3)
    if axes.has_data():
        if isinstance(axes.xaxis.get_major_locator(), MaxNLocator):
            axes.locator_params(axis="x", nbins=5)
    else:
        axes.text(0.5, 0.5, "none", ha="center", color="grey", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[], xlabel="")


def _smooth(x: ArrayLike, y: ArrayLike, points: int = 200) -> Array:
    """The means of each, over at most so many stretches."""
    both = np.array([x, y], float)
    starts = np.unique(np.linspace(0, both.shape[1], points, endpoint=False).astype(int))
    return np.asarray(np.add.reduceat(both, starts, 1) / np.diff(starts, append=both.shape[1]))


def buffer_report(report: Summary, sample: Mapping[str, Array], path: Path) -> None:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    panels = list(figure.subplots(2, 3).ravel())
    histograms = report["histograms"]
    chance = "Chance of being drawn, times uniform"
    for axes, title in zip(panels, ("Episode returns", "Episode lengths", "Rewards"), strict=False):
        _bars(axes, histograms.get(title))
        finish(axes, title, "")
    actions = sample["action"].reshape(len(sample["action"]), -1)[:, :6].astype(float)
    for index, column in enumerate(actions.T):
        values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        if actions.shape[1] == 1 and len(values) <= 20:
            _bars(panels[3], {"edges": values.tolist(), "counts": counts.tolist()})
        else:
            panels[3].hist(values, 30, weights=counts, histtype="step", label=str(index))
    if actions.shape[1] > 1:
        panels[3].margins(y=0.5)
        panels[3].legend(title="dimension", fontsize="small", ncols=3)
    finish(panels[3], "Actions (a sample)", "")
    _bars(panels[4], histograms.get(chance))
    finish(panels[4], "Priorities", chance.lower())

    age = report["rows"] - 1 - sample["row"]
    panels[5].plot(*_smooth(age, sample["reward"], 40))
    panels[5].set_ylabel("mean reward", color="C0")
    finish(panels[5], "By age", "age in rows, from the newest to the oldest")
    if "probability" in sample:
        twin = panels[5].twinx()
        twin.plot(*_smooth(age, sample["probability"] * report["rows"], 40), color="C1")
        twin.set_ylabel("priority, times uniform", color="C1")
    codes = ", ".join(dict.fromkeys(found["code"] for found in report["findings"])) or "none"
    title = f"{report['path']}: {report['rows']:,} rows. Findings: {codes}"
    figure.suptitle(literal(title), wrap=True)
    save(figure, path)


def _bars(axes: Axes, bins: Histogram | None) -> None:
    if bins and len(bins["edges"]) > len(bins["counts"]):
        axes.stairs(bins["counts"], bins["edges"], fill=True)
    elif bins and bins["counts"]:
        labels = [f"{value:.4g}" for value in bins["edges"]]
        axes.bar(range(len(labels)), bins["counts"], 0.5)
        every = -(-len(labels) // 8)
        axes.set_xticks(range(0, len(labels), every), labels[::every])
        axes.set_xlim(-1, len(labels))


def _usual_panels(known: Sequence[str]) -> list[tuple[str, str]]:
    """Each one's key, and what it is drawn against."""
    validated = [key for key in known if key.startswith("eval/validation_")]
    tested = [key.replace("validation_", "", 1) for key in validated]
    losses = [key for key in known if key.startswith("loss/")]
    keys = dict.fromkeys(("episode/return", "eval/mean_return", *tested, *validated, *losses))
    panels = [("episode/return", "episode"), *((key, "step") for key in keys)]
    return [panel for panel in panels if panel[0] in known and panel[0] != "eval/loss"]


def _matching(wanted: str, known: Sequence[str]) -> list[str]:
    """A key; or all of a group, such as `train`."""
    group = wanted.rstrip("/") + "/"
    if found := [key for key in known if key == wanted or key.startswith(group)]:
        return found
    raise InputError(f"no run here has logged numbers as {wanted!r}. Keys: {', '.join(known)}.")


def _moving_mean(values: Sequence[float], points: int) -> Array:
    """Of each value and those before it, up to so many."""
    sums, ends = np.cumsum([0.0, *values]), np.arange(1, len(values) + 1)
    sizes = np.minimum(ends, min(points, len(values)))
    return np.asarray((sums[ends] - sums[ends - sizes]) / sizes)


def run_curves(
    runs: Sequence[Path], path: Path, keys: Sequence[str] = (), smooth: int | None = None
) -> None:
    """`smooth` is the points in a moving mean. Without it, long curves are averaged down."""
    if smooth is not None and smooth < 1:
        raise InputError(f"{flag('smooth')} counts points, so it must be at least 1, not {smooth}.")
    curves: list[dict[str, list[tuple[int, float]]]] = [{} for _ in runs]
    for own, run in zip(curves, runs, strict=True):
        for line in read_metrics(run):
            for key, value in line.items():
                if key != "step" and isinstance(value, int | float) and math.isfinite(value):
                    own.setdefault(key, []).append((line["step"], value))
    known = list(dict.fromkeys(key for own in curves for key in own))
    chosen = dict.fromkeys(key for wanted in keys for key in _matching(wanted, sorted(known)))
    wanted = [(key, "step") for key in chosen] or _usual_panels(known)
    columns = 2 if len(wanted) == 4 else min(max(len(wanted), 1), 3)
    rows = max(1, -(-len(wanted) // columns))
    figure = Figure(figsize=(12, 3.2 * rows + 0.5), layout="constrained")
    for place, (key, x_label) in enumerate(wanted, 1):
        axes = figure.add_subplot(rows, columns, place)
        for index, own in enumerate(curves):
            if key in own:
                steps, values = zip(*own[key], strict=True)
                x = steps if x_label == "step" else range(1, len(values) + 1)
                drawn = _smooth(x, values) if smooth is None else (x, _moving_mean(values, smooth))
                axes.plot(*drawn, color=f"C{index}", marker="o" if len(x) < 20 else "")
        finish(axes, key, x_label)
    handles = [Line2D([], [], color=f"C{index}") for index in range(len(runs))]
    labels = [f" {literal(run)}" for run in runs]  # a leading underscore would hide a label
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(runs), 3))
    save(figure, path)
