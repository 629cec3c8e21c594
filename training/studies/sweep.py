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

import optuna
from optuna.trial import TrialState

from rlbuf.core import privacy
from rlbuf.core.errors import InputError, RunError, dotted, sentence
from rlbuf.core.notes import note

from ..cluster.code_bundle import Values
from ..cluster.connection import root_cause
from ..export.csv_files import write_csv
from ..saved.checkpoints import length_of
from ..saved.named_files import map_texts
from ..spec.sections import SweepSpec
from ..spec.source import Change, SpecSource
from ..spec.validation import validate
from . import folders, migrations, ranges, variants
from .files import COLUMNS, TRIALS
from .records import Record, has_begun
from .results import Trial
from .runner import Job, Runner
from .variants import Checker, Variant

TRIAL_SEEDS = 1_000_000
"""Trial n has the spec's seed plus this plus n."""
CHECKS = 5
DATABASE = "optuna.db"


def _study_name(trials: Path) -> str:
    return trials.name.removeprefix("trials-")


class Sweep:
    def __init__(self, source: SpecSource, check: Checker) -> None:
        """Checks the spec, and each range's ends and choices."""
        given = source.get("sweep") or {}
        with source.locating():
            if not isinstance(given, dict):
                raise InputError("sweep must be a mapping, with ranges.", ("sweep",))
            self.settings = validate(
                SweepSpec, given, ("sweep",), "sweep", source.is_from_command_line
            )
            self.ranges = ranges.read(self.settings.ranges, source)
        self.source, self._check = source, check
        corners = [(tuned, value) for tuned in self.ranges for value in tuned.corners]
        base, resolved = check(source), []
        for tuned, value in corners:
            label = f"sweep.ranges, {dotted(tuned.key)}={variants.flow(value)}"
            resolved.append(check(self._changed([(tuned.key, value, tuned.origin)]), label))
        for (tuned, _), corner in zip(corners, resolved, strict=True):
            tuned.is_whole = type(SpecSource(corner.values, "", Path()).get(*tuned.key)) is int
        if base.values.get("data", {}).get("seed", 0) is None:
            # One split for all, or a trial's validation users would be another run's test users.
            self.source = self._changed([(("data", "seed"), base.values["seed"], source.source)])
            base = check(self.source)
        self.base = replace(base, name="as given")
        prints = [variant.bundle.fingerprint(variant.values) for variant in [base, *resolved]]
        facts = repr((prints, base.values["seed"], [(r.key, r.options) for r in self.ranges]))
        self._digest = hashlib.sha256(facts.encode()).hexdigest()[:12]
        self.jobs: dict[int, Job] = {}
        self._lock = threading.Lock()

    def _changed(self, changes: Sequence[Change]) -> SpecSource:
        return variants.changed(self.source, changes)

    def _variant(self, name: str, chosen: dict[str, object]) -> Variant:
        changes = [(r.key, chosen[dotted(r.key)], r.origin) for r in self.ranges]
        return replace(self._check(self._changed(changes)), name=name)

    def _trial(self, number: int, chosen: dict[str, object]) -> Variant:
        """Validated at the same shares of its run as every other."""
        variant = self._variant("", chosen)
        every = max(1, length_of(variant.values) // CHECKS)
        scoring = {"every": every, "share": self.source.get("eval", "share")}
        changes: list[Change] = [(("eval", name), value, "") for name, value in scoring.items()]
        values: Values = variant.values | {"seed": self._seed(number)}
        values["eval"] = values["eval"] | scoring
        return replace(variant, values=values, source=variants.changed(variant.source, changes))

    def _seed(self, number: int) -> int:
        return int(self.base.values["seed"] + TRIAL_SEEDS + number)

    def _trial_of(self, storage: optuna.storages.BaseStorage, run: Path) -> Variant | None:
        """What this search would make of the settings of another's run, if its ranges are ours."""
        probe = optuna.create_study().ask()
        for tuned in self.ranges:
            tuned.suggest(probe)
        with contextlib.suppress(KeyError, InputError):
            study = optuna.load_study(study_name=_study_name(run.parent), storage=storage)
            for trial in study.get_trials():
                facts = trial.user_attrs
                if (
                    migrations.folder_of_trial(facts) == run.name
                    and trial.distributions == probe.distributions
                ):
                    return self._trial(facts["trial"], facts["settings"])
        return None

    def search(self, out: Path, runner: Runner) -> list[Trial]:
        """Runs the trials that `out` does not hold yet, and returns them all."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        warnings.filterwarnings("ignore", module="optuna")
        prunes = self.settings.prune
        # The path stays out of the URL, whose quoting differs between versions of SQLAlchemy.
        connect = functools.partial(sqlite3.connect, out / DATABASE, check_same_thread=False)
        try:
            storage = optuna.storages.RDBStorage(f"sqlite:///{DATABASE}", {"creator": connect})
        except Exception as error:
            raise InputError(
                f"cannot open {out / DATABASE}: {sentence(root_cause(error))} Choose another --out."
            ) from error
        privacy.restrict(out / DATABASE)
        trial_of = functools.partial(self._trial_of, storage)
        former = migrations.continued_search(out, self.base, runner.auditor, trial_of)
        self._is_former, named = former is not None, replace(self.base, name="The search")
        self.folder = former or folders.choose(out, "trials", self._digest, named, runner.auditor)
        self.study = optuna.create_study(
            storage=storage, study_name=_study_name(self.folder), direction="maximize",
            pruner=optuna.pruners.MedianPruner() if prunes else optuna.pruners.NopPruner(),
            load_if_exists=True,
        )  # fmt: skip
        # A trial that failed or was cut off is closed. A new one takes its settings and checkpoint.
        self._cut_off: dict[int, dict[str, object]] = {}
        for trial in self.study.get_trials(states=[TrialState.RUNNING]):
            self.study.tell(trial.number, state=TrialState.FAIL)
        self.trials: dict[int, Trial] = {}
        for trial in self.study.get_trials():
            if "settings" in (facts := trial.user_attrs):
                number = facts["trial"]
                self._cut_off[number] = trial.params
                # A trial whose run is gone has no record of what it came from.
                run = self.folder / migrations.folder_of_trial(facts)
                if trial.state is not TrialState.FAIL and has_begun(run):
                    self.trials[number] = self._summary(trial)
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

    def _folder_of(self, number: int, variant: Variant) -> Path:
        """Without its database, a search may give a trial other settings than its run has."""
        folder, values = self.folder / f"trial-{number}", variant.values
        saved = Record.read(folder).values or values
        if self._tuned_in(saved) == self._tuned_in(values):
            return folder
        other = self.folder / f"trial-{number}-{variant.bundle.fingerprint(values)}"
        note(f"{folder} holds a run with other settings. It is kept, and the trial is in {other}.")
        return other

    def _tuned_in(self, values: Values) -> list[object]:
        source = SpecSource(values, "", Path())
        settings = [source.get(*tuned.key) for tuned in self.ranges]
        return list(map_texts(settings, lambda _, text: os.path.basename(text)))

    def _try(self, runner: Runner, number: int) -> None:
        if runner.is_stopping:
            return
        seed = self._seed(number)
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
            variant = self._trial(number, chosen)
        except (InputError, RunError) as error:
            return self._finish(trial, TrialState.FAIL, None, str(error))
        values = (migrations.as_begun(variant) if self._is_former else variant).values
        job = Job(values, variant.bundle, self._folder_of(number, variant))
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
        elif job.record is not None and job.state in ("done", "reused"):
            metric, value = values["eval"]["metric"], job.record.best_validation()
            if (
                value := migrations.last_validation(job.folder) if self._is_former else value
            ) is None:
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

    def winner(
        self, trials: Sequence[Trial], out: Path, runner: Runner
    ) -> tuple[Trial, list[Variant]]:
        """The best trial, and the variants that confirm it: as given, and tuned."""
        done = [trial for trial in trials if trial["outcome"] == "done"]
        if not done:
            errors = (trial["error"] for trial in trials if trial["error"])
            raise RunError(f"no trial finished. The first to fail: {next(errors, 'none.')}")
        best = max(done, key=lambda trial: trial["validation"] or 0.0)
        pair = [self.base, self._variant("tuned", best["settings"])]
        return best, migrations.continued(
            pair, out, runner.auditor, True
        ) if self._is_former else pair
