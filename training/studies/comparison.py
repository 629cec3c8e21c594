"""Every variant over the same number of seeds."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlbuf.buffers.files.archive import replacing

from ..cluster.code_bundle import Values
from . import folders
from .files import COMPARISON
from .provenance import Auditor
from .results import Report
from .runner import MAX_SUBMITTED, Job, Runner
from .variants import Variant, slug


def _folders(variants: Sequence[Variant], out: Path, auditor: Auditor) -> Iterator[Path]:
    """Variants share one only if they resolve to the same spec, with the same files."""
    taken: dict[Path, Values] = {}
    for variant in variants:
        values = variant.values | {"seed": None}
        if (folder := variant.folder) is None:
            others = [folder for folder, theirs in taken.items() if theirs != values]
            digest = variant.bundle.fingerprint(values)
            folder = folders.choose(out, slug(variant.name), digest, variant, auditor, others)
            variant.prepare(variant, folder)
        taken[folder] = values
        yield folder


def compare(variants: Sequence[Variant], seeds: int, out: Path, runner: Runner) -> Report:
    jobs: dict[str, list[Job]] = {}
    distinct: dict[Path, Job] = {}
    for variant, folder in zip(variants, _folders(variants, out, runner.auditor), strict=True):
        first = variant.values["seed"]
        own = [
            Job(variant.values | {"seed": seed}, variant.bundle, folder / f"seed-{seed}")
            for seed in range(first, first + seeds)
        ]
        jobs[variant.name] = [distinct.setdefault(job.folder, job) for job in own]
    listing = {
        name: [j.folder.relative_to(out).as_posix() for j in own] for name, own in jobs.items()
    }
    with replacing(out / COMPARISON) as file:
        file.write(json.dumps(listing, indent=1).encode())
    if (at_once := runner.at_once) is None:  # a cluster gets them all, as workers may still join it
        threads = max(variant.values["train"]["threads"] for variant in variants)
        at_once = runner.slots(threads) if runner.cluster is None else MAX_SUBMITTED
    # Seed by seed, so that variants meet the machine's load alike, and fill up alike.
    order = sorted(distinct.values(), key=lambda job: job.values["seed"])
    shown = [(variant, jobs[variant.name]) for variant in variants]
    runner.each(runner.run, order, at_once, lambda: runner.display.show_runs(shown))
    runner.raise_if_stopped(out)
    from . import report  # only now, as it imports scipy and matplotlib

    groups = {name: [job.record for job in own if job.record] for name, own in jobs.items()}
    reused = sum(job.state == "reused" for job in order)
    return {**report.write(groups, out), "reused": reused}
