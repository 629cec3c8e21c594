"""The training loop, and the state that lets it stop and go on exactly."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rlbuf.agents.spaces.tree import space_to_json
from rlbuf.envs.collect.episodes import Purpose
from rlbuf.envs.errors import CannotMake

from ..errors import RunError, set_option
from ..spec import yaml_text
from ..spec.model import Spec
from . import assembly
from .checkpoints import Checkpoint, CheckpointWriter
from .directory import BEST, LATEST, RunDirectory, seat_file
from .evaluation import Judge
from .interrupts import StopRequest
from .metrics import Metrics
from .sources import Source
from .watching import Watcher

CHECKPOINT_SECONDS = 30.0
CHECKPOINT_SHARE = 0.02  # by the clock, saving takes no more than this share of the time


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
        source: Source,
        judge: Judge | None,
        directory: RunDirectory,
        watcher: Watcher,
    ) -> None:
        self.spec, self.source, self.judge = spec, source, judge
        self.directory, self.watcher, self.agent = directory, watcher, source.agent
        self.buffer = source.learners[0].buffer  # all fill alike, so one stands for them in reports
        self.metrics = Metrics(directory.metrics_file, lambda line: self._tell("on_log", line))
        self.callbacks = list(watcher.callbacks)
        self._paused = self._has_updated = False
        self.at = Position()
        self.stop = StopRequest()
        self._latest = CheckpointWriter(directory.path / LATEST)
        self._clock = time.perf_counter()
        self._takes_turns = False  # whether the env allows only one instance at a time
        self._told: set[str] = set()
        # A mask, or a running maximum, may be infinite from the start.
        self._infinite = {n for n, w in self.agent.weights().items() if np.isinf(w).any()}
        self._save_at = self._clock + CHECKPOINT_SECONDS

    @property
    def finished(self) -> bool:
        return self.at.step >= self.spec.length and not self.at.evaluation_due

    def run(self, stop_after: int | None = None) -> None:
        """Train to the end, to `stop_after`, or until asked to stop; then save a checkpoint."""
        at, total = self.at, self.spec.length
        until = total if stop_after is None else min(stop_after, total)
        while at.step < until and self.stop.signal is None and not self.source.has_started():
            self.watcher.tick(self, "starting collectors")
        self._clock = time.perf_counter()
        at.evaluation_due |= at.step >= total and at.evaluation_step != at.step
        self._evaluate_if_due()
        while at.step < until and self.stop.signal is None and not self._paused:
            if not self.source.is_ready(at.step):
                self.watcher.tick(self)
                continue
            self._advance()
            is_last = at.step >= total
            if is_last or self._crossed(self.spec.log.every):
                self._log()
            at.evaluation_due = is_last or self._crossed(self.spec.eval.every)
            self._evaluate_if_due()
            if not at.evaluation_due:
                self.metrics.finish_line()
            if at.step < until and self._checkpoint_is_due():
                self.save()
            self.watcher.tick(self)
        self.save()
        if self._has_updated:
            self._check_backend()  # a later update may have taken another path than the first
        for key in self.spec.log.info:
            if self.metrics.episodes and self.metrics.latest.get(f"episode/{key}") is None:
                self.watcher.note(f"log.info: episodes ended with no plain value for {key!r}.")

    def _tell(self, event: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            reply = getattr(callback, event)(*arguments) if hasattr(callback, event) else None
            self._paused |= reply is True or reply is np.True_

    def _advance(self) -> None:
        at = self.at
        self.agent.advance(self._progress(self.spec.length))
        reports = self.source.advance(at.step, at.updates, self.metrics)
        at.step += self.source.stride
        for report in reports:
            at.updates += not report.stop
            self.metrics.add_losses(report)
            if not self._has_updated:
                self._has_updated = True
                self._check_backend()
            if not at.updates % 16:
                self.watcher.tick(self)

    @property
    def why_torch(self) -> str | None:
        return next(filter(None, (part.agent.why_torch for part in self.source.learners)), None)

    def _check_backend(self) -> None:
        backend, reason = self.spec.train.backend, self.why_torch
        if reason and backend == "compiled":
            raise RunError(f"train.backend is compiled, and {reason}. Use auto.")
        if reason and backend == "auto":
            self._note_once(f"Updates run in torch, and are not compiled, as {reason}.")

    def _note_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.watcher.note(text)

    def _progress(self, total: int) -> float:
        step, progress = self.at.schedule_start
        return min(1.0, progress + (1 - progress) * (self.at.step - step) / max(total - step, 1))

    def _crossed(self, every: int) -> bool:
        return every > 0 and self.at.step % every < self.source.stride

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
        values |= self.source.figures()
        if (beta := buffer.sampler.beta_at(self.source.learners[0].agent.progress)) is not None:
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

        if self._takes_turns:
            self.source.close_envs()
        try:
            return {} if self.judge is None else self.judge(self.agent, purpose, tick)
        except _Stopped:
            return None
        except CannotMake:
            if not self.source.close_envs():
                raise
        self._takes_turns, result = True, self.score(purpose)
        self.watcher.note(
            "The env cannot be opened twice, so training closes it for each evaluation, and then "
            "replays the open episode."
        )
        return result

    def _evaluate_if_due(self) -> None:
        at = self.at
        if not at.evaluation_due:
            return
        if at.step >= self.spec.length:  # nothing that happens now may cost the training
            self._write_checkpoint()
            self.source.close_envs()
        try:
            self._evaluate()
        except Exception:
            with contextlib.suppress(Exception):
                self._write_checkpoint()
            raise

    def _evaluate(self) -> None:
        at, metric = self.at, self.spec.eval.metric
        result, validation = self.score(), None
        # With one evaluation in the whole run, there is nothing to choose between.
        chooses = self.spec.eval.every > 0 or self.spec.on_log or at.best_score is not None
        if result is None or (chooses and (validation := self.score(Purpose.VALIDATE)) is None):
            return
        at.evaluation, at.evaluation_step, at.evaluation_due = result, at.step, False
        values = result | result.get("info", {})
        values |= {f"return_{seat}": x for seat, x in enumerate(result.get("seat_returns", ()))}
        values = {
            f"eval/{key}": v for key, v in values.items() if not isinstance(v, list | dict | bool)
        }
        score = None
        if validation:
            usual = "hit_rate" if self.spec.on_log else "mean_return"  # which also breaks ties
            if metric not in validation:
                self.watcher.note(
                    f"The env reports no is_success, so {usual} stands in for {metric}."
                )
            score = [validation.get(metric, validation[usual]), validation[usual]]
            values[f"eval/validation_{metric}"] = score[0]
            if self.spec.on_log and "loss" in validation:
                values["eval/validation_loss"] = validation["loss"]
        self.metrics.record(at.step, at.updates, values)
        if score is None or at.best_score is None or score >= at.best_score:
            at.best_score, at.best_step = score, at.step
            CheckpointWriter(self.directory.path / BEST).save(self._facts(), self._weights())
        if result:
            self._tell("on_eval", at.step, result)

    # Checkpoints

    def _checkpoint_is_due(self) -> bool:
        every = self.spec.train.checkpoint_every
        return time.perf_counter() >= self._save_at if every is None else self._crossed(every)

    def _weights(self) -> dict[str, Any]:
        weights = self.agent.weights()
        for name, array in weights.items():
            if (np.isnan(array) if name in self._infinite else ~np.isfinite(array)).any():
                raise RunError(f"the weights {name} are no longer finite. Try a lower agent.lr.")
        return weights | dict(self.source.tables)

    def _facts(self) -> dict[str, Any]:
        at, source = self.at, self.source
        return {
            "rlbuf": importlib.metadata.version("rlbuf"),
            "step": at.step,
            "updates": at.updates,
            "seconds": self.elapsed(),
            "best_step": at.best_step,
            "why_torch": self.why_torch,
            "eval": at.evaluation if at.evaluation_step == at.step else None,
            "spec": yaml_text.dump(self.spec.to_dict()),  # JSON would turn number keys into text
            "seats": len(source.learners),
            "observation_space": space_to_json(source.spaces[0]),
            "action_space": space_to_json(source.spaces[1]),
            **source.facts,
        }

    def save(self) -> None:
        started = time.perf_counter()
        self._write_checkpoint()
        self._tell("on_checkpoint", self.at.step, self._latest.folder)
        now = time.perf_counter()
        self._save_at = now + max(CHECKPOINT_SECONDS, (now - started) / CHECKPOINT_SHARE)

    def _write_checkpoint(self) -> None:
        self.watcher.tick(self, "saving")
        for learner in self.source.learners:
            for owner, part in (("agent", learner.agent), ("sampler", learner.buffer.sampler)):
                if names := part.unsaved():
                    self._note_once(
                        f"A checkpoint cannot hold the {owner}'s {', '.join(names[:5])}, so a "
                        "resumed run may differ. Saving it takes state() and restore() methods."
                    )
        if not self.at.evaluation_due:
            self.metrics.finish_line()
        facts = self._facts()
        state = {
            "position": asdict(self.at),
            "agent": self.agent.state(),
            "metrics": self.metrics.state(),
            **self.source.state(),
            "generators": assembly.global_generators(),
        }
        os.fsync(self.directory.metrics_file.fileno())
        self._latest.save(facts, self._weights(), state, self.source.checkpointed)

    def save_buffer(self, name: str) -> None:
        self.watcher.tick(self, "saving")
        # The first goes last, as resuming takes it for the sign that all are there.
        for seat, learner in reversed(list(enumerate(self.source.learners))):
            learner.buffer.notes = {
                "env": self.spec.subject,
                "agent": self.spec.agent["kind"],
                "step": self.at.step,
                "env_fingerprint": self.source.facts.get("env_fingerprint"),
                "action_space": space_to_json(learner.agent.actions.space),
            }
            if self.spec.frames is None:
                learner.buffer.notes["observation_space"] = space_to_json(
                    learner.agent.observations.space
                )
            learner.buffer.save(self.directory.path / seat_file(name, seat))

    def restore(self, checkpoint: Checkpoint) -> None:
        weights = checkpoint.weights()
        state = checkpoint.training_state()
        with checkpoint.interpreting():
            self.at = at = Position(**state["position"])
        self.source.restore(checkpoint, state, self.watcher)
        with checkpoint.interpreting():
            self.agent.load_weights(
                {k: w for k, w in weights.items() if k not in self.source.tables}
            )
            self.agent.restore(state["agent"])
        planned = checkpoint.planned_steps()
        if planned != self.spec.length:
            at.schedule_start = [at.step, self._progress(planned)]
        for name in ("lr_final", "clip_final"):
            if self.spec.agent.get(name) == 0 and planned <= at.step < self.spec.length:
                self.watcher.note(
                    f"The schedule has reached agent.{name}, which is 0, and never rewinds: the "
                    f"policy will learn no more. To go on, add {set_option(f'agent.{name}=VALUE')}."
                )
        assembly.set_global_generators(state["generators"])
        self.metrics.restore(state["metrics"], at.step, at.updates)
        self._latest = CheckpointWriter(self._latest.folder, checkpoint.manifest["segments"])
