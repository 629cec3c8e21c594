"""The training loop, and the state that lets it stop and go on exactly."""

from __future__ import annotations

import functools
import importlib.metadata
import itertools
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rlbuf.agents import Agent
from rlbuf.agents.spaces.tree import space_to_json
from rlbuf.agents.team import Team, members_of
from rlbuf.buffers import Buffer
from rlbuf.envs.collect.collector import Collector
from rlbuf.envs.collect.episodes import Purpose
from rlbuf.envs.recipe import Recipe

from ..errors import RunError
from ..spec import yaml_text
from ..spec.model import Spec
from . import assembly
from .checkpoints import Checkpoint, CheckpointWriter
from .directory import BEST, LATEST, RunDirectory, seat_file
from .evaluation import baselines, evaluate
from .interrupts import StopRequest
from .learning import ReplayLearner, RolloutLearner
from .metrics import Metrics

CHECKPOINT_SECONDS = 30.0
CHECKPOINT_SHARE = 0.02  # by the clock, saving takes no more than this share of the time


class Watcher:
    """Hears how a run is going. This base shows nothing."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def tick(self, trainer: Trainer, activity: str = "") -> None:
        """Called very often."""


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    updates: int = 0
    seconds: float = 0.0
    # Schedules run from (step, progress) to (train.steps, 1). Changing train.steps moves this
    # start to the present, so that they never rewind.
    schedule_start: list[float] = field(default_factory=lambda: [0, 0.0])
    evaluation_due: bool = False
    evaluation: dict[str, Any] | None = None
    evaluation_step: int | None = None
    best_score: list[float] | None = None
    best_step: int | None = None


class _Stopped(Exception):
    pass


class Trainer:
    def __init__(
        self,
        spec: Spec,
        recipe: Recipe,
        collector: Collector,
        agent: Agent | Team,
        buffers: Sequence[Buffer],
        directory: RunDirectory,
        watcher: Watcher,
    ) -> None:
        self.spec, self.recipe, self.collector = spec, recipe, collector
        self.agent, self.buffers, self.directory, self.watcher = agent, buffers, directory, watcher
        self.buffer = buffers[0]  # all fill alike, so one stands for them in reports
        self.learners = [
            (RolloutLearner if member.on_policy else ReplayLearner)(spec, member, buffer)
            for member, buffer in zip(members_of(agent), buffers, strict=True)
        ]
        self.metrics = Metrics(directory.metrics_file)
        self.at = Position()
        self.stop = StopRequest()
        self._latest = CheckpointWriter(directory.path / LATEST)
        self._clock = time.perf_counter()
        self._save_at = self._clock + CHECKPOINT_SECONDS

    @property
    def finished(self) -> bool:
        return self.at.step >= self.spec.train.steps and not self.at.evaluation_due

    def run(self, stop_after: int | None = None) -> None:
        """Train to the end, to `stop_after`, or until asked to stop; then save a checkpoint."""
        at, total = self.at, self.spec.train.steps
        until = total if stop_after is None else min(stop_after, total)
        self._clock = time.perf_counter()
        at.evaluation_due |= at.step >= total and at.evaluation_step != at.step
        self._evaluate_if_due()
        while at.step < until and self.stop.signal is None:
            self._advance()
            is_last = at.step >= total
            if is_last or self._crossed(self.spec.log.every):
                self._log()
            at.evaluation_due = is_last or self._crossed(self.spec.eval.every)
            self._evaluate_if_due()
            if at.step < until and self._checkpoint_is_due():
                self.save()
            self.watcher.tick(self)
        self.save()
        for key in self.spec.log.info:
            if self.metrics.episodes and self.metrics.latest.get(f"episode/{key}") is None:
                self.watcher.note(f"log.info: episodes ended with no plain value for {key!r}.")

    def _advance(self) -> None:
        """One step of every env, and the updates that it pays for."""
        at, agent, collector = self.at, self.agent, self.collector
        agent.advance(self._progress(self.spec.train.steps))
        at_random = self.learners[0].acts_at_random(at.step)
        steps, episodes = collector.step(
            *agent.explore(collector.obs, collector.group.count, at_random)
        )
        # Each row has its own step number, so no two episodes share a line.
        for episode in episodes:
            self.metrics.add_episode(at.step + episode.stream + 1, at.updates, episode)
        at.step += len(steps)
        shares = agent.split(steps) if isinstance(agent, Team) else (steps,)
        for learner, own in zip(self.learners, shares, strict=True):
            learner.agent.observe(own)
            for report in learner.take(own, at.step):
                at.updates += not report.stop
                self.metrics.add_losses(report)
                if not at.updates % 16:
                    self.watcher.tick(self)

    def _progress(self, total: int) -> float:
        step, progress = self.at.schedule_start
        return min(1.0, progress + (1 - progress) * (self.at.step - step) / max(total - step, 1))

    def _crossed(self, every: int) -> bool:
        return every > 0 and self.at.step % every < self.collector.group.count

    def elapsed(self) -> float:
        now = time.perf_counter()
        self.at.seconds += now - self._clock
        self._clock = now
        return self.at.seconds

    def _log(self) -> None:
        at, buffer, seconds = self.at, self.buffer, self.elapsed()
        values = self.metrics.take_losses() | {
            "buffer/rows": len(buffer),
            "buffer/fill": len(buffer) / buffer.capacity,
            "time/seconds": seconds,
            "time/steps_per_second": at.step / seconds,
        }
        if (beta := buffer.sampler.beta_at(self.learners[0].agent.progress)) is not None:
            values["buffer/beta"] = beta
        self.metrics.record(at.step, at.updates, values)
        self.metrics.flush()

    # Evaluation

    def score(self, purpose: Purpose = Purpose.TEST) -> dict[str, Any] | None:
        """None if the run was asked to stop first."""

        def tick(finished: int) -> None:
            if self.stop.signal is not None:
                raise _Stopped
            self.watcher.tick(self, "evaluating")

        try:
            result = evaluate(
                self.agent,
                lambda count: assembly.make_group(self.spec, self.recipe, count),
                self.spec,
                purpose,
                tick,
            )
        except _Stopped:
            return None
        return result | self._baselines if purpose is Purpose.TEST else result

    @functools.cached_property
    def _baselines(self) -> dict[str, Any]:
        return baselines(self.recipe, self.spec)

    def _evaluate_if_due(self) -> None:
        at, metric = self.at, self.spec.eval.metric
        if not at.evaluation_due:
            return
        result, validation = self.score(), None
        # With one evaluation in the whole run, there is nothing to choose between.
        chooses = self.spec.eval.every > 0 or at.best_score is not None
        if result is None or (chooses and (validation := self.score(Purpose.VALIDATE)) is None):
            return
        at.evaluation, at.evaluation_step, at.evaluation_due = result, at.step, False
        values = result | result.get("info", {})
        values |= {f"return_{seat}": x for seat, x in enumerate(result.get("seat_returns", ()))}
        values = {f"eval/{key}": v for key, v in values.items() if not isinstance(v, list | dict)}
        score = None
        if validation is not None:
            if metric not in validation:
                self.watcher.note(
                    f"The env reports no is_success, so mean_return stands in for {metric}."
                )
            score = [validation.get(metric, validation["mean_return"]), validation["mean_return"]]
            values[f"eval/validation_{metric}"] = score[0]
        self.metrics.record(at.step, at.updates, values)
        if score is None or at.best_score is None or score >= at.best_score:
            at.best_score, at.best_step = score, at.step
            CheckpointWriter(self.directory.path / BEST).save(self._facts(), self._weights())

    # Checkpoints

    def _checkpoint_is_due(self) -> bool:
        every = self.spec.train.checkpoint_every
        return time.perf_counter() >= self._save_at if every is None else self._crossed(every)

    def _weights(self) -> dict[str, Any]:
        weights = self.agent.weights()
        for name, array in weights.items():
            if np.isnan(array).any():
                raise RunError(f"the weights {name} are no longer finite. Try a lower agent.lr.")
        return weights

    def _facts(self) -> dict[str, Any]:
        at, group = self.at, self.collector.group
        return {
            "rlbuf": importlib.metadata.version("rlbuf"),
            "step": at.step,
            "updates": at.updates,
            "seconds": self.elapsed(),
            "best_step": at.best_step,
            "eval": at.evaluation if at.evaluation_step == at.step else None,
            "spec": yaml_text.dump(self.spec.to_dict()),  # JSON would turn number keys into text
            "seats": group.seats,
            "observation_space": space_to_json(group.observation_space),
            "action_space": space_to_json(group.action_space),
        }

    def save(self) -> None:
        started = time.perf_counter()
        self.watcher.tick(self, "saving")
        if not self.at.evaluation_due:
            self.metrics.finish_line()
        facts = self._facts()
        state = {
            "position": asdict(self.at),
            "agent": self.agent.state(),
            "collector": self.collector.state(),
            "metrics": self.metrics.state(),
            "rollout_spent": [learner.spent for learner in self.learners],
            "generators": assembly.global_generators(),
        }
        os.fsync(self.directory.metrics_file.fileno())
        self._latest.save(facts, self._weights(), state, self.buffers)
        now = time.perf_counter()
        self._save_at = now + max(CHECKPOINT_SECONDS, (now - started) / CHECKPOINT_SHARE)

    def save_buffer(self, name: str) -> None:
        self.watcher.tick(self, "saving")
        # The first goes last, as resuming takes it for the sign that all are there.
        for seat, learner in reversed(list(enumerate(self.learners))):
            learner.buffer.notes = {
                "env": self.spec.env.id,
                "agent": self.spec.agent["kind"],
                "step": self.at.step,
                "action_space": space_to_json(learner.agent.actions.space),
            }
            learner.buffer.save(self.directory.path / seat_file(name, seat))

    def restore(self, checkpoint: Checkpoint) -> None:
        weights = checkpoint.weights()
        state = checkpoint.training_state()
        with checkpoint.interpreting():
            self.at = at = Position(**state["position"])
            self.agent.load_weights(weights)
            self.agent.restore(state["agent"])
            for seat, learner in enumerate(self.learners):
                checkpoint.restore_buffer(state, seat, learner.buffer)
                learner.spent = state["rollout_spent"][seat]
        planned = checkpoint.planned_steps()
        if planned != self.spec.train.steps:
            at.schedule_start = [at.step, self._progress(planned)]
        for name in ("lr_final", "clip_final"):
            if self.spec.agent.get(name) == 0 and planned <= at.step < self.spec.train.steps:
                self.watcher.note(
                    f"The schedule has reached agent.{name}, which is 0, and never rewinds: the "
                    f"policy will learn no more. To go on learning, add --set agent.{name}=VALUE."
                )
        lost = self.collector.restore(state["collector"])
        for buffer, stream in itertools.product(self.buffers, lost):
            buffer.cut(stream)
        if lost:
            self.watcher.note(
                f"{len(lost)} of {self.collector.group.count} envs could not be restored by "
                "replaying their seed and actions, which needs all their randomness to come from "
                "self.np_random. Their episodes are cut as truncated, and the run goes on."
            )
        assembly.set_global_generators(state["generators"])
        self.metrics.restore(state["metrics"])
        self._latest = CheckpointWriter(self._latest.folder, checkpoint.manifest["segments"])
