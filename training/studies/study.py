"""Whole studies, from their specs to their reports."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlbuf.core.errors import InputError
from rlbuf.core.extras import require

from ..cluster.connection import Cluster
from ..saved import outputs
from ..saved.directory import COMPARISON, METRICS, RUNS
from ..spec import yaml_text
from ..spec.source import SpecSource
from . import folders, migrations, records, variants
from .report import write_report
from .results import Report, SweepReport
from .runner import Display, Job, Runner

MAX_SEEDS, MAX_SUBMITTED = 10_000, 256


@dataclass
class Where:
    out: Path | None = None
    jobs: int | None = None
    cluster: str | None = None
    send: Sequence[Path] = ()
    trust_network: bool = False


@contextlib.contextmanager
def _running(where: Where, display: Display) -> Iterator[tuple[Runner, variants.Checker]]:
    if where.out is not None and (where.out / METRICS).exists():
        raise InputError(f"{where.out} holds a single run. Choose another --out.")
    cluster = None if where.cluster is None else Cluster(where.cluster, where.trust_network)
    with (
        contextlib.closing(cluster) if cluster else contextlib.nullcontext(),
        contextlib.closing(variants.Checker(where.send, rehearses=bool(cluster))) as checker,
    ):
        yield Runner(cluster, where.jobs, display), checker


def _compare(placed: folders.Placed, seeds: int, out: Path, runner: Runner) -> Report:
    """Every variant over the same number of seeds."""
    distinct: dict[Path, Job] = {}
    jobs: dict[str, list[Job]] = {}
    for variant, folder in placed:
        first = variant.values["seed"]
        own = [
            Job(variant.values | {"seed": seed}, variant.bundle, folder / f"seed-{seed}")
            for seed in range(first, first + seeds)
        ]
        jobs[variant.name] = [distinct.setdefault(job.folder, job) for job in own]
    listing = {n: [job.folder.relative_to(out).as_posix() for job in jobs[n]] for n in jobs}
    outputs.write(out / COMPARISON, json.dumps(listing, indent=1))
    threads = max(variant.values["train"]["threads"] for variant, _ in placed)
    # A cluster gets them all, as workers may still join it.
    at_once = runner.at_once or (MAX_SUBMITTED if runner.cluster else runner.slots(threads))
    # Seed by seed, so that variants meet the machine's load alike, and fill up alike.
    order = sorted(distinct.values(), key=lambda job: job.values["seed"])
    runner.each(runner.run, order, at_once, lambda: runner.display.show_runs(jobs))
    runner.raise_if_stopped(out)
    groups = {name: [job.record for job in own if job.record] for name, own in jobs.items()}
    return {**write_report(groups, out), "reused": sum(job.state == "reused" for job in order)}


def compare(cells: Sequence[variants.Cell], seeds: int, where: Where, display: Display) -> Report:
    """A signal raises `Stopped`, once the runs under way are saved."""
    if seeds > MAX_SEEDS:
        raise InputError(f"--seeds must be at most {MAX_SEEDS:,}.")
    with _running(where, display) as (runner, checker):
        chosen = variants.variants_of(cells, checker)
        out = where.out or RUNS / f"compare-{variants.slug(chosen[0].values['name'])}"
        with folders.holding(out, folders.OF_COMPARISON):
            former = migrations.continued(chosen, out, runner.cluster)
            placed = former or folders.place(chosen, out, runner.cluster)
            return _compare(placed, seeds, out, runner)


def report(runs: Sequence[Path], out: Path | None = None) -> Report:
    is_comparison = len(runs) == 1 and (runs[0] / COMPARISON).is_file()
    groups = records.listed(runs[0]) if is_comparison else records.gather(runs)
    variants.check_one_metric(records.specs_of(groups))
    out = out or (runs[0] if is_comparison else RUNS / "report")
    with folders.holding(out, folders.OF_REPORT):
        return write_report(groups, out)


def sweep(source: SpecSource, where: Where, display: Display) -> SweepReport:
    """Searches, and compares the winner with the spec as given. A signal raises `Stopped`."""
    require("optuna", "sweep", "rlbuf sweep")
    from .sweep import Search, Space

    with _running(where, display) as (runner, checker):
        space = Space(source, checker)
        out = where.out or RUNS / f"sweep-{variants.slug(space.base.values['name'])}"
        with folders.holding(out, folders.OF_SWEEP):
            search = Search(space, out, runner)
            trials = search.run()
            best, pair = search.winner(trials)
            outputs.write(out / folders.BEST_SPEC, yaml_text.dump(pair[1][0].values))
            found = _compare(pair, space.settings.seeds, out, runner)
    return {**found, "trials": trials, "best": best, "spec": str(out / folders.BEST_SPEC)}
