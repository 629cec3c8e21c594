"""The run directory: choosing it, creating it, and keeping other processes out."""

import contextlib
import errno
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from rlbuf.core import privacy
from rlbuf.core.errors import InputError, flag, worded

from ..spec import yaml_text
from ..spec.source import refuse_model
from . import outputs

SPEC, METRICS, BUFFER = "spec.yaml", "metrics.jsonl", "buffer.npz"
LATEST, BEST, KEPT = "checkpoint", "best", "kept-checkpoints"
TRACKERS = ".trackers"
"""Which tracked run this is, and how much of it has been sent."""
PEAK = ".peak"
"""Until a run ends: the weights with which training paid most, if they were not validated."""
REPLACED, UNFINISHED = ".replaced", "unfinished-run"
"""The run that another replaces, until that ends well; and the other, if it failed."""
_FAILED = "failed"
BUFFER_AT_FAILURE = "buffer-at-failure.npz"
MANIFEST, LOCK = "manifest.json", ".lock"
CHECKPOINT_FILE = r"(weights|state|rows)-[0-9a-f]{16}\.(safetensors|npz)"
RUNS = Path("runs")
COMPARISON = "comparison.json"
"""In a study's folder, it lists the runs of each variant."""


def seat_file(name: str, seat: int) -> str:
    """Where several agents learn, the first one's buffer has the usual name."""
    return name.replace(".npz", f"-seat{seat}.npz") if seat else name


def seat_files(path: Path, name: str) -> list[Path]:
    return [path / name, *path.glob(name.replace(".npz", "-seat[0-9]*.npz"))]


def _is_checkpoint(path: Path) -> bool:
    """A damaged manifest is ours if our weights lie beside it."""
    has_ours = not (path / MANIFEST).exists() or any(path.glob("weights-*.safetensors"))
    return _holds_checkpoint_files(path) and (has_ours or _is_manifest(path / MANIFEST))


def _is_kept(path: Path) -> bool:
    return path.is_dir() and all(map(_is_checkpoint, path.glob("[!.]*")))


_holds_checkpoint_files = outputs.folder_of(rf"manifest\.json|{CHECKPOINT_FILE}|.*\.partial")
_is_manifest = outputs.starting(rb'\{\s*"kind": "rlbuf checkpoint"')
_is_buffer = outputs.starting(rb"PK.{28}rlbuf/rows")
_CONTENTS: dict[str, tuple[str, outputs.Recogniser]] = {
    LATEST: ("a checkpoint", _is_checkpoint),
    BEST: ("a checkpoint", _is_checkpoint),
    PEAK: ("a checkpoint", _is_checkpoint),
    KEPT: ("a folder of checkpoints", _is_kept),
    UNFINISHED: ("a run", lambda path: _is_checkpoint(path / LATEST)),
    BUFFER: ("a buffer", _is_buffer),
    BUFFER_AT_FAILURE: ("a buffer", _is_buffer),
    "tensorboard": ("a folder of events", outputs.folder_of(r"events\.out\.tfevents\..*")),
    TRACKERS: ("a folder of trackers' ids", outputs.folder_of(r"\w+\.(json|lock)|.*\.partial")),
    METRICS: ("a run's metrics", outputs.starting(rb'\{"step": \d+, "updates": \d+[,}]')),
    SPEC: ("a spec", outputs.is_spec),
}


def _contents(path: Path) -> dict[Path, str]:
    """What is there under the names that a run uses."""
    found = {file: name for name in _CONTENTS for file in seat_files(path, name)}
    return {file: name for file, name in found.items() if os.path.lexists(file)}


def check_free(path: Path, overwrite: bool, inputs: Iterable[str] = ()) -> None:
    """`inputs` are the files and folders that the new run reads."""
    if os.path.exists(path) and not os.path.isdir(path):
        raise InputError(f"{path} is a file, so it cannot be the run directory.")
    taken, another = _contents(path), f"another {flag('out')}"
    # A checkpoint of ours vouches for the files that a crash or an editor may have changed.
    is_run = os.path.isfile(path / LATEST / MANIFEST) and _is_checkpoint(path / LATEST)
    for file, name in taken.items():
        what, is_ours = _CONTENTS[name]
        is_vouched_for = is_run and name in (METRICS, SPEC)
        outputs.claim(file, f"{what} that rlbuf wrote", Path.is_file if is_vouched_for else is_ours)
    if not (is_run or {METRICS, SPEC} <= set(taken.values())):
        for file in taken:
            outputs.claim(file, "part of a run", lambda _: False)
    if taken and not overwrite:
        resuming = worded("--resume", f"train({str(path)!r})")
        raise InputError(
            f"{path} already holds a run. Continue it with {resuming}, replace it with "
            f"{flag('overwrite', 'True')}, or choose {another}."
        )
    for source in inputs if taken else ():
        places = (Path(os.path.abspath(source)), Path(source).resolve())
        if any(os.path.exists(p) and p.samefile(path) for s in places for p in (s, *s.parents)):
            raise InputError(
                f"the new run reads {os.path.normpath(source)}, which is inside {path}, the run "
                f"that it would replace. Choose {another}."
            )


