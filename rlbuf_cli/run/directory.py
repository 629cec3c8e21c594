"""The run directory: choosing it, creating it, and keeping other processes out."""

import contextlib
import itertools
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import IO, Any

from rlbuf.buffers.files.archive import replacing

from ..errors import InputError
from ..spec import yaml_text
from ..spec.model import Spec

SPEC, METRICS, BUFFER = "spec.yaml", "metrics.jsonl", "buffer.npz"
LATEST, BEST = "checkpoint", "best"
BUFFER_AT_FAILURE = "buffer-at-failure.npz"
_CONTENTS = (SPEC, METRICS, BUFFER, LATEST, BEST, BUFFER_AT_FAILURE, "tensorboard")
RUNS = Path("runs")


def seat_file(name: str, seat: int) -> str:
    """Where several agents learn, the first one's buffer has the usual name."""
    return name.replace(".npz", f"-seat{seat}.npz") if seat else name


def seat_files(path: Path, name: str) -> list[Path]:
    return [path / name, *path.glob(name.replace(".npz", "-seat[0-9]*.npz"))]


def check_free(path: Path, overwrite: bool) -> None:
    if os.path.exists(path) and not os.path.isdir(path):
        raise InputError(f"{path} is a file, so it cannot be the run directory.")
    taken = [name for name in _CONTENTS if os.path.lexists(path / name)]
    if taken and METRICS not in taken:
        raise InputError(
            f"{path} already has a {taken[0]}, which a run would replace. Choose another --out."
        )
    if taken and not overwrite:
        raise InputError(
            f"{path} already holds a run. Continue it with --resume, replace it with --overwrite, "
            "or choose another --out."
        )


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """A last line that is still being written is left out."""
    path = run if run.is_file() else run / METRICS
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
    """Holds metrics.jsonl open and locked. The lock goes with the process, however that ends."""

    def __init__(self, path: Path, mode: str = "ab") -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            self.metrics_file: IO[bytes] = open(path / METRICS, mode)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot write the run directory {path}: {error.strerror}.") from None
        if not lock(self.metrics_file):
            self.metrics_file.close()
            raise InputError(f"another process is training in {path}. Wait for it, or stop it.")

    @classmethod
    def create(cls, path: Path, overwrite: bool) -> "RunDirectory":
        check_free(path, overwrite)
        directory = cls(path, "ab" if overwrite else "xb")
        for name in _CONTENTS:
            if name == METRICS:
                directory.metrics_file.truncate(0)
                directory.metrics_file.seek(0)
            elif (path / name).is_dir() and not (path / name).is_symlink():
                shutil.rmtree(path / name)
            else:
                for file in seat_files(path, name):
                    file.unlink(missing_ok=True)
        return directory

    @classmethod
    def under_runs(cls, spec: Spec) -> "RunDirectory":
        """runs/NAME-seedS, with a number after it if that is taken."""
        stem = re.sub(r"[^\w.+=-]+", "-", spec.name).strip("-.")[:50] or "run"
        for number in itertools.count(1):
            path = RUNS / (f"{stem}-seed{spec.seed}" + f"-{number}" * (number > 1))
            try:
                path.mkdir(parents=True)  # of runs that start together, only one gets the name
            except OSError:
                if os.path.lexists(path):
                    continue
            break
        return cls(path, "xb")

    def write_spec(self, spec: Spec) -> None:
        with replacing(self.path / SPEC) as file:
            file.write(yaml_text.dump(spec.to_dict()).encode())
        for leftover in self.path.glob(".*.partial"):
            if leftover.name.startswith(tuple(f".{name}." for name in _CONTENTS)):
                leftover.unlink()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a full disk has been reported already
            self.metrics_file.close()


def lock(file: IO[bytes]) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # some network file systems have no locks
        pass
    return True
