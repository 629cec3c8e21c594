"""Many runs' progress: one live table on a terminal, and a line for each ending in a pipe."""

import re
import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import typer
from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rlbuf.training.studies.results import Trial
from rlbuf.training.studies.runner import Job, Stopped

from .output import duration, number, plain, say
from .screen import Screen

LINE_SECONDS = 60.0


class Dashboard(Screen):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[object] = set()
        self._began = self._last_line = time.monotonic()

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        super().__exit__(kind, error, trace)
        if isinstance(error, Stopped):
            text = f"the runs so far are in {error.out}. The same command goes on from there."
            say("stopped", "yellow", text)
            raise typer.Exit(128 + error.signal)

    def _once(self, event: object, line: str) -> None:
        if event not in self._said:
            self._said.add(event)
            self._last_line = time.monotonic()
            self.console.print(plain(line), soft_wrap=True)

    def _show(self, rows: Sequence[tuple[str, float, str]], headline: str) -> None:
        now = time.monotonic()
        headline = f"{headline}, after {duration(now - self._began)}"
        if not self.is_live:
            if now > self._last_line + LINE_SECONDS:
                self._once(now, headline)
            return
        room, width = max(self.console.height - 3, 2), self.console.width
        facts = max((len(text) for _, _, text in rows), default=0)
        grid = Table.grid(padding=(0, 2))
        space = max(width - facts - 20, 10)
        if any(len(label) > space for label, _, _ in rows):  # the varied values, without their keys
            rows = [(re.sub(r"[\w.]+=", "", label), share, text) for label, share, text in rows]
        grid.add_column(no_wrap=True, max_width=space)
        grid.add_column(width=16)
        grid.add_column(no_wrap=True)
        if len(rows) > room:  # those under way first
            rows = sorted(rows, key=lambda row: row[1] in (0, 1))[:room]
        for label, share, text in rows:
            grid.add_row(plain(label), ProgressBar(1, share, 16), plain(text))
        self.draw(Group(Text(headline, "bold"), grid))

    def show_runs(self, variants: Mapping[str, Sequence[Job]]) -> None:
        rows, ended, total = [], 0, sum(map(len, variants.values()))
        for name, jobs in variants.items():
            states = Counter("done" if job.state == "reused" else job.state for job in jobs)
            ended += states["done"] + states["failed"]
            parts = [f"{states['done']}/{len(jobs)} done"]
            parts += [f"{states[word]} {word}" for word in ("running", "failed") if states[word]]
            if scores := [j.record.score for j in jobs if j.record and not j.record.problem]:
                parts.append(f"median {number(statistics.median(scores))}")
            share = statistics.fmean(job.share for job in jobs)
            rows.append((name, share, ", ".join(parts)))
            for job in jobs:
                if (own := job.record) and job.state in ("failed", "done" * (not self.is_live)):
                    result = f"failed: {own.problem}" if own.problem else number(own.score)
                    self._once(job.folder, f"{name}, seed {job.values['seed']}: {result}")
        self._show(rows, f"{ended} of {total} runs")

    def show_trials(self, total: int, ended: Mapping[int, Trial], jobs: Mapping[int, Job]) -> None:
        trials, scores = dict(ended), []
        for index, trial in trials.items():
            score = trial["validation"] or 0
            if trial["outcome"] == "done":
                scores.append(score)
            if index in jobs or trial["error"]:
                result = trial["error"] or f"validation {number(score)}"
                self._once(index, f"trial {index} {trial['outcome']}: {result}")
        running = {index: job for index, job in dict(jobs).items() if index not in trials}
        rows = [(f"trial {n}", job.share, f"step {job.step:,}") for n, job in running.items()]
        best = f", the best at {number(max(scores))}" if scores else ""
        self._show(rows, f"{len(trials)} of {total} trials{best}")
