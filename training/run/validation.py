"""A run's evaluations: scoring its policy, logging that, and keeping the best."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from rlbuf.core.errors import InputError
from rlbuf.core.progress import reported_to

from ..saved.checkpoints import Checkpoint
from ..saved.directory import BEST, LATEST, MANIFEST, PEAK
from ..seeding import seeded_globals
from ..tasks.base import Purpose, Score, scored
from ..tasks.evaluator import ENDLESS_STEPS
from .run import Run
from .selection import Cases, Selection, figure_of, leads, rank_of, trails
from .teams import load_weights, trained_team

_LOWEST = -1e308  # below any figure, and fit for JSON
_SAMPLING_MARGIN, _LEAST_CUT = 2.0, 1000
_WORTH_SAMPLING = 0.01  # of the score: a controller that dithers has costs of its own
_LAST_ROUNDS = 5  # a greedy policy that sticks in a tenth of its episodes hides in 20 of them


class _Stopped(Exception):
    pass


@contextlib.contextmanager
def _stoppable(run: Run, activity: str) -> Iterator[None]:
    """A signal ends the work, by `_Stopped`."""

    def tick(task: str, share: float) -> None:
        if run.stop.signal is not None:
            raise _Stopped
        run.tick(activity)

    with reported_to(tick), seeded_globals(run.spec.seed):
        yield


def score(run: Run, purpose: Purpose, saved: Checkpoint | None = None) -> Score:
    """Of the run's present weights, or of a checkpoint's."""
    with _stoppable(run, "evaluating"):
        team = run.team if saved is None else trained_team(saved, run.task, run.problem)
        return scored(run.task, team, purpose)


def score_of_run(run: Run) -> Score | None:
    """Of the weights that its directory stands for. None if the run was asked to stop first."""
    at = run.at
    is_present = run.best_step in (None, at.step) or (run.finished and run.spec.train.restore_best)
    if is_present and at.evaluation_step == at.step:
        return at.evaluation
    best = None if is_present else Checkpoint(run.directory.path / run.stands_for)
    with contextlib.suppress(_Stopped):
        result = score(run, Purpose.TEST, best)
        if best and run.finished and best.manifest["eval"] != result:
            best.copy_to(best.folder, eval=result)
        return result
    return None


def conclude(run: Run) -> None:
    """Score a finished run, and have its task make what it serves. Until then it has no score."""
    found, run.at.score = score_of_run(run) if run.at.score is None else run.at.score, None
    if found is None:
        return
    if (best := Checkpoint(run.directory.path / run.stands_for)).manifest["served"]:
        best.copy_to(best.folder)  # without what an earlier end of the run made
    with contextlib.suppress(_Stopped), _stoppable(run, "refitting"):
        run.served, run.at.score = run.task.to_serve(best, found), found
    if run.served and run.stands_for != LATEST:
        best.copy_to(best.folder, run.served)


def evaluate_if_due(run: Run) -> None:
    """Nothing that happens in an evaluation may cost the training."""
    if run.at.is_best_stale or (run.at.evaluation_due and run.spec.has_self_play):
        with contextlib.suppress(_Stopped):
            _validate_best_again(run)
    if not run.at.evaluation_due or run.at.is_best_stale:
        return
    if run.is_at_end:
        run.write_checkpoint()
        run.feed.finish()
        run.feed.settle_weights()
    try:
        with contextlib.suppress(_Stopped):
            _evaluate(run)
    except Exception:
        with contextlib.suppress(Exception):
            run.write_checkpoint()
        raise


def _validate_best_again(run: Run) -> None:
    """So that it competes with later weights in the same env, and against the same rivals."""
    cases: Cases = []
    if run.selection.highest:
        best = Checkpoint(run.directory.path / BEST)
        with contextlib.suppress(InputError):  # it cannot act under the new wrappers
            cases = _cases(run, score(run, Purpose.VALIDATE, best))[1]
            if run.at.is_best_stale:
                best.copy_to(best.folder, values=run.spec.to_dict(), eval=None)
    run.selection = replace(run.selection, highest=cases, best=cases, peak=[], peak_step=None)
    if run.at.is_best_stale:
        run.at.is_best_stale, run.at.best_step = False, run.at.best_step if cases else None
        run.selection = replace(run.selection, figure=None, since_best=0, returns_at_best=[])


def _evaluate(run: Run) -> None:
    """Between those of `eval.every` and the last, only the validation episodes are played."""
    at, settings = run.at, run.spec.eval
    if run.is_at_end:
        _try_peak(run)
    # With one evaluation in the whole run, there is nothing to choose between.
    chooses = settings.every > 0 or run.task.always_validates or run.selection.highest
    validation = _validation(run) if chooses or not run.is_at_end else {}
    if not validation and run.returns and _may_sample(run):
        _validation(run)  # for what it settles
    figure, cases = _cases(run, validation)
    selection = _after(run, validation, figure, cases)
    is_last = run.is_at_end or selection.why_stop(run.spec)
    is_best = not _trails(run, cases, selection)
    restores = is_last and not is_best and run.spec.train.restore_best
    best = Checkpoint(run.directory.path / BEST) if restores else None
    is_tested = is_last or run.has_crossed(settings.every) or not at.step
    result = score(run, Purpose.TEST, best) if is_tested else {}

    at.evaluation_due, at.score, run.selection = False, None, selection
    if best:
        load_weights(run.team, best, run.problem)
    if is_tested:
        at.evaluation, at.evaluation_step = result, at.step
    run.metrics.record(at.step, at.updates, _figures(run, result, validation, figure))
    if is_best:
        at.best_step, selection.best, selection.returns_at_best = at.step, cases, run.returns
        run.save_best()
    run.save_kept()
    if validation:
        run.tell("on_validation", at.step, validation)
    if result:
        run.tell("on_eval", at.step, result | ({"validation": validation} if validation else {}))


def _may_sample(run: Run) -> bool:
    return run.spec.eval.stochastic == "auto" and run.team.policies[0].can_sample


def _played(run: Run, samples: bool, rounds: int = 1) -> Score:
    """With no budget and no time limit, a policy that goes in circles is soon cut short."""
    evaluator, before = run.task.env_evaluator, run.team.samples
    if evaluator is None:
        return score(run, Purpose.VALIDATE)
    usual = run.at.step // max(run.metrics.episodes, 1)
    if run.plateau and run.spec.train.stop_at is None:
        evaluator.endless_steps = min(max(10 * usual, _LEAST_CUT), ENDLESS_STEPS)
    evaluator.rounds, run.team.samples = rounds, samples
    try:
        return score(run, Purpose.VALIDATE)
    finally:
        evaluator.rounds, evaluator.endless_steps, run.team.samples = 1, ENDLESS_STEPS, before


def _validation(run: Run) -> Score:
    """It settles whether these weights sample. Training does, so its returns say when to try."""
    if not _may_sample(run):
        return _played(run, run.team.samples)
    greedy, returns = _played(run, False), run.returns
    run.team.samples = False
    if not (greedy and returns and sum(returns) / len(returns) > greedy["mean_return"]):
        return greedy

    def loses(*pair: Score, margin: float = _SAMPLING_MARGIN) -> bool:
        ours, theirs = (_cases(run, dict(own))[1] for own in pair)
        (mean, *_), (other, *_) = rank_of(ours), rank_of(theirs)
        return other - mean > _WORTH_SAMPLING * abs(mean) and trails(ours, theirs, margin, (0, 0))

    sampled = _played(run, True)
    run.team.samples = loses(greedy, sampled)
    if not run.team.samples and run.is_at_end and loses(greedy, sampled, margin=0):
        run.team.samples = loses(*(_played(run, way, _LAST_ROUNDS) for way in (False, True)))
    return sampled if run.team.samples else greedy


def _trails(run: Run, cases: Cases, selection: Selection) -> bool:
    settings, rare = run.spec.eval, run.metrics.rare_variance()
    least = (rare * (settings.metric == "mean_return"), rare)
    return trails(cases, selection.highest, settings.margin, least)


def _try_peak(run: Run) -> None:
    """If training has since paid less, validate the weights with which it paid most."""
    selection, path = run.selection, run.directory.path
    if selection.peak_step is None or not leads(selection.peak, run.returns):
        return
    if (path / PEAK / MANIFEST).exists():
        peak = Checkpoint(path / PEAK)
        cases = _cases(run, score(run, Purpose.VALIDATE, peak))[1]
        selection.highest = max(selection.highest, cases, key=rank_of)
        step = peak.manifest["step"]
        is_later = not selection.best or step > (run.at.best_step or 0)
        if not _trails(run, cases, selection) and (
            is_later or _trails(run, selection.best, selection)
        ):
            peak.copy_to(path / BEST, is_validated=True, best_step=step)
            run.at.best_step, selection.best = step, cases
    selection.peak_step = None


def _cases(run: Run, validation: Score) -> tuple[float | None, Cases]:
    """eval.metric, and what ranks the validation. It gives up its `by_case`."""
    if not validation:
        return None, []
    settings, usual, each = run.spec.eval, run.task.metrics[0], validation.pop("by_case", {})
    ties = each.get(usual, [validation[usual]])
    if (figure := figure_of(settings.metric, validation, run.metrics.latest)) is None:
        run.note_once(
            f"The evaluation gave no {settings.metric}, so it ranks below those that do, and by "
            f"{usual}."
        )
        return None, [[_LOWEST], ties]
    sign = 1 if settings.goal == "max" else -1
    return figure, [[sign * value for value in each.get(settings.metric, [figure])], ties]


def _after(run: Run, validation: Score, figure: float | None, cases: Cases) -> Selection:
    """Apart from the run's own, since a signal may yet cut the evaluation short."""
    before, at, keep = run.selection, run.at, run.spec.train.keep
    if not cases:
        return before
    rank, top = rank_of(cases), rank_of(before.highest)
    is_higher = not top or (rank > top if figure is None else rank[0] > top[0])
    played = round(validation.get("episodes", 0) * validation.get("mean_length", 0))
    return replace(
        before, step=at.step, updates=at.updates, figure=figure,
        steps_played=before.steps_played + played,
        since_best=0 if is_higher else before.since_best + (at.updates > before.updates),
        kept=sorted([*before.kept, [*rank, at.step]], reverse=True)[:keep] if keep else before.kept,
        highest=cases if rank >= top else before.highest,
    )  # fmt: skip


def _figures(run: Run, result: Score, validation: Score, figure: float | None) -> Score:
    values = result | result.get("info", {})
    values |= {f"return_{seat}": x for seat, x in enumerate(result.get("seat_returns", ()))}
    values |= {f"return_{name}": x for name, x in result.get("players", {}).items()}
    if validation:
        metric = run.task.metrics[0] if figure is None else run.spec.eval.metric
        values[f"validation_{metric}"] = validation[metric] if figure is None else figure
    if "loss" in validation:
        values["validation_loss"] = validation["loss"]
    return {f"eval/{key}": v for key, v in values.items() if not isinstance(v, list | dict | bool)}
