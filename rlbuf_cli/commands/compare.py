"""rlbuf compare, rlbuf report and rlbuf sweep"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlbuf.buffers.files.archive import replacing
from rlbuf.training.cluster.connection import Cluster
from rlbuf.training.errors import InputError
from rlbuf.training.extras import require
from rlbuf.training.saved.directory import METRICS, RUNS
from rlbuf.training.spec import yaml_text
from rlbuf.training.spec.source import Change, SpecSource
from rlbuf.training.studies import comparison, files, records, variants
from rlbuf.training.studies.runner import Runner, holding

from ..terminal.dashboard import Dashboard
from ..terminal.output import console, count, number, pairs, print_json, say
from ..terminal.results import show_report

MAX_SEEDS = 10_000


@dataclass
class Where:
    out: Path | None
    jobs: int | None
    cluster: str | None
    send: Sequence[Path]


@contextlib.contextmanager
def _running(where: Where) -> Iterator[tuple[Runner, Dashboard]]:
    if where.out is not None and (where.out / METRICS).exists():
        raise InputError(f"{where.out} holds a single run. Choose another --out.")
    with contextlib.closing(Dashboard()) as board, contextlib.ExitStack() as stack:
        cluster = None
        if where.cluster is not None:
            cluster = stack.enter_context(contextlib.closing(Cluster(where.cluster)))
        yield Runner(cluster, board.note), board


def _stopped(runner: Runner, out: Path) -> int:
    say("stopped", "yellow", f"the runs so far are in {out}. The same command goes on from there.")
    return 128 + (runner.stop.signal or 0)


def _present(report: Mapping[str, Any], as_json: bool) -> int:
    if as_json:
        print_json(report)
    else:
        show_report(console(), report)
    return int(any(variant["failed"] for variant in report["variants"]))


def compare(
    specs: Sequence[str],
    names: Sequence[str],
    vary: Sequence[str],
    assignments: Sequence[str],
    seeds: int,
    where: Where,
    as_json: bool,
) -> int:
    if seeds > MAX_SEEDS:
        raise InputError(f"--seeds must be at most {MAX_SEEDS:,}.")
    sources_of = variants.sources_of(specs, names, vary, assignments)
    with _running(where) as (runner, board):
        chosen = variants.variants_of(sources_of, where.send, board.note)
        out = where.out or RUNS / f"compare-{variants.slug(chosen[0].values['name'])}"
        with holding(out, files.OF_COMPARISON):
            result = comparison.compare(chosen, seeds, out, runner, where.jobs, board)
    return _stopped(runner, out) if result is None else _present(result, as_json)


def report(runs: Sequence[Path], out: Path | None, as_json: bool) -> int:
    groups = records.gather(runs)
    variants.check_one_metric(records.specs_of(groups))
    from rlbuf.training.studies.report import write

    is_comparison = len(runs) == 1 and (runs[0] / files.COMPARISON).is_file()
    out = out or (runs[0] if is_comparison else RUNS / "report")
    with holding(out, files.OF_REPORT):
        return _present(write(groups, out), as_json)


def sweep(
    spec: str, name: str | None, changes: Sequence[Change], where: Where, as_json: bool
) -> int:
    require("optuna", "sweep", "rlbuf sweep")
    source = variants.changed(SpecSource.open(spec, name), changes)
    from rlbuf.training.studies.sweep import Sweep

    with (
        _running(where) as (runner, board),
        contextlib.closing(variants.Checker(board.note)) as checker,
    ):
        search = Sweep(source, where.send, checker)
        out = where.out or RUNS / f"sweep-{variants.slug(search.base.values['name'])}"
        with holding(out, files.OF_SWEEP):
            search.search(out, runner, where.jobs, board)
            if runner.is_stopping:
                return _stopped(runner, out)
            best, tuned = search.winner()
            with replacing(out / files.BEST_SPEC) as file:
                file.write(yaml_text.dump(tuned.values).encode())
            seeds = search.settings.seeds
            result = comparison.compare([search.base, tuned], seeds, out, runner, where.jobs, board)
    if result is None:
        return _stopped(runner, out)
    trials = [trial for _, trial in sorted(search.trials.items())]
    result |= {"trials": trials, "best": best, "spec": str(out / files.BEST_SPEC)}
    if not as_json:
        outcomes = [trial["outcome"] for trial in trials]
        tally = ", ".join(f"{outcomes.count(word)} {word}" for word in dict.fromkeys(outcomes))
        shown = console()
        shown.print(
            pairs(
                ("searched", f"{count(len(trials), 'trial')}: {tally}"),
                ("winner", f"trial {best['trial']}, {number(best['validation'])} on validation"),
                *((f"  {key}", variants.flow(value)) for key, value in best["settings"].items()),
                ("its spec", result["spec"]),
            )
        )
        shown.print(f"\nOn {count(seeds, 'fresh seed')}", style="bold")
    return _present(result, as_json)
