"""A run's evaluations: scoring its policy, logging that, and keeping the best."""

import contextlib

from rlbuf.buffers.data.progress import reported_to

from ..saved.checkpoints import Checkpoint
from ..saved.directory import BEST
from ..tasks.base import Purpose, Score, scored
from .run import Run
from .selection import Selection, figure_of
from .teams import load_weights

_LOWEST = -1e308  # below any figure, and fit for JSON


class _Stopped(Exception):
    pass


def score(run: Run, purpose: Purpose = Purpose.TEST) -> Score | None:
    """None if the run was asked to stop first."""

    def tick(task: str, share: float) -> None:
        if run.stop.signal is not None:
            raise _Stopped
        run.tick("evaluating")

    with contextlib.suppress(_Stopped), reported_to(tick):
        return scored(run.task, run.team, purpose)
    return None


def evaluate_if_due(run: Run) -> None:
    """Nothing that happens in an evaluation may cost the training."""
    if not run.at.evaluation_due:
        return
    if run.is_at_end:
        run.write_checkpoint()
        run.task.finish()
    try:
        _evaluate(run)
    except Exception:
        with contextlib.suppress(Exception):
            run.write_checkpoint()
        raise


def _evaluate(run: Run) -> None:
    """Between those of `eval.every` and the last, only the validation episodes are played."""
    at, settings = run.at, run.spec.eval
    # With one evaluation in the whole run, there is nothing to choose between.
    chooses = settings.every > 0 or run.task.always_validates or at.best_score is not None
    validation: Score | None = {}
    if chooses or not run.is_at_end:
        validation = score(run, Purpose.VALIDATE)
    if validation is None:
        return
    figure = figure_of(settings.metric, validation, run.metrics.latest)
    rank = _rank(run, validation, figure) if validation else None
    selection = _after(run, validation, figure, rank)
    is_tested = run.is_at_end or run.has_crossed(settings.every) or selection.why_stop(run.spec)
    is_best = rank is None or at.best_score is None or rank >= at.best_score
    is_last = run.is_at_end or selection.why_stop(run.spec)
    latest = run.team.weights() if is_last and run.spec.train.restore_best and not is_best else None
    if latest:
        load_weights(run.team, Checkpoint(run.directory.path / BEST), run.problem)
    if (result := score(run) if is_tested else {}) is None:
        if latest:
            run.team.load_weights(latest)
        return

    at.evaluation_due, run.selection = False, selection
    if is_tested:
        at.evaluation, at.evaluation_step = result, at.step
    run.metrics.record(at.step, at.updates, _figures(run, result, validation, figure))
    if is_best:
        at.best_score, at.best_step = rank, at.step
        run.save_best()
    run.save_kept()
    if validation:
        run.tell("on_validation", at.step, validation)
    if result:
        run.tell("on_eval", at.step, result | ({"validation": validation} if validation else {}))


def _rank(run: Run, validation: Score, figure: float | None) -> list[float]:
    """Higher is better. The task's usual figure breaks ties."""
    metric, usual = run.spec.eval.metric, run.task.metrics[0]
    if figure is None:
        run.note_once(
            f"The evaluation gave no {metric}, so it ranks below those that do, and by {usual}."
        )
        best, is_released = run.at.best_score, not run.selection.step
        if best and is_released and best[0] == best[1]:  # as 0.1.0 ranked such a score
            best[0] = _LOWEST
        return [_LOWEST, validation[usual]]
    return [figure if run.spec.eval.goal == "max" else -figure, validation[usual]]


def _after(
    run: Run, validation: Score, figure: float | None, rank: list[float] | None
) -> Selection:
    """Apart from the run's own, since a signal may yet cut the evaluation short."""
    before, at, keep = run.selection, run.at, run.spec.train.keep
    if rank is None:
        return before
    played = round(validation.get("episodes", 0) * validation.get("mean_length", 0))
    best = at.best_score
    is_better = best is None or (rank > best if figure is None else rank[0] > best[0])
    since_best = 0 if is_better else before.since_best + (at.updates > before.updates)
    return Selection(
        at.step, at.updates, figure, before.steps_played + played, since_best,
        sorted([*before.kept, [*rank, at.step]], reverse=True)[:keep] if keep else before.kept,
    )  # fmt: skip


def _figures(run: Run, result: Score, validation: Score, figure: float | None) -> Score:
    values = result | result.get("info", {})
    values |= {f"return_{seat}": x for seat, x in enumerate(result.get("seat_returns", ()))}
    if figure is not None and validation:
        values[f"validation_{run.spec.eval.metric}"] = figure
    elif validation:
        values[f"validation_{run.task.metrics[0]}"] = validation[run.task.metrics[0]]
    if "loss" in validation:
        values["validation_loss"] = validation["loss"]
    return {f"eval/{key}": v for key, v in values.items() if not isinstance(v, list | dict | bool)}
