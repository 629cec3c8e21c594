"""Every variant over the same number of seeds."""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbuf.buffers.files.archive import replacing
from rlbuf_cli.terminal.dashboard import Dashboard

from .files import COMPARISON
from .runner import MAX_SUBMITTED, Job, Runner
from .variants import Note, Variant, slug

SOURCES = "sources.json"


def _folder_of(variant: Variant, out: Path, note: Note) -> Path:
    """Its name ends in a digest of the settings, code and data, so a stale run is never reused."""
    digest, name = variant.luggage.fingerprint(variant.values), slug(variant.name)
    for folder in sorted(out.glob(f"*-{digest}/{SOURCES}")):
        return folder.parent
    files = variant.luggage.digests
    if earlier := sorted(out.glob(f"{name}-{'?' * len(digest)}/{SOURCES}"), key=os.path.getmtime):
        with contextlib.suppress(OSError, ValueError, TypeError):
            before = set(map(tuple, json.loads(earlier[-1].read_bytes())))
            changed = ", ".join(sorted({file for file, _ in before ^ set(files)})) or "its spec"
            note(f"{variant.name} starts afresh, as {changed} has changed.")
    folder = out / f"{name}-{digest}"
    folder.mkdir(exist_ok=True)
    (folder / SOURCES).write_text(json.dumps(files))
    return folder


def compare(
    variants: Sequence[Variant],
    seeds: int,
    out: Path,
    runner: Runner,
    at_once: int | None,
    board: Dashboard,
) -> dict[str, Any] | None:
    """The report, or None if the runs were stopped."""
    jobs: dict[str, list[Job]] = {}
    distinct: dict[Path, Job] = {}  # two variants may resolve to the same spec
    for variant in variants:
        folder, first = _folder_of(variant, out, board.note), variant.values["seed"]
        own = [
            Job(variant.values | {"seed": seed}, variant.luggage, folder / f"seed-{seed}")
            for seed in range(first, first + seeds)
        ]
        jobs[variant.name] = [distinct.setdefault(job.folder, job) for job in own]
    listing = {
        name: [j.folder.relative_to(out).as_posix() for j in own] for name, own in jobs.items()
    }
    with replacing(out / COMPARISON) as file:
        file.write(json.dumps(listing, indent=1).encode())
    if at_once is None:  # a cluster gets them all, as workers may still join it
        threads = max(variant.values["train"]["threads"] for variant in variants)
        at_once = runner.slots(threads) if runner.cluster is None else MAX_SUBMITTED
    # Seed by seed, so that variants meet the machine's load alike, and fill up alike.
    order = sorted(distinct.values(), key=lambda job: job.values["seed"])
    runner.each(runner.run, order, at_once, lambda: board.show_runs(jobs))
    board.close()
    if runner.is_stopping:
        return None
    from . import report  # only now, as it imports scipy and matplotlib

    groups = {name: [job.record for job in own if job.record] for name, own in jobs.items()}
    reused = sum(job.state == "reused" for job in order)
    return report.write(groups, out) | {"reused": reused}
