"""How a run ended: its result, or what went wrong and what is left to go on from."""

import contextlib
import functools
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlbuf.core.errors import (
    BadValue,
    EnvError,
    InputError,
    RunError,
    describe,
    sentence,
    worded,
)
from rlbuf.core.findings import Finding

from ..saved.checkpoints import Checkpoint
from ..saved.diagnosis import findings_of
from ..saved.directory import BUFFER_AT_FAILURE
from ..tasks.base import Score
from .run import Run


@dataclass
class Result:
    run_dir: Path
    steps: int
    updates: int
    seconds: float
    eval: Score | None
    finished: bool
    best_step: int | None
    imports_code: bool
    used_through: str
    why_torch: str | None
    signal: int | None = None
    why_stopped: str | None = None
    in_torch: str | None = None

    @functools.cached_property
    def findings(self) -> list[Finding]:
        return findings_of(Checkpoint(self.run_dir))

    def to_json(self) -> dict[str, Any]:
        return {
            "run_dir": str(self.run_dir),
            "steps": self.steps,
            "updates": self.updates,
            "seconds": self.seconds,
            "steps_per_second": self.steps / self.seconds if self.seconds else 0.0,
            "finished": self.finished,
            "stopped_early": self.why_stopped is not None,
            "best_step": self.best_step,
            "eval": self.eval,
            "findings": self.findings,
            "backend": {
                "update": "torch" if self.why_torch else "compiled",
                "reason": self.why_torch or self.in_torch,
            },
        }


def command_for(verb: str, path: Path, trust: bool = False) -> str:
    return f"rlbuf {verb} {shlex.quote(str(path))}" + " --trust" * trust


def failure(run: Run, error: Exception, imports_code: bool) -> RunError:
    """Also saves the rows that led up to the failure, where they may help to explain it."""
    path = run.directory.path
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
    now = run.directory.put_back(keeps_new=bool(step) or has_rows)
    advice = [f"The run that it was to replace is still in {path}."] * (now != path)
    if now and step is not None:
        call = f"train({str(now)!r}{', trust=True' * imports_code})"
        command = worded(command_for("train --resume", now, imports_code), call)
        advice.append(f"The checkpoint of step {step:,} is whole: {command}")
    if now and has_rows:
        advice.append(
            f"The rows up to the failure: {command_for('inspect', now / BUFFER_AT_FAILURE)}"
        )
    return RunError(f"the run stopped at step {run.at.step:,}: {sentence(cause)}", advice)
