"""The figures of a comparison, and the files that hold them."""

import math
from pathlib import Path

import numpy as np

from ..export.csv_files import write_csv
from . import curves, statistics
from .folders import COLUMNS, PLOT, RUNS, SUMMARY
from .records import Groups, Record, specs_of
from .results import Figures, Report


def _ranked(figures: list[float], runs: list[Record]) -> list[float]:
    """With a place below all of them for each run that failed."""
    return figures + [-math.inf] * sum(run.has_failed for run in runs)


def _iqm(figures: list[float], runs: list[Record]) -> float | None:
    """None if more runs failed than it leaves out."""
    middle = float(statistics.iqm(_ranked(figures, runs))) if figures else math.nan
    return middle if math.isfinite(middle) else None


def _variant(name: str, runs: list[Record], areas: list[float]) -> Figures:
    scored = [run for run in runs if not run.problem]
    scores = [run.score for run in scored]
    iqm = _iqm(scores, runs)
    interval = () if iqm is None else statistics.interval(_ranked(scores, runs))
    return {
        "name": name,
        "scores": scores,
        "seeds": [run.seed for run in scored],
        "runs": [str(run.folder) for run in scored],
        "iqm": iqm,
        "interval": list(map(float, interval)) or None,
        "areas": areas,
        "auc": _iqm(areas, runs),
        "seconds": float(np.mean([run.seconds for run in scored])) if scored else None,
        "beats_first": None,
        "p_value": None,
        "verdict": None,
        "failed": [
            {"seed": run.seed, "run": str(run.folder), "error": run.problem}
            for run in runs
            if run.problem
        ],
    }


def _test_against_first(variants: list[Figures], groups: Groups) -> None:
    """A run that was cut off could have any score, so its variant gets no verdict."""
    known = {
        v["name"]: ranked
        for v in variants
        if len(ranked := _ranked(v["scores"], groups[v["name"]])) == len(groups[v["name"]])
    }
    first = known.get(variants[0]["name"], [])
    others = [variant for variant in variants[1:] if first and variant["name"] in known]
    tests = [statistics.p_value(known[variant["name"]], first) for variant in others]
    for variant, p in zip(others, statistics.holm(tests), strict=True):
        chance = statistics.chance_of_beating(known[variant["name"]], first)
        variant["beats_first"], variant["p_value"] = chance, p
        variant["verdict"] = (
            "within noise" if p >= statistics.LEVEL else "better" if chance > 0.5 else "worse"
        )


def seeds_needed(variants: int) -> int:
    """With fewer, not even a variant whose every run wins can pass the test."""
    fits = (n for n in range(2, 99) if 2 * (variants - 1) / math.comb(2 * n, n) < statistics.LEVEL)
    return next(fits)


def write_report(groups: Groups, out: Path) -> Report:
    named = specs_of(groups)
    metric = named[0][1]["eval"]["metric"] if named else "score"
    panels = curves.panels(groups, metric)
    areas = {name: runs.mean(1).tolist() for p in panels[:1] for name, runs in p.curves.items()}
    variants = [_variant(name, runs, areas.get(name, [])) for name, runs in groups.items()]
    _test_against_first(variants, groups)
    tasks = {v.get("env", {}).get("id") or Path(v["data"]["path"]).name for _, v in named}
    curve = panels[0].title if panels else None
    report = Report(
        metric=metric, variants=variants, tasks=sorted(tasks), out=str(out), curve=curve
    )

    keys = ("auc", "seconds", "beats_first", "p_value", "verdict")
    write_csv(
        out / SUMMARY,
        [*COLUMNS[SUMMARY], *keys],
        [
            [v["name"], metric, len(v["scores"]), len(v["failed"]), v["iqm"],
             *(v["interval"] or (None, None)), *map(v.get, keys)]
            for v in variants
        ],
    )  # fmt: skip
    rows = []
    for name, runs in groups.items():
        area = iter(areas.get(name, ()))
        for run in runs:
            figures = [None] * 3 if run.problem else [run.score, next(area, None), run.seconds]
            rows.append([name, run.seed, *figures, str(run.folder), run.problem])
    write_csv(out / RUNS, COLUMNS[RUNS], rows)
    curves.draw(panels, report, out / PLOT)
    return report
