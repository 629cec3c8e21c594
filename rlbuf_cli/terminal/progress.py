"""A run's progress: a live display on a terminal, and a plain line now and then in a pipe."""

import math
import time
from collections import deque
from typing import TYPE_CHECKING, Any, Self

from numba.core import event
from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rlbuf.buffers.storage.memory import format_bytes
from rlbuf.core.progress import reported_to

from .charts import sparkline
from .output import Row, count, duration, number, pairs, plain
from .screen import Screen

if TYPE_CHECKING:  # it imports torch, which `inspect` has no need of
    from rlbuf.training.run.run import Run

REFRESH_SECONDS = 0.25
FIRST_LINE_SECONDS, LAST_LINE_SECONDS = 2.0, 60.0  # in a pipe, the gap between lines grows
TASK_LINE_SECONDS = 5.0
RECENT_EPISODES = 10


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def __init__(self, screen: Screen) -> None:
        self.screen, self.has_compiled = screen, False

    def on_start(self, event: Any) -> None:
        if str(event.data["dispatcher"].py_func.__module__).startswith("rlbuf."):
            self.screen.note("Compiling kernels for this machine. Later runs will reuse them.")

    def on_end(self, event: Any) -> None:
        self.has_compiled = True


class Display(Screen):
    def __init__(self) -> None:
        super().__init__()
        self._notice = _CompileNotice(self)
        self._due, self._gap = 0.0, FIRST_LINE_SECONDS
        self._marks: deque[tuple[float, int, int]] = deque(maxlen=40 if self.is_live else 2)
        """(seconds of training, steps, updates), at the latest refreshes."""
        self._last_tick, self._training_seconds, self._activity = time.monotonic(), 0.0, ""
        self._curve: dict[int, float] = {}
        """The recent return, by the count of episodes."""
        self._task, self._task_gap = "", REFRESH_SECONDS if self.is_live else TASK_LINE_SECONDS
        self._task_due = time.monotonic() + self._task_gap

    def __enter__(self) -> Self:
        self.enter_context(event.install_listener("numba:compile", self._notice))
        self.enter_context(reported_to(self.working))
        return super().__enter__()

    def working(self, task: str, share: float) -> None:
        if self.is_live and self._marks:  # the run's display is up, and `tick` redraws it
            self._task = f"{task} {share:.0%}"
            return
        now = time.monotonic()
        if now < self._task_due:
            return
        self._task_due = now + self._task_gap
        if not self.is_live:
            self.console.print(f"{task}: {share:.0%}")
            return
        row = Table.grid(padding=(0, 2))
        row.add_row(task, ProgressBar(1, share, 30), f"{share:.0%}")
        self.draw(row)

    def tick(self, run: "Run", activity: str = "") -> None:
        now = time.monotonic()
        # Compiling, evaluating and saving say nothing of how fast the rest will go.
        if not (activity or self._activity or self._notice.has_compiled):
            self._training_seconds += now - self._last_tick
        self._last_tick, self._activity, self._notice.has_compiled = now, activity, False
        if now < self._due and not (self.is_live and activity == "saving"):
            return
        is_first = not self._marks
        while run.at.updates and self._marks and not self._marks[0][2]:
            self._marks.popleft()  # nor do the steps before learning starts
        self._marks.append((self._training_seconds, run.at.step, run.at.updates))
        if not self.is_live:
            self._due, self._gap = now + self._gap, min(1.3 * self._gap, LAST_LINE_SECONDS)
            line = self._title(run) if is_first else self._line(run)
            self.console.print(line, soft_wrap=True)
            return
        self._due = now + REFRESH_SECONDS
        doing = (activity == "evaluating" and self._task) or activity
        self.draw(self._render(run, doing), transient=False)

    def _pace(self, run: "Run") -> list[str]:
        """The recent speed; and once that includes a second of learning, the time left."""
        (then, step_then, updates_then), (now, step, updates) = self._marks[0], self._marks[-1]
        if step == step_then or now == then:
            return []
        is_steady = now - then >= 1 and updates > updates_then
        speed, share = (step - step_then) / (now - then), run.share
        left = (run.spec.length - step) / speed
        if run.plateau:
            left = step * (1 / max(run.plateau.share, 1e-9) - 1) / speed
        limit = 60 * (run.spec.train.minutes or math.inf) - run.at.seconds
        unless = " unless it improves" * bool(run.plateau and left < limit)
        ahead = [f"{duration(min(left, limit))} left{unless}"] * (0 < share < 1 and is_steady)
        return [f"{number(speed)} steps/s", *ahead]

    @staticmethod
    def _score(run: "Run") -> str | None:
        """The latest on the validation episodes."""
        seen = run.selection
        return None if seen.figure is None else f"{number(seen.figure)} at step {seen.step:,}"

    @staticmethod
    def _title(run: "Run") -> Text:
        spec, device = run.spec, run.team.members[0].device
        about = f"  {spec.subject}, {spec.agent.kind}, {spec.sampler.kind}, seed {spec.seed}"
        return Text.assemble(plain(spec.name, "bold"), plain(f"{about}, {device}", "dim"))

    @staticmethod
    def _recent_return(run: "Run") -> float | None:
        recent = list(run.metrics.recent_returns)[-RECENT_EPISODES:]
        return sum(recent) / len(recent) if recent else None

    @staticmethod
    def _losses(run: "Run") -> list[str]:
        latest = run.metrics.latest
        return [f"{key[5:]} {number(latest[key])}" for key in latest if key.startswith("loss/")]

    def _line(self, run: "Run") -> Text:
        total = "" if run.plateau else f"/{run.spec.length:,} ({run.share:.0%})"
        parts = [f"step {run.at.step:,}{total}", *self._pace(run)]
        if score := self._score(run):
            parts.append(f"score {score}")
        if (recent := self._recent_return(run)) is not None:
            parts.append(f"return {number(recent)}")
        if losses := self._losses(run):
            parts.append("loss " + ", ".join(losses))
        return plain(" | ".join([*parts, f"buffer {len(run.buffer):,}"]))

    def _render(self, run: "Run", activity: str) -> RenderableType:
        at, buffer, share = run.at, run.buffer, run.share
        is_narrow = self.console.width < 72
        width = max(4, min(self.console.width - (44 if is_narrow else 56), 60))
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", width=6)
        grid.add_column(width=width, no_wrap=True)
        grid.add_column()
        steps = f"{at.step:,}" if run.plateau else f"{share:.0%}  {at.step:,} / {run.spec.length:,}"
        grid.add_row("steps", ProgressBar(1, share, width), steps)

        recent, episodes = self._recent_return(run), run.metrics.episodes
        if recent is None and run.spec.collects:
            grid.add_row("return", "", Text("no episode has ended yet", "dim"))
        elif recent is not None:
            self._curve[episodes] = recent
            curve = Text(sparkline(list(self._curve.values()), width, self.console), "cyan")
            ended = f"{episodes:,}" if is_narrow else count(episodes, "episode")
            about = f"  last {min(episodes, RECENT_EPISODES)} of {ended}"
            grid.add_row("return", curve, Text.assemble((number(recent), "bold"), (about, "dim")))
        fill = ProgressBar(
            buffer.capacity, len(buffer), width, complete_style="blue", finished_style="blue"
        )
        size = "" if is_narrow else f" rows, {format_bytes(buffer.nbytes)}"
        grid.add_row("buffer", fill, f"{len(buffer):,} / {buffer.capacity:,}{size}")

        pace = "   ".join([*self._pace(run), count(at.updates, "update")])
        doing = "stopping" if run.stop.signal else "" if run.finished else activity
        facts: list[Row] = [("speed ", Text.assemble(pace, (f"   {doing}", "yellow")))]
        facts.append(("loss", "   ".join(self._losses(run)) or Text("none yet", "dim")))
        if score := self._score(run):
            facts.append(("score", f"{score}, on validation"))
        if at.evaluation:
            facts.append(("eval", f"{_brief(at.evaluation)} at step {at.evaluation_step:,}"))
        return Group(self._title(run), grid, pairs(*facts))


def _brief(result: dict[str, Any]) -> str:
    if "hit_rate" in result:
        return f"hit rate {result['hit_rate']:.3f}, NDCG {result['ndcg']:.3f}"
    if "std_return" not in result:  # a task of the user's own
        return ", ".join(f"{k} {number(v)}" for k, v in result.items() if isinstance(v, float))
    text = f"{number(result['mean_return'])} (sd {number(result['std_return'])})"
    return text + (f", {result['success_rate']:.0%} success" if "success_rate" in result else "")
