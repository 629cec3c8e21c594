"""The files that a study writes into its folder, and how each is known again."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlbuf.core.errors import InputError

from ..saved import outputs
from ..saved.directory import locked
from ..saved.migrations import is_plot_of_study

SUMMARY, RUNS, PLOT = "summary.csv", "runs.csv", "curves.png"
COMPARISON, TRIALS, BEST_SPEC = "comparison.json", "trials.csv", "best.yaml"
OF_REPORT = (SUMMARY, RUNS, PLOT)
OF_COMPARISON = (*OF_REPORT, COMPARISON)
OF_SWEEP = (*OF_COMPARISON, TRIALS, BEST_SPEC)

COLUMNS = {
    SUMMARY: ("variant", "metric", "runs", "failed", "iqm", "low", "high"),
    RUNS: ("variant", "seed", "score", "auc", "seconds", "run", "error"),
    TRIALS: ("trial", "outcome", "validation"),
}
"""Those with which each table starts."""
_RECOGNISERS = {name: outputs.table(columns) for name, columns in COLUMNS.items()} | {
    PLOT: lambda path: outputs.is_marked(path) or is_plot_of_study(path),
    COMPARISON: outputs.starting(rb'\{\s*".*?": \[\s*"[^"]*-[0-9a-f]{8}(-\d+)?/seed-\d+"'),
    BEST_SPEC: outputs.is_spec,
}


@contextlib.contextmanager
def holding(out: Path, names: Iterable[str]) -> Iterator[None]:
    """The study's folder, made and locked, for writing the files of these names."""
    for name in names:
        outputs.claim(out / name, f"a {name} that rlbuf wrote", _RECOGNISERS[name])
    with contextlib.ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(out, "working"))
        except OSError as error:
            raise InputError(f"cannot write the folder {out}: {error.strerror}.") from None
        yield
