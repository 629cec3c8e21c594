"""rlbuf compare, rlbuf report and rlbuf sweep"""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from rlbuf.core.notes import hearing_notes
from rlbuf.training.spec.source import Change, SpecSource
from rlbuf.training.studies import study, variants
from rlbuf.training.studies.results import Report
from rlbuf.training.studies.runner import Stopped
from rlbuf.training.studies.study import Where as Where

from ..terminal.dashboard import Dashboard
from ..terminal.output import print_json, say
from ..terminal.results import show_report, show_sweep

R = TypeVar("R", bound=Report)


def _run(work: Callable[[Dashboard], R], show: Callable[[R], None], as_json: bool) -> int:
    try:
        with contextlib.closing(Dashboard()) as dashboard, hearing_notes(dashboard.note):
            found = work(dashboard)
    except Stopped as stop:
        text = f"the runs so far are in {stop.out}. The same command goes on from there."
        say("stopped", "yellow", text)
        return 128 + stop.signal
    print_json(found) if as_json else show(found)
    return int(any(variant["failed"] for variant in found["variants"]))


def compare(
    specs: Sequence[str],
    names: Sequence[str],
    vary: Sequence[str],
    assignments: Sequence[str],
    seeds: int,
    where: Where,
    as_json: bool,
) -> int:
    cells = variants.grid(specs, names, vary, assignments)
    return _run(lambda shown: study.compare(cells, seeds, where, shown), show_report, as_json)


def report(runs: Sequence[Path], out: Path | None, as_json: bool) -> int:
    return _run(lambda _: study.report(runs, out), show_report, as_json)


def sweep(
    spec: str, name: str | None, changes: Sequence[Change], where: Where, as_json: bool
) -> int:
    source = variants.changed(SpecSource.open(spec, name), changes)
    return _run(lambda shown: study.sweep(source, where, shown), show_sweep, as_json)
