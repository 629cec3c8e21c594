"""The training loop."""

from .run import Run
from .validation import conclude, evaluate_if_due


def train(run: Run, until: int) -> None:
    """To this step, or until the run is asked to stop. Then it is saved."""
    at, spec = run.at, run.spec
    evaluate_if_due(run)
    while at.step < until and not run.is_stopping:
        start = at.step
        for schedule in run.collect(until):
            for batch in schedule.batches(start, at.step):
                report = schedule.agent.learn(batch)
                if masks := schedule.agent.inference.next_masks:
                    masks.check(report.losses)
                run.record(report)
                if report.stop:
                    break
                schedule.feed_back(batch, report)

        if at.step > start:
            if has_logged := run.look_at_limits() or run.has_crossed(spec.log.every):
                run.log()
            is_last = has_logged and run.is_at_end
            if is_last or run.has_crossed(spec.eval.every) or (has_logged and run.can_validate()):
                at.evaluation_due = True
                evaluate_if_due(run)
            if has_logged and not run.is_at_end:
                run.keep_if_peak()
            run.finish_line()
            if at.step < until and run.checkpoint_is_due():
                run.save()
        run.tick()
    if run.finished:
        conclude(run)
    run.save()
