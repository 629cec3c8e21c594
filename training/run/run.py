"""A run under way: its parts, how far it has come, and the state that lets it go on exactly."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from rlbuf.agents import Report
from rlbuf.agents.base import OWN_NETWORKS, why_torch
from rlbuf.agents.spaces.tree import space_leaves
from rlbuf.agents.team import Team
from rlbuf.buffers import Steps
from rlbuf.core.data import Array, State
from rlbuf.core.data.batch import joined
from rlbuf.core.data.extras import OUTPUTS
from rlbuf.core.errors import RunError, set_option
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Episode

from .. import seeding
from ..callbacks import Callback, overrides
from ..saved.buffer_notes import notes_for
from ..saved.checkpoints import Checkpoint, CheckpointWriter, Served
from ..saved.directory import BEST, LATEST, PEAK, RunDirectory, seat_file
from ..saved.metrics import Metrics
from ..schedules.base import PACING, Schedule, figures_of
from ..seeding import let_torch_use
from ..spec.model import Spec
from ..spec.sections import USUAL_STEPS
from ..tasks.base import Problem, Score, Task, task_of
from ..tasks.feed import Collected, Feed
from ..tracking.relay import Trackers
from .continuation import changes_of, steered_parts
from .plateau import GAME, LOOK_EVERY, Plateau
from .process import StopRequest
from .selection import Selection, leads
from .steering import Steering
from .stretches import SECONDS, Stretches
from .teams import acts_by_state, caveats, load_weights, reward_scales

WATCHED_EPISODES = 20
_OF_LEARNING = ("agent", "buffer", "train.schedule", *PACING)
_OF_SCORING = (
    "env", "eval.env", "eval.episodes", "eval.metric", "eval.goal", "eval.max_steps",
    "eval.stochastic",
)  # fmt: skip
CHECKPOINT_SECONDS = 30.0
CHECKPOINT_SHARE = 0.02  # by the clock, saving takes no more than this share of the time


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    updates: int = 0
    seconds: float = 0.0
    # Schedules run from (step, progress) to (train.steps, 1). Changing train.steps moves this
    # start to the present, and no further along than a run of the new length would be.
    schedule_start: list[float] = field(default_factory=lambda: [0, 0.0])
    evaluation_due: bool = False
    evaluation: Score | None = None
    evaluation_step: int | None = None
    score: Score | None = None
    """At a run's end: that of its best weights. `evaluation` is of the weights of its step."""
    best_step: int | None = None
    has_run_out: bool = False
    """Whether `train.minutes` have passed."""
    changes: list[State] = field(default_factory=list)
    """Each `step` at which it was resumed with other `settings`."""
    is_best_stale: bool = False
    """Whether the best weights were chosen under another env, or another way of scoring."""
    imported: State | None = None
    """What its first weights were made from, if by another library."""


@dataclass(frozen=True)
class Options:
    """How to carry a run out. None of it changes what is learned."""

    stop_after: int | None = None
    callbacks: Sequence[Callback] = ()
    watch: Callable[["Run", str], None] = lambda run, activity: None
    """Is called very often, with what the run is busy with."""
    make_task: Callable[[Spec], Task] = task_of
    adopt: Callable[[Team], State] | None = None
    """Gives a new run's agent another library's weights, and says what those are."""
    requests: set[tuple[int, str]] = field(default_factory=set)
    """The changes that callbacks have asked for, each with its step."""
    trackers: list[Trackers] = field(default_factory=list)
    """Those that stay open while the run is resumed with such changes."""

    def drop_trackers(self) -> None:
        """If any are still open, resuming has failed."""
        while self.trackers:
            self.trackers.pop().__exit__(Exception)


def _numbers_in(team: Team) -> int:
    seen = space_leaves(team.members[0].observations.seen_space, "the observation")
    return sum(math.prod(leaf.shape) for _, leaf in seen)


