"""How a run ended: its result, or what went wrong and what is left to go on from."""

import contextlib
import functools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbuf.core.errors import BadValue, EnvError, InputError, RunError, describe, sentence, worded

from ..saved.checkpoints import Checkpoint
from ..saved.diagnosis import findings_of
from ..saved.directory import BUFFER_AT_FAILURE
from ..saved.named_files import code_of
from ..spec.model import Spec
from ..tasks.base import Score
from .run import Run


class Result:
    asked: Sequence[str] = ()
    """The changes with which a callback wants it resumed."""
    was_paused = False

    def __init__(
        self, spec: Spec, run_dir: Path, score: Score | None, finished: bool, signal: int | None
    ) -> None:
        self.run_dir, self.eval, self.finished, self.signal = run_dir, score, finished, signal
        self.imports_code = bool(code_of(spec.to_dict()))
        self.used_through = spec.task.part.used_through
        self._checkpoint = Checkpoint(run_dir)
        self.imported = self._checkpoint.manifest["imported"]

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """What `--json` prints. Most of it is what the run's latest checkpoint says."""
        saved = self._checkpoint.manifest
        return {
            "run_dir": str(self.run_dir),
            "steps": saved["step"],
            "updates": saved["updates"],
            "seconds": saved["seconds"],
            "steps_per_second": saved["step"] / saved["seconds"] if saved["seconds"] else 0.0,
            "finished": self.finished,
            "stopped_early": saved["stopped_early"],
            "best_step": saved["best_step"],
            "eval": self.eval,
            "findings": findings_of(self._checkpoint),
            "backend": {
                "update": "torch" if saved["why_torch"] else "compiled",
                "reason": saved["why_torch"] or saved["in_torch"],
            },
        }


def command_for(verb: str, path: Path, trust: bool = False) -> str:
    return f"rlbuf {verb} {shlex.quote(str(path))}" + " --trust" * trust


def failure(run: Run, error: Exception) -> RunError:
    """Also saves the rows that led up to the failure, where they may help to explain it."""
    path, imports_code = run.directory.path, bool(code_of(run.spec.to_dict()))
    if isinstance(error, EnvError | BadValue | RunError):
        cause = str(error)
    elif isinstance(error, MemoryError):
        cause = f"out of memory. {error}".strip()
    elif isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename or path}: {error.strerror}"
    else:
        cause = f"{describe(error)}. RLBUF_DEBUG=1 shows the traceback"
    step, has_rows = None, False
    with contextlib.suppress(InputError):
        step = Checkpoint(path).manifest["step"]
    if not isinstance(error, OSError | MemoryError) and len(run.buffer):
        with contextlib.suppress(Exception):  # whatever failed may fail again
            run.metrics.finish_line()
            run.save_buffers(BUFFER_AT_FAILURE)
            has_rows = True
    if run.trial_start is not None:
        run.directory.metrics_file.truncate(run.trial_start)
        cause = f"{sentence(cause)} The run keeps its earlier settings"
    now = run.directory.put_back(keeps_new=bool(step) or has_rows)
    advice = [f"The run that it was to replace is still in {path}."] * (now != path)
    if now and step is not None:
        call = f"train({str(now)!r}{', trust=True' * imports_code})"
        command = worded(command_for("train --resume", now, imports_code), call)
        advice.append(f"The checkpoint of step {step:,} is whole: {command}")
    if now and has_rows:
        command = command_for("inspect", now / BUFFER_AT_FAILURE)
        advice.append(f"The rows up to the failure: {command}")
    return RunError(f"the run stopped at step {run.at.step:,}: {sentence(cause)}", advice)
