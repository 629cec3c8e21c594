"""Every variant over the same number of seeds."""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from rlbuf.buffers.data.notes import note
from rlbuf.buffers.files.archive import replacing

from .files import COMPARISON
from .results import Report
from .runner import MAX_SUBMITTED, Job, Runner
from .variants import Variant, slug

SOURCES = "sources.json"


def folder_of(variant: Variant, out: Path) -> Path:
    """Its name ends in a digest of the settings, code and data, so a stale run is never reused."""
    digest, name = variant.bundle.fingerprint(variant.values), slug(variant.name)
    for folder in sorted(out.glob(f"*-{digest}/{SOURCES}")):
        return folder.parent
    files = variant.bundle.digests
    if earlier := sorted(out.glob(f"{name}-{'?' * len(digest)}/{SOURCES}"), key=os.path.getmtime):
        with contextlib.suppress(OSError, ValueError, TypeError):
            before = set(map(tuple, json.loads(earlier[-1].read_bytes())))
            changed = ", ".join(sorted({file for file, _ in before ^ set(files)})) or "its spec"
            note(f"{variant.name} starts afresh, as {changed} has changed.")
    folder = out / f"{name}-{digest}"
    folder.mkdir(exist_ok=True)
    (folder / SOURCES).write_text(json.dumps(files))
    return folder


def compare(variants: Sequence[Variant], seeds: int, out: Path, runner: Runner) -> Report:
    jobs: dict[str, list[Job]] = {}
    distinct: dict[Path, Job] = {}  # two variants may resolve to the same spec
    for variant in variants:
        folder, first = folder_of(variant, out), variant.values["seed"]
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
