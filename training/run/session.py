"""Starting and resuming runs: everything is checked before anything is written."""

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from rlbuf.core.errors import InputError, bad_setting, set_option
from rlbuf.core.notes import note
from rlbuf.envs.factory import Env

from ..callbacks import TensorBoard
from ..saved import directory as files
from ..saved.buffer_notes import notes_in
from ..saved.checkpoints import Checkpoint
from ..saved.directory import RunDirectory
from ..saved.metrics import is_whole
from ..saved.named_files import code_of, named_files
from ..spec.model import Spec
from ..spec.source import SpecSource, changes_option
from ..tracking.relay import Trackers
from . import loop
from .assembly import assembled
from .continuation import continued, is_edited, run_directory
from .outcome import Result, failure
from .process import deferring_signals
from .resolve import resolve
from .run import Options as Options
from .run import Run
from .validation import score_of_run


def check(source: SpecSource) -> Spec:
    """Refuse whatever `start` would, and a run that would get no score. Nothing is written."""
    unsettled = resolve(source)
    with source.locating(), assembled(unsettled, files.RUNS) as (task, *_):
        spec = task.spec
        if task.no_score:
            raise InputError(f"this run would get no score. {task.no_score}.", ("data",))
        if "/" in spec.eval.metric or spec.eval.goal == "min":
            problem = "a study looks for the highest of a score's own figures, such as mean_return"
            setting = "eval.goal" if spec.eval.goal == "min" else "eval.metric"
            raise bad_setting(setting, f": {problem}.")
    return spec


def start(source: SpecSource, out: Path | None, overwrite: bool, options: Options) -> Result:
    spec = resolve(source)
    if out is not None:
        files.check_free(out, overwrite, _inputs(spec))
    with source.locating(), assembled(spec, out or files.RUNS, options.make_task) as parts:
        imported = options.adopt and options.adopt(parts[2].team)
        if out:
            files.check_free(out, overwrite)  # again, as assembling may have taken long
            made = RunDirectory(out, "xb", overwrite)
        else:
            made = RunDirectory.under_runs(spec.name, spec.seed)
        with contextlib.suppress(InputError):  # one that never began is not worth putting back
            if not Checkpoint(made.path / files.REPLACED).manifest["step"]:
                made.forget_replaced()
        with contextlib.closing(made):
            run = Run(*parts, made, options)
            run.at.imported, run.at.evaluation_due = imported, bool(imported)
            return _train(run, is_new=True)


def resume(
    path: Path,
    assignments: Sequence[str],
    trust: bool,
    options: Options,
    env_fn: Callable[[], Env] | None = None,
) -> Result:
    with contextlib.closing(RunDirectory(run_directory(Checkpoint(path).folder))) as directory:
        checkpoint = Checkpoint(path)  # again, now that no other process can replace it
        path, manifest, option = directory.path, checkpoint.manifest, changes_option()
        files.claim_buffers(path)
        source, done = checkpoint.source(), manifest["step"]
        source.env_fn = env_fn
        spec = continued(checkpoint, source, source.override(assignments), trust)
        if is_edited(checkpoint):
            record = f"{path / files.SPEC} is only a record, and the checkpoint's settings apply."
            note(f"{record} To change one, use {option}.")
        is_over = (
            done >= spec.length and manifest["score"] and not (spec.steered or options.trackers)
        )
        is_over = is_over and notes_in(path / files.BUFFER).get("step") == done
        if is_over and is_whole(path / files.METRICS, checkpoint.training_state()["metrics"]):
            checkpoint.weights()  # so that damage is reported
            with Trackers(spec, path) as trackers:  # which may have been down
                trackers.is_over = True
            return Result(spec, path, manifest["score"], True, None)
        with source.locating(), assembled(spec, path, options.make_task, checkpoint) as parts:
            run = Run(*parts, directory, options)
            run.restore(checkpoint)
            return _train(run, is_new=False)


def _train(run: Run, is_new: bool) -> Result:
    at, spec, path, pause = run.at, run.spec, run.directory.path, run.options.stop_after
    until = spec.length if pause is None else min(pause, spec.length)
    with deferring_signals(run.stop), contextlib.ExitStack() as stack:
        tracking = stack.enter_context(contextlib.ExitStack())
        try:
            if spec.log.tensorboard:
                board = TensorBoard(path, at.step)
                run.callbacks.append(stack.enter_context(contextlib.closing(board)))
            if spec.steered:
                run.record_changes()
            else:
                run.directory.write_spec(spec.to_dict())
            trackers = held.pop() if (held := run.options.trackers) else Trackers(spec, path)
            run.callbacks.append(trackers)
            tracking.push(trackers)
            run.steering.start(run.tell)
            if is_new:
                run.save()
            while at.step < until and run.stop.signal is None and run.feed.is_starting():
                run.tick("starting collectors")
            run.start_clock()
            at.evaluation_due |= run.is_at_end and at.evaluation_step != at.step
            loop.train(run, until)
            _say_why_stopped(run)
            _record_sampling(run)
            run.check_backend()  # a later update may have taken another path than the first
            for key in spec.log.info if run.metrics.episodes else ():
                if run.metrics.latest.get(f"episode/{key}") is None:
                    note(f"log.info: episodes ended with no plain value for {key!r}.")
            run.save_buffers(files.BUFFER)
            for stale in files.seat_files(path, files.BUFFER_AT_FAILURE):
                stale.unlink(missing_ok=True)
            evaluation, is_over = None, run.finished and at.score is not None
            if is_over:
                evaluation = at.score
                shutil.rmtree(path / files.PEAK, ignore_errors=True)
            elif run.stop.signal is None and not run.steering.asked:
                run.feed.finish()
                evaluation = score_of_run(run)  # a paused run reports a score, but records none
            trackers.is_over = is_over
            if run.steering.asked:
                held.append(trackers)
                tracking.pop_all()
        except Exception as error:  # the user's own agent or sampler may raise anything
            raise failure(run, error) from error
    run.directory.forget_replaced()
    result = Result(spec, path, evaluation or None, is_over, None if is_over else run.stop.signal)
    result.asked, result.was_paused = run.steering.asked, run.is_pausing
    return result


def _say_why_stopped(run: Run) -> None:
    if reason := run.why_stopped:
        more = ["train.steps=N"] * run.has_levelled + ["train.minutes=M"] * run.at.has_run_out
        cure = f" To go on, resume it with {' '.join(map(set_option, more))}." * bool(more)
        early = " early," * (not run.spec.is_open_ended)
        note(f"The run stopped{early} at step {run.at.step:,}: {reason}.{cure}")


def _record_sampling(run: Run) -> None:
    if run.spec.eval.stochastic == "auto":
        samples = Checkpoint(run.directory.path / run.stands_for).manifest["samples"]
        run.directory.write_spec(run.spec.changed({"eval.stochastic": samples}).to_dict())
        if samples:
            note("The policy samples its actions, as that scored higher than taking the best.")


def _inputs(spec: Spec) -> list[str]:
    """The files and folders that the spec names."""
    values = spec.to_dict()
    code = filter(os.path.isabs, [*code_of(values), spec.train.init_from or ""])
    return [*filter(os.path.exists, code), *map(str, named_files(values))]
