"""A run's evaluations: scoring its policy, logging that, and keeping the best."""

import contextlib

from rlbuf.buffers.data.progress import reported_to

from ..tasks.base import Purpose, Score, scored
from .run import Run


class _Stopped(Exception):
    pass


def score(run: Run, purpose: Purpose = Purpose.TEST) -> Score | None:
    """None if the run was asked to stop first."""

    def tick(task: str, share: float) -> None:
        if run.stop.signal is not None:
            raise _Stopped
        run.tick("evaluating")

    with contextlib.suppress(_Stopped), reported_to(tick):
        return scored(run.task, run.team.policy, purpose)
    return None


def evaluate_if_due(run: Run) -> None:
    """Nothing that happens in an evaluation may cost the training."""
    if not run.at.evaluation_due:
        return
    if run.at.step >= run.spec.length:
        run.write_checkpoint()
        run.task.finish()
    try:
        _evaluate(run)
    except Exception:
        with contextlib.suppress(Exception):
            run.write_checkpoint()
        raise


def _evaluate(run: Run) -> None:
    at, metric = run.at, run.spec.eval.metric
    result, validation = score(run), None
    # With one evaluation in the whole run, there is nothing to choose between.
    chooses = run.spec.eval.every > 0 or run.task.always_validates or at.best_score is not None
    if result is None or (chooses and (validation := score(run, Purpose.VALIDATE)) is None):
        return
    at.evaluation, at.evaluation_step, at.evaluation_due = result, at.step, False

    values = result | result.get("info", {})
    values |= {f"return_{seat}": x for seat, x in enumerate(result.get("seat_returns", ()))}
    values = {
        f"eval/{key}": v for key, v in values.items() if not isinstance(v, list | dict | bool)
    }
    rank = None
    if validation:
        usual = run.task.metrics[0]  # which also breaks ties
        if metric not in validation:
            run.note_once(f"The evaluation gave no {metric}, so {usual} stands in for it.")
        rank = [validation[metric if metric in validation else usual], validation[usual]]
        values[f"eval/validation_{metric}"] = rank[0]
        if "loss" in validation:
            values["eval/validation_loss"] = validation["loss"]
    run.metrics.record(at.step, at.updates, values)

    if rank is None or at.best_score is None or rank >= at.best_score:
        at.best_score, at.best_step = rank, at.step
        run.save_best()
    if result:
        run.tell("on_eval", at.step, result)