def claim_buffers(path: Path) -> None:
    """Those that a resumed run will write again."""
    for file in (*seat_files(path, BUFFER), *seat_files(path, BUFFER_AT_FAILURE)):
        outputs.claim(file, "a buffer that rlbuf wrote", _is_buffer, None)


def _move(source: Path, target: Path) -> None:
    """A run's files, all or none. Renaming takes no room on the disk."""
    moved: list[Path] = []
    try:
        for file in _contents(source):
            file.rename(target / file.name)
            moved.append(file)
    except OSError:
        for file in moved:
            (target / file.name).rename(file)
        raise


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """A last line that is still being written is left out."""
    path = run if run.is_file() else run / METRICS
    refuse_model(run)
    privacy.inherit(path)
    try:
        lines = [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Give a run directory.") from None
    except ValueError:
        raise InputError(f"{path} is not a run's metrics: a line of it is not JSON.") from None
    if not lines or not all(isinstance(line, dict) and "step" in line for line in lines):
        raise InputError(f"{path} holds no metrics of a run.")
    return lines


class RunDirectory:
    """Holds metrics.jsonl open, and the folder locked."""

    def __init__(self, path: Path, mode: str = "ab", replaces: bool = False) -> None:
        """A run that it `replaces` is kept until `forget_replaced`, or `put_back`."""
        self.path, self._held, self._replaces = path, contextlib.ExitStack(), False
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._held.enter_context(locked(path, "training"))
            if replaces:
                self._set_aside()
            self.metrics_file: IO[bytes] = self._held.enter_context(open(path / METRICS, mode))  # noqa: SIM115
        except OSError as error:
            self.put_back(keeps_new=False)
            self.close()
            problem = f"cannot write {error.filename or path}: {error.strerror}."
            raise InputError(problem + " The run is left as it is." * replaces) from None

    def _set_aside(self) -> None:
        aside = self.path / REPLACED
        self._replaces = bool(_contents(aside))  # as when an earlier replacement was killed
        self.put_back(keeps_new=(self.path / LATEST / MANIFEST).exists())
        if _contents(self.path):
            try:
                (aside / _FAILED).mkdir(parents=True, exist_ok=True)  # now, while there is room
                _move(self.path, aside)
            except OSError:
                self.forget_replaced()
                raise
            self._replaces = True

    def forget_replaced(self) -> None:
        self._replaces = False
        shutil.rmtree(self.path / REPLACED, ignore_errors=True)

    def put_back(self, keeps_new: bool) -> Path | None:
        """Once the new run has failed. Returns where that now is, if it is anywhere."""
        if not self._replaces:
            return self.path
        aside, failed = self.path / REPLACED, self.path / UNFINISHED
        with contextlib.suppress(OSError, AttributeError):  # it may never have been opened
            self.metrics_file.close()
        _move(self.path, aside / _FAILED)
        _move(aside, self.path)
        if keeps_new:
            shutil.rmtree(failed, ignore_errors=True)
            (aside / _FAILED).rename(failed)
        self.forget_replaced()
        return failed if keeps_new else None

    @classmethod
    def under_runs(cls, name: str, seed: int) -> "RunDirectory":
        """runs/NAME-seedS, with a number after it if that is taken."""
        stem = re.sub(r"[^\w.+=-]+", "-", name).strip("-.")[:50] or "run"
        for number in itertools.count(1):
            path = RUNS / (f"{stem}-seed{seed}" + f"-{number}" * (number > 1))
            try:
                path.mkdir(parents=True)  # of runs that start together, only one gets the name
            except OSError:
                if os.path.lexists(path):
                    continue
            break
        return cls(path, "xb")

    def write_spec(self, values: object) -> None:
        for earlier in _contents(self.path):
            privacy.restrict(earlier)
        outputs.write(self.path / SPEC, yaml_text.dump(values))
        for name in (SPEC, "buffer*.npz"):  # what a killed run was writing
            for leftover in self.path.glob(f".{name}.{'[0-9a-f]' * 8}.partial"):
                leftover.unlink()

    def kept(self, step: int) -> Path:
        (self.path / KEPT).mkdir(exist_ok=True)
        return Path(KEPT, f"step-{step}")

    def keep_only(self, steps: Iterable[int]) -> None:
        wanted = {self.path / self.kept(step) for step in steps}
        for folder in set((self.path / KEPT).glob("step-*")) - wanted:
            if re.fullmatch(r"step-\d+", folder.name) and _is_checkpoint(folder):
                shutil.rmtree(folder)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a full disk has been reported already
            self._held.close()


@contextlib.contextmanager
def locked(folder: Path, activity: str) -> Iterator[None]:
    """Keeps other processes out. The lock goes with this one, however it ends."""
    import filelock  # only now, as it is slow to import

    lock = filelock.FileLock(folder / LOCK, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"another process is {activity} in {folder}. Wait for it, or stop it."
        ) from None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):  # as on some network disks
            raise
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()
