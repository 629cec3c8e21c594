"""A study's folder: the files that it writes, and where each variant's or search's runs lie."""

import contextlib
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from rlbuf.core.errors import InputError
from rlbuf.core.notes import note

from ..cluster.connection import Cluster
from ..saved import outputs
from ..saved.directory import COMPARISON, locked
from ..saved.migrations import is_plot_of_study
from .provenance import changed_since
from .records import begun_in
from .variants import Variant, slug

Placed = list[tuple[Variant, Path]]

SUMMARY, RUNS, PLOT = "summary.csv", "runs.csv", "curves.png"
TRIALS, BEST_SPEC = "trials.csv", "best.yaml"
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


def choose(
    wanted: Path, variant: Variant, cluster: Cluster | None, taken: Collection[Path] = ()
) -> Path:
    """`wanted` is NAME-DIGEST. The first with that digest whose runs all hold, or a new one."""
    out, (stem, _, digest) = wanted.parent, wanted.name.rpartition("-")
    changed: set[str] = set()
    known = {*out.glob(f"*-{digest}"), *out.glob(f"*-{digest}-[0-9]*")} - set(taken)
    for folder in sorted(known, key=lambda folder: (not begun_in(folder), folder)):
        if not (changed := changed_since(begun_in(folder), variant.bundle, cluster)):
            return folder
    if changed or any(out.glob(f"{stem}-{'[0-9a-f]' * 8}*")):
        names = ", ".join(sorted(changed)[:5]) or "something that it came from"
        note(f"{variant.name} starts afresh, as {names} has changed. The earlier runs are kept.")
    folders = (out / (wanted.name + f"-{n}" * (n > 1)) for n in itertools.count(1))
    folder = next(folder for folder in folders if not os.path.lexists(folder))
    folder.mkdir()
    return folder


def place(variants: Sequence[Variant], out: Path, cluster: Cluster | None) -> Placed:
    """Variants share a folder only if they resolve to the same spec, with the same files."""
    placed: Placed = []
    for variant in variants:
        values = variant.values | {"seed": None}
        taken = [folder for other, folder in placed if other.values | {"seed": None} != values]
        wanted = out / f"{slug(variant.name)}-{variant.bundle.fingerprint(values)}"
        placed.append((variant, choose(wanted, variant, cluster, taken)))
    return placed
