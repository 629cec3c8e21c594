"""Every variant over the same number of seeds."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbuf.buffers.files.archive import replacing

from ..terminal.board import Board
from .records import COMPARISON
from .runner import MAX_SUBMITTED, Job, Runner
from .variants import Variant


def compare(
    variants: Sequence[Variant],
    seeds: int,
    out: Path,
    runner: Runner,
    at_once: int | None,
    board: Board,
) -> dict[str, Any] | None:
    """The report, or None if the runs were stopped."""
    jobs = {
        variant.name: [
            Job(variant.values | {"seed": seed}, variant.luggage, folder / f"seed-{seed}")
            for seed in range(variant.values["seed"], variant.values["seed"] + seeds)
        ]
        for variant in variants
        for folder in [out / variant.folder_name]
    }
    listing = {
        name: [j.folder.relative_to(out).as_posix() for j in own] for name, own in jobs.items()
    }
    with replacing(out / COMPARISON) as file:
        file.write(json.dumps(listing, indent=1).encode())
    if at_once is None:  # a cluster gets them all, as workers may still join it
        threads = max(variant.values["train"]["threads"] for variant in variants)
        at_once = runner.slots(threads) if runner.cluster is None else MAX_SUBMITTED
    # Seed by seed, so that variants meet the machine's load alike, and fill up alike.
    order = [job for same_seed in zip(*jobs.values(), strict=True) for job in same_seed]
    runner.each(runner.run, order, at_once, lambda: board.show_runs(jobs))
    board.close()
    if runner.is_stopping:
        return None
    from . import report  # only now, as it imports scipy and matplotlib

    groups = {name: [job.record for job in own if job.record] for name, own in jobs.items()}
    reused = sum(job.state == "reused" for job in order)
    return report.write(groups, out) | {"reused": reused}
