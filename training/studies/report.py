"""The figures of a comparison, and the files that hold them."""

import math
from pathlib import Path

import numpy as np

from ..tables import write_csv
from . import curves, statistics
from .files import COLUMNS, PLOT, RUNS, SUMMARY
from .records import Groups, Record, specs_of
from .results import Figures, Report


def _variant(name: str, runs: list[Record], areas: list[float]) -> Figures:
    scored = [run for run in runs if not run.problem]
    scores = [run.score for run in scored]
    return {
        "name": name,
        "scores": scores,
        "seeds": [run.seed for run in scored],
        "runs": [str(run.folder) for run in scored],
        "iqm": float(statistics.iqm(scores)) if scores else None,
        "interval": [float(x) for x in statistics.interval(scores)] if scores else None,
        "areas": areas,
        "auc": float(statistics.iqm(areas)) if areas else None,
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


def _test_against(first: Figures, others: list[Figures]) -> None:
    others = [variant for variant in others if variant["scores"] and first["scores"]]
    tests = [statistics.p_value(variant["scores"], first["scores"]) for variant in others]
    for variant, p in zip(others, statistics.holm(tests), strict=True):
        chance = statistics.chance_of_beating(variant["scores"], first["scores"])
        variant["beats_first"], variant["p_value"] = chance, p
        variant["verdict"] = (
            "within noise" if p >= statistics.LEVEL else "better" if chance > 0.5 else "worse"
        )


def seeds_needed(variants: int) -> int:
    """With fewer, not even a variant whose every run wins can pass the test."""
    fits = (n for n in range(2, 99) if 2 * (variants - 1) / math.comb(2 * n, n) < statistics.LEVEL)
    return next(fits)


def write(groups: Groups, out: Path) -> Report:
    named = specs_of(groups)
    metric = named[0][1]["eval"]["metric"] if named else "score"
    panels = curves.panels(groups, metric)
    areas = {name: runs.mean(1).tolist() for p in panels[:1] for name, runs in p.curves.items()}
    variants = [_variant(name, runs, areas.get(name, [])) for name, runs in groups.items()]
    _test_against(variants[0], variants[1:])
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