class Run:
    def __init__(
        self, task: Task, problem: Problem, feed: Feed, directory: RunDirectory, options: Options
    ) -> None:
        self.task, self.problem, self.feed, self.directory = task, problem, feed, directory
        self.spec, self.team, self.schedules = task.spec, feed.team, feed.schedules
        self.buffer = self.schedules[0].buffer  # all fill alike, so one stands for them in reports
        self.callbacks, self.options = list(options.callbacks), options
        self.metrics = Metrics(directory.metrics_file, lambda line: self.tell("on_log", line))
        self.at, self.selection, self.stop = Position(), Selection(), StopRequest()
        length = problem.lineup.length if problem.lineup and self.spec.has_self_play else GAME
        self.plateau = Plateau(_numbers_in(self.team), length) if self.spec.is_open_ended else None
        self.team.samples = self.spec.eval.stochastic is True and self.team.is_stochastic
        self._latest = CheckpointWriter(directory.path / LATEST)
        self._stretches = Stretches(feed, self.metrics, self._advance, self.stop)
        if len(self.schedules) == 1:
            self.schedules[0].whole_epochs = self._whole_epochs
        self._is_paused = self._has_updated = False
        self.steering = Steering(self.callbacks, feed, options.requests, lambda: self.at.step)
        self._hears_episodes = any(overrides(own, "on_episode") for own in self.callbacks)
        self.trial_start: int | None = None
        """While new settings have yet to work, nothing is saved: the size of the metrics before."""
        self.served: Served | None = None
        self._noted: set[str] = set()
        # A mask, or a running maximum, may be infinite from the start.
        self._infinite = {n for n, w in self.team.weights().items() if np.isinf(w).any()}
        self.start_clock()

    @property
    def finished(self) -> bool:
        return self.is_at_end and not self.at.evaluation_due

    @property
    def is_at_end(self) -> bool:
        return self.at.step >= self.spec.length or self.why_stopped is not None

    @property
    def has_levelled(self) -> bool:
        return self.plateau is not None and self.plateau.share >= 1

    @property
    def why_stopped(self) -> str | None:
        """If something other than its count of steps has ended it."""
        if self.at.step >= self.spec.length:
            return None
        if self.at.has_run_out:
            return f"train.minutes is {self.spec.train.minutes:g}"
        if self.has_levelled and self.plateau:
            since = f" since step {self.plateau.gain_step:,}" * bool(self.plateau.gain_step)
            return f"its returns have not improved{since}"
        return self.selection.why_stop(self.spec) if self.selection.step else None

    @property
    def share(self) -> float:
        """How much of it is done. With no budget, that is if it improves no more."""
        by_steps = self.plateau.share if self.plateau else self.at.step / self.spec.length
        by_time = self.at.seconds / 60 / (self.spec.train.minutes or math.inf)
        return min(max(by_steps, by_time), 1.0)

    @property
    def is_stopping(self) -> bool:
        return self.is_pausing or bool(self.steering.asked) or self.why_stopped is not None

    @property
    def is_pausing(self) -> bool:
        return self._is_paused or self.stop.signal is not None

    @property
    def returns(self) -> list[float]:
        """Those of the latest training episodes."""
        return list(self.metrics.recent_returns)[-WATCHED_EPISODES:]

    @property
    def stands_for(self) -> str:
        """The folder with its best weights. Since a validation, training's returns have a say."""
        seen = self.selection
        folder, returns = (BEST, seen.returns_at_best) if seen.highest else (LATEST, self.returns)
        if self.spec.eval.share and seen.step < self.at.step:
            if leads(self.returns, returns):
                folder, returns = LATEST, self.returns
            if seen.peak_step and leads(seen.peak, returns) and leads(seen.peak, self.returns):
                folder = PEAK
        return folder

    @property
    def best_step(self) -> int | None:
        """That of those weights. None, if they are the last for want of any evidence."""
        at = self.at
        steps = {BEST: at.best_step, PEAK: self.selection.peak_step}
        return steps.get(self.stands_for, at.best_step and at.step)

    @property
    def why_torch(self) -> str | None:
        return why_torch(*self.team.members, has_learned=self._has_updated)

    @property
    def in_torch(self) -> str | None:
        """What a compiled update leaves to torch."""
        names = sorted({name for agent in self.team.members for name in agent.tapes.in_torch})
        return f"torch does these of their operations: {', '.join(names)}" if names else None

    # Telling

    def tick(self, activity: str = "") -> None:
        self.options.watch(self, activity)

    def tell(self, event: str, *arguments: object) -> None:
        for callback in self.callbacks:
            if overrides(callback, event):
                with self.steering.watching():
                    reply = getattr(callback, event)(*arguments)
                self._is_paused |= reply is True or reply is np.True_

    def _tell_of(self, episodes: Sequence[Episode], start: int) -> None:
        """Of those that rows from this step on have ended."""
        for own in episodes if self._hears_episodes else ():
            facts = {"return": own.total_reward, "length": own.length}
            self.tell("on_episode", start + own.stream + 1, own.info | facts)

    def note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            note(text)

    def check_backend(self) -> None:
        backend, reason = self.spec.train.backend, self._has_updated and self.why_torch
        if reason and backend == "compiled":
            raise RunError(f"train.backend is compiled, and {reason}. Use auto.")
        if reason and backend == "auto":
            let_torch_use(self.spec.train.threads)
            if reason != OWN_NETWORKS:  # which no user can change
                self.note_once(f"Updates run in torch, and are not compiled, as {reason}.")
        if self.in_torch and not reason:
            self.note_once(f"Updates are compiled, but {self.in_torch}.")

    # Going on

    def collect(self, until: int) -> Sequence[Schedule]:
        """Take steps until something else is due, and store their rows as one block.

        Returns the schedules whose batches may be due: none, if the task is not ready.
        """
        at, feed, spec = self.at, self.feed, self.spec
        periods: tuple[int | None, ...]
        periods = (spec.log.every, spec.eval.every, spec.train.checkpoint_every)
        periods += (LOOK_EVERY,) * bool(self.plateau)
        until = min([until, *((at.step // n + 1) * n for n in periods if n)])
        self.team.wrappers = None
        if not self.steering.is_on and self._stretches.take(at.step, at.updates, until, self._hear):
            return () if self._stretches.learns else self.schedules
        stop = min(until, *(own.idle_until(at.step) for own in self.schedules)) * feed.stores_late
        block: list[list[Steps]] = []
        try:
            if stop <= at.step + feed.stride:
                self._advance(at.step)
                return self.schedules if self._take(feed.collect(at.step), block) else ()
            deadline = time.perf_counter() + SECONDS
            while True:
                self._advance(at.step)
                self._take(feed.collect(at.step), block)
                if at.step < stop:
                    self.metrics.finish_line()  # a callback may pause the run as it hears of it
                if (
                    at.step >= stop
                    or self._is_paused
                    or self.steering.asked
                    or time.perf_counter() > deadline
                ):
                    self._advance(at.step - feed.stride)
                    return self.schedules
        finally:
            for seat, schedule in enumerate(self.schedules if block else ()):
                own = block[0][seat] if len(block) == 1 else joined([part[seat] for part in block])
                schedule.store(own)

    def _hear(self, rows: Steps, episodes: Sequence[Episode], updates: Array) -> None:
        """Of a stretch, and the count of updates before each of its ticks."""
        at, stride, counts = self.at, self.feed.stride, updates.tolist()
        for episode in episodes:
            self.metrics.add_episode(
                at.step + episode.stream + 1, counts[episode.stream // stride], episode
            )
        if self.plateau:
            self.plateau.hear(rows.reward, episodes)
        at.step, at.updates = at.step + len(rows), counts[len(rows) // stride]
        if not self._stretches.learns:
            self.schedules[0].agent.observe(rows)
            rows.extras.pop(OUTPUTS, None)
            self.schedules[0].store(rows)
        self._tell_of(episodes, at.step - len(rows))

    def _whole_epochs(self) -> bool:
        self.at.updates += (made := self._stretches.epochs(self.tick) if self._has_updated else 0)
        return made > 0

    def _advance(self, step: int) -> None:
        progress = self._progress(step, self.spec.span)
        for agent in self.team.members:
            agent.inference.step = step
            agent.advance(progress)

    def _take(self, collected: Collected | None, block: list[list[Steps]]) -> bool:
        if collected is None:
            return False
        at, start, (steps, episodes) = self.at, self.at.step, collected
        for episode in episodes:  # each row has its own step number, so no two share a line
            self.metrics.add_episode(at.step + episode.stream + 1, at.updates, episode)
        at.step += len(steps.reward) if self.feed.stores_late and steps else self.feed.stride
        if steps is not None:
            block.append(shares := self.team.split(steps))
            if self.plateau:
                self.plateau.hear(steps.reward, episodes)
            for seat, policy in enumerate(self.team.policies):
                policy.observe(shares[seat])
        self._tell_of(episodes, start)
        return True

    def record(self, report: Report) -> None:
        self._stretches.note_update(self.at.updates)
        self.at.updates += not report.stop
        self.metrics.add_losses(report)
        if not self._has_updated or not self.at.updates % 64:
            self._has_updated = True
            self.check_backend()
        if not self.at.updates % 16:
            self.tick()

    def _progress(self, now: int, total: int) -> float:
        step, progress = self.at.schedule_start
        return min(1.0, progress + (1 - progress) * (now - step) / max(total - step, 1))

    def has_crossed(self, every: int) -> bool:
        return every > 0 and self.at.step % every < self.feed.stride

    def can_validate(self) -> bool:
        at, episodes = self.at, round(self.metrics.episodes / self.feed.told_share)
        is_due = self.selection.is_affordable(self.spec, at.step, at.updates, episodes)
        return is_due and self.feed.scores_apart

    def keep_if_peak(self) -> None:
        """Validating may cost too much to do often, and keeping weights costs next to nothing."""
        if self.selection.finds_peak(self.spec, self.at.step, self.returns):
            self.save_best(PEAK)

    def start_clock(self) -> None:
        self._clock = time.perf_counter()
        self._save_at = self._clock + CHECKPOINT_SECONDS

    def elapsed(self) -> float:
        now = time.perf_counter()
        self.at.seconds += now - self._clock
        self._clock = now
        return self.at.seconds

    @property
    def _rows_learned(self) -> int:
        return self.at.updates * self.spec.agent.settings.batch_size

    def look_at_limits(self) -> bool:
        """Whether its steps or its minutes are spent, or its returns have levelled."""
        at, minutes = self.at, self.spec.train.minutes
        at.has_run_out = minutes is not None and self.elapsed() >= 60 * minutes
        if self.plateau and self.has_crossed(LOOK_EVERY):
            self.plateau.look(at.step, self._rows_learned, self.feed.stride)
        return at.step >= self.spec.length or at.has_run_out or self.has_levelled

    def log(self) -> None:
        at, buffer, seconds = self.at, self.buffer, self.elapsed()
        values = self.metrics.take_losses() | {
            "buffer/rows": len(buffer),
            "buffer/fill": len(buffer) / buffer.capacity,
            "time/seconds": seconds,
            "time/steps_per_second": at.step / seconds,
        }
        values |= figures_of(self.schedules) | self.feed.figures()
        if (beta := self.schedules[0].beta_now()) is not None:
            values["buffer/beta"] = beta
        self.metrics.record(at.step, at.updates, values)
        self.metrics.flush()

    def finish_line(self) -> None:
        """Unless an evaluation has yet to add to it."""
        if not self.at.evaluation_due:
            self.metrics.finish_line()

    # Checkpoints

    def checkpoint_is_due(self) -> bool:
        every = self.spec.train.checkpoint_every
        is_due = time.perf_counter() >= self._save_at if every is None else self.has_crossed(every)
        return is_due or self.trial_start is not None

    def _weights(self) -> dict[str, Array]:
        weights = self.team.weights()
        for name, array in weights.items():
            if (np.isnan(array) if name in self._infinite else ~np.isfinite(array)).any():
                raise RunError(f"the weights {name} are no longer finite. Try a lower agent.lr.")
        return weights | dict(self.problem.tables)

    def _facts(self) -> dict[str, object]:
        at = self.at
        return self.problem.to_json() | {
            "step": at.step,
            "updates": at.updates,
            "seconds": self.elapsed(),
            "stopped_early": self.why_stopped is not None,
            "best_step": self.best_step,
            "why_torch": self.why_torch,
            "in_torch": self.in_torch,
            "wrappers": self.team.wrappers or self.task.wrappers(),
            "reward_scales": reward_scales(self.team),
            "eval": at.evaluation if at.evaluation_step == at.step else None,
            "score": at.score if at.evaluation_step == at.step else None,
            "is_validated": bool(self.selection.highest),
            "stands_for": self.stands_for,
            "samples": self.team.samples,
            "changes": at.changes,
            "imported": at.imported,
        }

    def save_best(self, folder: Path | str = BEST) -> None:
        state = {"agent": self.team.state()} if acts_by_state(self.spec) else None
        writer = CheckpointWriter(self.directory.path / folder)
        writer.save(self.spec.to_dict(), self._facts(), self._weights(), state)

    def save_kept(self) -> None:
        if steps := [int(entry[-1]) for entry in self.selection.kept]:
            if self.at.step in steps:
                self.save_best(self.directory.kept(self.at.step))
            self.directory.keep_only(steps)

    def save(self) -> None:
        if self.trial_start is not None:
            self.trial_start = None
            self.directory.write_spec(self.spec.to_dict())
        started = time.perf_counter()
        self.write_checkpoint()
        self.tell("on_checkpoint", self.at.step, self._latest.folder)
        now = time.perf_counter()
        self._save_at = now + max(CHECKPOINT_SECONDS, (now - started) / CHECKPOINT_SHARE)

    def write_checkpoint(self) -> None:
        if self.trial_start is not None:
            return
        self.tick("saving")
        for schedule in self.schedules:
            for text in caveats(schedule):
                self.note_once(text)
        self.finish_line()
        facts = self._facts()
        state = {
            "position": asdict(self.at),
            "selection": asdict(self.selection),
            "plateau": self.plateau and self.plateau.state(),
            "agent": self.team.state(),
            "metrics": self.metrics.state(),
            **self.feed.state(),
            "schedules": [schedule.state() for schedule in self.schedules],
            "callbacks": self.steering.state(),
            "generators": seeding.global_generators(),
        }
        os.fsync(self.directory.metrics_file.fileno())
        buffers = self.feed.growing_buffers
        self._latest.save(self.spec.to_dict(), facts, self._weights(), state, buffers, self.served)

    def save_buffers(self, name: str) -> None:
        self.tick("saving")
        # The first goes last, as resuming takes it for the sign that all are there.
        for seat, schedule in reversed(list(enumerate(self.schedules))):
            buffer, agent = schedule.buffer, schedule.agent
            spaces = agent.observations.space, agent.actions.space
            buffer.notes = notes_for(self.spec, self.problem.facts, *spaces, step=self.at.step)
            buffer.save(self.directory.path / seat_file(name, seat))

    def restore(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.training_state()
        with checkpoint.interpreting():
            self.at = at = Position(**state["position"])
            load_weights(self.team, checkpoint, self.problem)
        if self.spec.steers(*_OF_LEARNING):
            saved = {"weights": self.team.weights(), **state}
            progress = self._progress(at.step, self.spec.span)
            state = steered_parts(checkpoint, self.task, self.problem, self.feed, saved, progress)
            self.team.load_weights(state["weights"])
        with checkpoint.interpreting():
            for seat, buffer in enumerate(self.feed.growing_buffers):
                checkpoint.restore_buffer(state, seat, buffer)
            for schedule, own in zip(self.schedules, state["schedules"], strict=True):
                schedule.restore(own)
            self.feed.restore(checkpoint, state)  # which tells the schedules of lost episodes
            self.selection = Selection(**state["selection"])
            self.steering.restore(state.get("callbacks", {}))
            self.team.restore(state["agent"])
            if self.plateau and state["plateau"] and not self.spec.steers("env", *_OF_LEARNING):
                self.plateau.restore(state["plateau"])
            elif self.plateau:
                self.plateau.restart(at.step, self._rows_learned)
        at.has_run_out &= at.seconds >= 60 * (self.spec.train.minutes or math.inf)
        planned = checkpoint.planned_steps() or USUAL_STEPS
        if planned != self.spec.span:
            progress = min(self._progress(at.step, planned), at.step / self.spec.span)
            at.schedule_start = [at.step, progress]
        seeding.set_global_generators(state["generators"])
        self.metrics.restore(state["metrics"], at.step, at.updates)
        self._latest = CheckpointWriter(self._latest.folder, checkpoint.manifest["segments"])

    def record_changes(self) -> None:
        """Those with which it is resumed."""
        at, spec, changes = self.at, self.spec, changes_of(self.spec)
        self.trial_start = self.directory.metrics_file.tell()
        at.changes.append({"step": at.step, "settings": changes})
        self.metrics.record(at.step, at.updates, {"changes": changes})
        if spec.steers("env"):
            self.metrics.recent_returns.clear()
            self.team.wrappers = None
        if spec.steers(*_OF_SCORING):
            at.evaluation = at.evaluation_step = at.score = None
            at.is_best_stale = True
        if self.is_at_end and spec.steers(*_OF_LEARNING):
            note(f"The run has ended, so to learn with that, add {set_option('train.steps=N')}.")
