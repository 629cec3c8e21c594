"""Many runs' progress: one live table on a terminal, and a line for each ending in a pipe."""

import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rlbuf.training.studies.results import Trial
from rlbuf.training.studies.runner import Job
from rlbuf.training.studies.variants import Variant

from .output import console, duration, number, plain, say

LINE_SECONDS = 60.0


class Dashboard:
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._is_live = self._console.is_terminal and not self._console.is_dumb_terminal
        self._live: Live | None = None
        self._said: set[object] = set()
        self._began = self._last_line = time.monotonic()

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            say("note", "yellow", text, self._console)

    def _once(self, event: object, line: str) -> None:
        if event not in self._said:
            self._said.add(event)
            self._last_line = time.monotonic()
            self._console.print(plain(line), soft_wrap=True)

    def _show(
        self, rows: Sequence[tuple[str, float, str]], headline: str, short: Sequence[str] = ()
    ) -> None:
        """`short` has labels for a narrow terminal."""
        now = time.monotonic()
        headline = f"{headline}, after {duration(now - self._began)}"
        if not self._is_live:
            if now > self._last_line + LINE_SECONDS:
                self._once(now, headline)
            return
        room, width = max(self._console.height - 3, 2), self._console.width
        facts = max((len(text) for _, _, text in rows), default=0)
        grid = Table.grid(padding=(0, 2))
        space = max(width - facts - 20, 10)
        if short and any(len(label) > space for label, _, _ in rows):
            rows = [(label, *row[1:]) for label, row in zip(short, rows, strict=True)]
        grid.add_column(no_wrap=True, max_width=space)
        grid.add_column(width=16)
        grid.add_column(no_wrap=True)
        if len(rows) > room:  # those under way first
            rows = sorted(rows, key=lambda row: row[1] in (0, 1))[:room]
        for label, share, text in rows:
            grid.add_row(plain(label), ProgressBar(1, share, 16), plain(text))
        content: RenderableType = Group(Text(headline, "bold"), grid)
        if self._live is None:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
        self._live.update(content, refresh=True)

    def show_runs(self, variants: Sequence[tuple[Variant, Sequence[Job]]]) -> None:
        rows, ended, total = [], 0, sum(len(jobs) for _, jobs in variants)
        for variant, jobs in variants:
            states = Counter("done" if job.state == "reused" else job.state for job in jobs)
            ended += states["done"] + states["failed"]
            parts = [f"{states['done']}/{len(jobs)} done"]
            parts += [
                f"{states[state]} {state}" for state in ("running", "failed") if states[state]
            ]
            if scores := [j.record.score for j in jobs if j.record and not j.record.problem]:
                parts.append(f"median {number(statistics.median(scores))}")
            rows.append(
                (variant.name, sum(job.share for job in jobs) / len(jobs), ", ".join(parts))
            )
            for job in jobs:
                if job.record and job.state in ("failed", "done" * (not self._is_live)):
                    result = (
                        f"failed: {job.record.problem}"
                        if job.record.problem
                        else number(job.record.score)
                    )
                    self._once(job.folder, f"{variant.name}, seed {job.values['seed']}: {result}")
        self._show(rows, f"{ended} of {total} runs", [v.short_name or v.name for v, _ in variants])

    def show_trials(self, total: int, ended: Mapping[int, Trial], jobs: Mapping[int, Job]) -> None:
        trials = dict(ended)
        for index, trial in trials.items():
            if index in jobs or trial["error"]:
                result = trial["error"] or f"validation {number(trial['validation'] or 0)}"
                self._once(index, f"trial {index} {trial['outcome']}: {result}")
        rows = [
            (f"trial {index}", job.share, f"step {job.step:,}")
            for index, job in dict(jobs).items()
            if index not in trials
        ]
        scores = [
            trial["validation"] or 0 for trial in trials.values() if trial["outcome"] == "done"
        ]
        best = f", the best at {number(max(scores))}" if scores else ""
        self._show(rows, f"{len(trials)} of {total} trials{best}")

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
