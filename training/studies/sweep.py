"""Tuning with Optuna. Trials are judged on validation cases, with seeds that nothing else uses."""

import contextlib
import functools
import hashlib
import os
import sqlite3
import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import optuna
from optuna.trial import TrialState

from rlbuf.core import privacy
from rlbuf.core.errors import InputError, RunError, sentence
from rlbuf.core.notes import note

from ..cluster.connection import root_cause
from ..export.csv_files import write_csv
from ..saved.checkpoints import length_of
from ..saved.named_files import map_texts
from ..spec.sections import Mapped
from ..spec.source import Change, SpecSource
from . import folders, migrations, ranges
from .folders import COLUMNS, TRIALS
from .records import Record, has_begun
from .results import Trial
from .runner import Job, Runner
from .variants import Checker, Variant, changed, flow, label_of

TRIAL_SEEDS = 1_000_000
"""Trial n has the spec's seed plus this plus n."""
CHECKS = 5
DATABASE = "optuna.db"
_STATES = {"done": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Space:
    """What a sweep may try. It checks the spec, and each range's ends and choices."""

    def __init__(self, source: SpecSource, check: Checker) -> None:
        self.settings, self.ranges = ranges.read(source)
        base, corners = check(source), []
        for tuned in self.ranges:
            own = tuned.options
            for value in [own.low, own.high] if isinstance(own, ranges.Span) else own:
                corner = [(tuned.key, value, tuned.origin)]
                corners.append(check(changed(source, corner), f"sweep.ranges, {label_of(corner)}"))
            tuned.is_whole = type(tuned.value_in(corners[-1].values)) is int
        if base.values.get("data", {}).get("seed", 0) is None:
            # One split for all, or a trial's validation users would be another run's test users.
            base = check(changed(source, [(("data", "seed"), base.values["seed"], source.source)]))
        self.base, self._check = replace(base, name="as given"), check
        prints = [variant.bundle.fingerprint(variant.values) for variant in [base, *corners]]
        facts = repr((prints, base.values["seed"], [(r.key, r.options) for r in self.ranges]))
        self.digest = hashlib.sha256(facts.encode()).hexdigest()[:12]

    def suggest(self, trial: optuna.Trial) -> dict[str, object]:
        return {tuned.name: tuned.suggest(trial) for tuned in self.ranges}

    def tuned(self, chosen: dict[str, object]) -> Variant:
        changes = [(r.key, chosen[r.name], r.origin) for r in self.ranges]
        return replace(self._check(changed(self.base.source, changes)), name="tuned")

    def seed(self, number: int) -> int:
        return int(self.base.values["seed"] + TRIAL_SEEDS + number)

    def trial(self, number: int, chosen: dict[str, object]) -> Variant:
        """Validated at the same shares of its run as every other, if it has a budget."""
        variant = self.tuned(chosen)
        if not length_of(variant.values):
            return replace(variant, name="", values=variant.values | {"seed": self.seed(number)})
        every = max(1, length_of(variant.values) // CHECKS)
        scoring = {"every": every, "share": self.base.source.get("eval", "share")}
        changes: list[Change] = [(("eval", name), value, "") for name, value in scoring.items()]
        own = {"seed": self.seed(number), "eval": variant.values["eval"] | scoring}
        return Variant("", variant.values | own, variant.bundle, changed(variant.source, changes))

    def settings_in(self, values: Mapped) -> object:
        """Those that are tuned. A file is known by its name."""
        settings = [tuned.value_in(values) for tuned in self.ranges]
        return map_texts(settings, lambda _, text: os.path.basename(text))


def _storage(path: Path) -> optuna.storages.RDBStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    warnings.filterwarnings("ignore", module="optuna")
    # The path stays out of the URL, whose quoting differs between versions of SQLAlchemy.
    connect = functools.partial(sqlite3.connect, path, check_same_thread=False)
    try:
        storage = optuna.storages.RDBStorage(f"sqlite:///{DATABASE}", {"creator": connect})
    except Exception as error:
        cause = sentence(root_cause(error))
        raise InputError(f"cannot open {path}: {cause} Choose another --out.") from error
    privacy.restrict(path)
    return storage


def _summary(facts: Mapped) -> Trial:
    return cast(Trial, {"trial": facts["trial"], "settings": facts["settings"]} | facts["outcome"])


class Search:
    """The trials that `out` holds, and those that are still to run."""

    def __init__(self, space: Space, out: Path, runner: Runner) -> None:
        self._space, self._out, self._runner = space, out, runner
        self._storage, self._lock = _storage(out / DATABASE), threading.Lock()
        self._former = migrations.continued_search(out, space.base, runner.cluster, self._trial_of)
        wanted, named = out / f"trials-{space.digest}", replace(space.base, name="The search")
        self._folder = self._former or folders.choose(wanted, named, runner.cluster)
        self._study = self._study_of(self._folder)
        self._jobs: dict[int, Job] = {}
        self._ended: dict[int, Trial] = {}
        # A trial that failed or was cut off is closed. A new one takes its settings and checkpoint.
        self._proposed: dict[int, dict[str, object]] = {}
        for trial in self._study.get_trials(states=[TrialState.RUNNING]):
            self._study.tell(trial.number, state=TrialState.FAIL)
        for trial in self._study.get_trials():
            if "settings" in (facts := trial.user_attrs):
                self._proposed[facts["trial"]] = trial.params
                # A trial whose run is gone has no record of what it came from.
                run = self._folder / migrations.folder_of_trial(facts)
                if trial.state is not TrialState.FAIL and has_begun(run):
                    self._ended[facts["trial"]] = _summary(facts)

    def _study_of(self, trials: Path) -> optuna.Study:
        prunes = self._space.settings.prune
        return optuna.create_study(
            storage=self._storage, study_name=trials.name.removeprefix("trials-"),
            pruner=optuna.pruners.MedianPruner() if prunes else optuna.pruners.NopPruner(),
            direction="maximize", load_if_exists=True,
        )  # fmt: skip

    def _trial_of(self, run: Path) -> Variant | None:
        """What this search would make of the settings of another's run, if its ranges are ours."""
        self._space.suggest(probe := optuna.create_study().ask())
        with contextlib.suppress(KeyError, InputError):
            for trial in self._study_of(run.parent).get_trials():
                is_its = migrations.folder_of_trial(facts := trial.user_attrs) == run.name
                if is_its and trial.distributions == probe.distributions:
                    return self._space.trial(facts["trial"], facts["settings"])
        return None

    def run(self) -> list[Trial]:
        runner, total = self._runner, self._space.settings.trials
        left = [number for number in range(total) if number not in self._ended]
        at_once = runner.at_once or runner.slots(self._space.base.values["train"]["threads"])
        show = functools.partial(runner.display.show_trials, total, self._ended, self._jobs)
        runner.each(self._try, left, at_once, show)
        trials = [trial for _, trial in sorted(self._ended.items())]
        names, rows = [tuned.name for tuned in self._space.ranges], []
        for trial in trials:
            chosen = [flow(trial["settings"][name]) for name in names]
            rows.append([*map(trial.get, COLUMNS[TRIALS]), *chosen, trial["error"]])
        write_csv(self._out / TRIALS, [*COLUMNS[TRIALS], *names, "error"], rows)
        runner.raise_if_stopped(self._out)
        return trials

    def _folder_of(self, number: int, variant: Variant) -> Path:
        """Without its database, a search may give a trial other settings than its run has."""
        folder, values = self._folder / f"trial-{number}", variant.values
        saved = Record(folder).values or values
        if self._space.settings_in(saved) == self._space.settings_in(values):
            return folder
        other = self._folder / f"trial-{number}-{variant.bundle.fingerprint(values)}"
        note(f"{folder} holds a run with other settings. It is kept, and the trial is in {other}.")
        return other

    def _try(self, number: int) -> None:
        if self._runner.is_stopping:
            return
        # Seeded for each trial, so that a restart does not repeat the first proposals.
        tpe = optuna.samplers.TPESampler(seed=self._space.seed(number) % 2**32, constant_liar=True)
        with self._lock:
            fixed = self._proposed.get(number, {})
            self._study.sampler = optuna.samplers.PartialFixedSampler(fixed, tpe)
            chosen = self._space.suggest(trial := self._study.ask())
            trial.set_user_attr("trial", number)
            trial.set_user_attr("settings", chosen)
        try:
            variant = self._space.trial(number, chosen)
        except (InputError, RunError) as error:
            return self._finish(trial, "failed", error=str(error))
        values = (migrations.as_begun(variant) if self._former else variant).values

        def should_stop(step: int, validation: float) -> bool:
            # By the share of the run, as the trials' lengths may be tuned too.
            if not length_of(values):
                return False
            percent = round(100 * step / length_of(values))
            with self._lock:
                trial.report(validation, percent)
                return 30 <= percent < 100 and trial.should_prune()

        job = Job(values, variant.bundle, self._folder_of(number, variant), should_stop)
        with self._lock:
            trial.set_user_attr("folder", job.folder.name)
        self._jobs[number] = job
        self._runner.run(job)
        if job.record is None or job.pruned_at is not None:
            if not self._runner.is_stopping:
                self._finish(trial, "pruned", job.pruned_at)
        elif job.record.problem:
            self._finish(trial, "failed", error=job.record.problem)
        else:
            metric, score = values["eval"]["metric"], job.record.best_validation()
            score = migrations.last_validation(job.folder, metric) if self._former else score
            if score is None:
                return self._finish(trial, "failed", error=f"its validation gave no {metric}.")
            self._finish(trial, "done", score)

    def _finish(
        self, trial: optuna.Trial, word: str, score: float | None = None, error: str | None = None
    ) -> None:
        with self._lock:
            trial.set_user_attr("outcome", {"outcome": word, "validation": score, "error": error})
            self._study.tell(trial, score if word == "done" else None, _STATES[word])
            self._ended[trial.user_attrs["trial"]] = _summary(trial.user_attrs)

    def winner(self, trials: Sequence[Trial]) -> tuple[Trial, folders.Placed]:
        """The best trial, and the variants that confirm it: as given, and tuned."""
        done = [trial for trial in trials if trial["outcome"] == "done"]
        if not done:
            errors = (trial["error"] for trial in trials if trial["error"])
            raise RunError(f"no trial finished. The first to fail: {next(errors, 'none.')}")
        best = max(done, key=lambda trial: trial["validation"] or 0.0)
        pair = [self._space.base, self._space.tuned(best["settings"])]
        if self._former:
            return best, migrations.continued(pair, self._out, self._runner.cluster, is_former=True)
        return best, folders.place(pair, self._out, self._runner.cluster)
