"""How each phase of the work on a log grows with its rows, and how long it goes without a report.

A run can show progress, and stop, only at a report. Times are of the CPU, over all threads.
"""

import functools
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from rlbuf.recsys.logs import ranking, synthetic
from rlbuf.recsys.logs.baselines import Baselines
from rlbuf.recsys.logs.histories import Part
from rlbuf.recsys.logs.preparing import Plan, prepare
from rlbuf.recsys.reading import read_log
from rlbuf.recsys.simulator.responses import ResponseModel

ITEMS, ROWS_OF_A_USER = 3000, 100
SMALL, LARGE = 200_000, 2_000_000
MOST_GROWTH, LONGEST_SILENCE = 20, 5.0


def measure(rows: int, folder: Path) -> dict[str, tuple[float, float]]:
    """For each phase, its seconds, and the most seconds between two reports."""
    figures = {}

    def timed(phase: str, work: Callable):
        marks = [time.process_time()]
        result = work(lambda *share: marks.append(time.process_time()))
        marks.append(time.process_time())
        figures[phase] = (marks[-1] - marks[0], np.diff(marks).max())
        return result

    table = pl.DataFrame(synthetic.generate(rows // ROWS_OF_A_USER, ITEMS, rows))
    table.write_csv(folder / "log.csv")
    table.write_ndjson(folder / "log.jsonl")
    timed("reading JSON Lines", lambda report: read_log(folder / "log.jsonl", progress=report))
    log = timed("reading CSV", lambda report: read_log(folder / "log.csv", progress=report))
    plan = Plan(None, None, "users", 0.1, 1, 10, 64, seed=0)
    histories = timed("embeddings", functools.partial(prepare, log, plan, None))
    cases = histories.cases(Part.TEST)

    def rank(name: str, report: Callable) -> None:
        scorer = Baselines(histories, False, report).tuned(name, lambda scorer: 0)[0]
        ranking.lists_for(histories, cases, scorer, 10, False, report)

    for name in ("popular", "item_knn", "recency_knn", "ease"):
        timed(name, functools.partial(rank, name))
    timed("simulator", functools.partial(ResponseModel, log, ({}, {}), 0.2))
    return figures


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        _, small, large = (measure(rows, Path(folder)) for rows in (20_000, SMALL, LARGE))
    missed = False
    for phase, (seconds, silence) in large.items():
        growth = seconds / small[phase][0]
        missed |= growth > MOST_GROWTH or silence > LONGEST_SILENCE
        print(
            f"{phase}: {small[phase][0]:.2f} s for {SMALL:,} rows, {seconds:.2f} s for {LARGE:,} "
            f"({growth:.1f} times); at most {silence:.2f} s without a report"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
