"""Whole studies, from their specs to their reports."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlbuf.buffers.files.archive import replacing
from rlbuf.core.errors import InputError
from rlbuf.core.extras import require

from ..cluster.connection import Cluster
from ..saved.directory import METRICS, RUNS
from ..spec import yaml_text
from ..spec.source import SpecSource
from . import comparison, files, migrations, records, variants
from .results import Report, SweepReport
from .runner import Display, Runner

MAX_SEEDS = 10_000


@dataclass
class Where:
    out: Path | None = None
    jobs: int | None = None
    cluster: str | None = None
    send: Sequence[Path] = ()
    trust_network: bool = False

    def checker(self) -> variants.Checker:
        return variants.Checker(self.send, rehearses=self.cluster is not None)


@contextlib.contextmanager
def _running(where: Where, display: Display) -> Iterator[Runner]:
    if where.out is not None and (where.out / METRICS).exists():
        raise InputError(f"{where.out} holds a single run. Choose another --out.")
    cluster = None if where.cluster is None else Cluster(where.cluster, where.trust_network)
    with contextlib.closing(cluster) if cluster else contextlib.nullcontext():
        yield Runner(cluster, where.jobs, display)


def compare(cells: Sequence[variants.Cell], seeds: int, where: Where, display: Display) -> Report:
    """A signal raises `Stopped`, once the runs under way are saved."""
    if seeds > MAX_SEEDS:
        raise InputError(f"--seeds must be at most {MAX_SEEDS:,}.")
    with _running(where, display) as runner:
        chosen = variants.variants_of(cells, where.checker())
        out = where.out or RUNS / f"compare-{variants.slug(chosen[0].values['name'])}"
        with files.holding(out, files.OF_COMPARISON):
            chosen = migrations.continued(chosen, out, runner.auditor)
            return comparison.compare(chosen, seeds, out, runner)


def report(runs: Sequence[Path], out: Path | None = None) -> Report:
    groups = records.gather(runs)
    variants.check_one_metric(records.specs_of(groups))
    from .report import write  # only now, as it imports scipy and matplotlib

    is_comparison = len(runs) == 1 and (runs[0] / files.COMPARISON).is_file()
    out = out or (runs[0] if is_comparison else RUNS / "report")
    with files.holding(out, files.OF_REPORT):
        return write(groups, out)


def sweep(source: SpecSource, where: Where, display: Display) -> SweepReport:
    """Searches, and compares the winner with the spec as given. A signal raises `Stopped`."""
    require("optuna", "sweep", "rlbuf sweep")
    from .sweep import Sweep

    with _running(where, display) as runner, contextlib.closing(where.checker()) as checker:
        search = Sweep(source, checker)
        out = where.out or RUNS / f"sweep-{variants.slug(search.base.values['name'])}"
        with files.holding(out, files.OF_SWEEP):
            trials = search.search(out, runner)
            best, pair = search.winner(trials, out, runner)
            with replacing(out / files.BEST_SPEC) as file:
                file.write(yaml_text.dump(pair[1].values).encode())
            found = comparison.compare(pair, search.settings.seeds, out, runner)
    return {**found, "trials": trials, "best": best, "spec": str(out / files.BEST_SPEC)}
