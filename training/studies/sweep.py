"""Tuning with Optuna. Trials are judged on validation cases, with seeds that nothing else uses."""

import functools
import hashlib
import os
import sqlite3
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path

import optuna
from optuna.trial import TrialState

from rlbuf.buffers.data.notes import note

from ..cluster.code_bundle import CodeBundle, Values, map_paths
from ..cluster.connection import root_cause
from ..errors import InputError, RunError, dotted, sentence
from ..saved.checkpoints import length_of
from ..saved.directory import read_metrics
from ..spec.sections import SweepSpec
from ..spec.source import Change, SpecSource
from ..spec.validation import validate
from ..tables import write_csv
from . import ranges, variants
from .files import COLUMNS, TRIALS
from .records import Record
from .results import Trial
from .runner import Job, Runner
from .variants import Checker, Variant

TRIAL_SEEDS = 1_000_000
"""Trial n has the spec's seed plus this plus n."""
CHECKS = 5
DATABASE = "optuna.db"


class Sweep:
    def __init__(self, source: SpecSource, send: Sequence[Path], check: Checker) -> None:
        """Checks the spec, and each range's ends and choices."""
        given = source.get("sweep") or {}
        with source.locating():
            if not isinstance(given, dict):
                raise InputError("sweep must be a mapping, with ranges.", ("sweep",))
            self.settings = validate(
                SweepSpec, given, ("sweep",), "sweep", source.is_from_command_line
            )
            self.ranges = ranges.read(self.settings.ranges, source)
        self.source, self.send, self._check = source, send, check
        corners = [(tuned, value) for tuned in self.ranges for value in tuned.corners]
        base, resolved = check(source), []
        for tuned, value in corners:
            label = f"sweep.ranges, {dotted(tuned.key)}={variants.flow(value)}"
            resolved.append(check(self._changed([(tuned.key, value, tuned.origin)]), label))
        for (tuned, _), values in zip(corners, resolved, strict=True):
            tuned.is_whole = type(SpecSource(values, "", Path()).get(*tuned.key)) is int
        if base.get("data", {}).get("seed", 0) is None:
            # One split for all, or a trial's validation users would be another run's test users.
            base["data"]["seed"] = base["seed"]
            self.source = self._changed([(("data", "seed"), base["seed"], source.source)])
        self.base = Variant("as given", base, CodeBundle.of(base, send))
        prints = [CodeBundle.of(values, send).fingerprint(values) for values in [base, *resolved]]
        facts = repr((prints, base["seed"], [(r.key, r.options) for r in self.ranges]))
        self.name = hashlib.sha256(facts.encode()).hexdigest()[:8]
        self.jobs: dict[int, Job] = {}
        self._lock = threading.Lock()

    def _changed(self, changes: Sequence[Change]) -> SpecSource:
        return variants.changed(self.source, changes)

    def _variant(self, name: str, chosen: dict[str, object]) -> Variant:
        changes = [(r.key, chosen[dotted(r.key)], r.origin) for r in self.ranges]
        values = self._check(self._changed(changes))
        return Variant(name, values, CodeBundle.of(values, self.send))

    def search(self, out: Path, runner: Runner) -> list[Trial]:
        """Runs the trials that `out` does not hold yet, and returns them all."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        warnings.filterwarnings("ignore", module="optuna")
        prunes = self.settings.prune
        # The path stays out of the URL, whose quoting differs between versions of SQLAlchemy.
        connect = functools.partial(sqlite3.connect, out / DATABASE, check_same_thread=False)
        try:
            self.study = optuna.create_study(
                storage=optuna.storages.RDBStorage(f"sqlite:///{DATABASE}", {"creator": connect}),
                study_name=self.name, direction="maximize", load_if_exists=True,
                pruner=optuna.pruners.MedianPruner() if prunes else optuna.pruners.NopPruner(),
            )  # fmt: skip
        except Exception as error:
            raise InputError(
                f"cannot open {out / DATABASE}: {sentence(root_cause(error))} Choose another --out."
            ) from error
        self.folder = out / f"trials-{self.name}"
        # A trial that failed or was cut off is closed. A new one takes its settings and checkpoint.
        self._cut_off: dict[int, dict[str, object]] = {}
        for trial in self.study.get_trials(states=[TrialState.RUNNING]):
            self.study.tell(trial.number, state=TrialState.FAIL)
        self.trials: dict[int, Trial] = {}
        for trial in self.study.get_trials():
            if "settings" in (facts := trial.user_attrs):
                number = facts["trial"]
                self._cut_off[number] = trial.params
                if trial.state is not TrialState.FAIL:
                    self.trials[number] = self._summary(trial)
                    runner.note_other_code(self.folder / facts.get("folder", f"trial-{number}"))
        left = [n for n in range(self.settings.trials) if n not in self.trials]
        at_once = runner.at_once or runner.slots(self.base.values["train"]["threads"])
        show = functools.partial(
            runner.display.show_trials, self.settings.trials, self.trials, self.jobs
        )
        runner.each(functools.partial(self._try, runner), left, at_once, show)
        trials = [trial for _, trial in sorted(self.trials.items())]
        names = [dotted(tuned.key) for tuned in self.ranges]
        write_csv(
            out / TRIALS,
            [*COLUMNS[TRIALS], *names, "error"],
            [
                [t["trial"], t["outcome"], t["validation"],
                 *(variants.flow(t["settings"][name]) for name in names), t["error"]]
                for t in trials
            ],
        )  # fmt: skip
        runner.raise_if_stopped(out)
        return trials

    @staticmethod
    def _summary(trial: optuna.trial.FrozenTrial | optuna.Trial) -> Trial:
        facts, end = trial.user_attrs, trial.user_attrs["outcome"]
        return Trial(
            trial=facts["trial"], settings=facts["settings"], outcome=end["outcome"],
            validation=end["validation"], error=end["error"],
        )  # fmt: skip

    def _folder_of(self, number: int, values: Values, bundle: CodeBundle) -> Path:
        """Without its database, a search may give a trial other settings than its run has."""
        folder = self.folder / f"trial-{number}"
        saved = Record.read(folder).values or values
        if map_paths(saved, os.path.basename) == map_paths(values, os.path.basename):
            return folder
        other = self.folder / f"trial-{number}-{bundle.fingerprint(values)}"
        note(f"{folder} holds a run with other settings. It is kept, and the trial is in {other}.")
        return other

    def _try(self, runner: Runner, number: int) -> None:
        if runner.is_stopping:
            return
        seed = self.base.values["seed"] + TRIAL_SEEDS + number
        with self._lock:
            # Seeded for each trial, so that a restart does not repeat the first proposals.
            self.study.sampler = optuna.samplers.TPESampler(seed=seed % 2**32, constant_liar=True)
            if number in self._cut_off:
                self.study.sampler = optuna.samplers.PartialFixedSampler(
                    self._cut_off[number], self.study.sampler
                )
            trial = self.study.ask()
            chosen = {dotted(tuned.key): tuned.suggest(trial) for tuned in self.ranges}
            trial.set_user_attr("trial", number)
            trial.set_user_attr("settings", chosen)
        scores: list[float] = []
        try:
            variant = self._variant("", chosen)
        except (InputError, RunError) as error:
            return self._finish(trial, TrialState.FAIL, None, str(error))
        values = variant.values | {"seed": seed}
        values["eval"]["every"] = max(1, length_of(values) // CHECKS)
        job = Job(values, variant.bundle, self._folder_of(number, values, variant.bundle))
        with self._lock:
            trial.set_user_attr("folder", job.folder.name)

        def should_stop(step: int, validation: float) -> bool:
            scores.append(validation)
            # By the share of the run, as the trials' lengths may be tuned too.
            percent = round(100 * step / length_of(values))
            with self._lock:
                trial.report(validation, percent)
                return 30 <= percent < 100 and trial.should_prune()

        job.should_stop, self.jobs[number] = should_stop, job
        runner.run(job)
        if job.record is not None and job.state == "failed":
            self._finish(trial, TrialState.FAIL, None, job.record.problem)
        elif job.state in ("done", "reused"):
            metric = values["eval"]["metric"]
            if (value := read_metrics(job.folder)[-1].get(f"eval/validation_{metric}")) is None:
                self._finish(trial, TrialState.FAIL, None, f"its validation gave no {metric}.")
            else:
                self._finish(trial, TrialState.COMPLETE, value)
        elif not runner.is_stopping:
            self._finish(trial, TrialState.PRUNED, scores[-1])

    def _finish(
        self, trial: optuna.Trial, state: TrialState, score: float | None, error: str | None = None
    ) -> None:
        word = {TrialState.COMPLETE: "done", TrialState.PRUNED: "pruned"}.get(state, "failed")
        with self._lock:
            trial.set_user_attr("outcome", {"outcome": word, "validation": score, "error": error})
            self.study.tell(trial, score if state is TrialState.COMPLETE else None, state)
            self.trials[trial.user_attrs["trial"]] = self._summary(trial)

    def winner(self, trials: Sequence[Trial]) -> tuple[Trial, Variant]:
        done = [trial for trial in trials if trial["outcome"] == "done"]
        if not done:
            errors = (trial["error"] for trial in trials if trial["error"])
            raise RunError(f"no trial finished. The first to fail: {next(errors, 'none.')}")
        best = max(done, key=lambda trial: trial["validation"] or 0.0)
        return best, self._variant("tuned", best["settings"])
