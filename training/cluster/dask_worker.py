"""What a Dask worker does for us. It only minds a subprocess, so users' code never enters it.

Specs travel as bytes, since Dask would search a dict for tasks and keys.
"""

import functools
import importlib.metadata
import os
import pickle
import tempfile
from pathlib import Path

from rlbuf.core.notes import hearing_notes

from .code_bundle import mirrored, pack_folder, settle, unpack
from .connection import Dask
from .supervised import Cancelled, Supervised

OUTPUT = "output.log"


def _dask_worker() -> Dask:
    from distributed import get_worker

    return get_worker()


def _is_cancelled() -> bool:
    """Dask cannot interrupt a task. It marks one that nobody waits for any more."""
    worker = _dask_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"


def train(
    version: str, topic: str, target: str, spec: bytes, packed: bytes, so_far: bytes, cwd: str,
    home: str, spec_folder: str,
) -> tuple[bytes, str | None]:  # fmt: skip
    """A whole run, from what `so_far` holds of it. Returns its folder, and why it failed.

    The paths are `portable`. The folder lies as `home` does, seen from `cwd`, so that messages name
    the sender's own.
    """
    worker, own = _dask_worker(), importlib.metadata.version("rlbuf")
    if own != version:  # it joined after the check
        return so_far, f"the worker {worker.address} has rlbuf {own}, and not {version}."
    tell = functools.partial(worker.log_event, topic)
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        root = Path(scratch).resolve()
        here, folder = settle(pickle.loads(spec), cwd, packed, root)
        unpack(so_far, run := Path(mirrored(home, root)))
        places = (Path(os.path.relpath(run, folder)), Path(mirrored(spec_folder, root)), root)
        child = Supervised(
            target, here, *places, cancelled=_is_cancelled, cwd=folder, log=run / OUTPUT
        )
        try:
            with hearing_notes(lambda text: tell({"note": text})):
                problem = child.failure(tell)
        except Cancelled:
            return so_far, "it was cancelled."
        return pack_folder(run), problem


class RemoteCollector:
    """A collector's subprocess. It lasts as long as the worker holds this, as a task's result."""

    def __init__(self, spec: bytes, cwd: str, packed: bytes, first_stream: int) -> None:
        self._dask_worker = _dask_worker()
        self._scratch = tempfile.TemporaryDirectory(dir=self._dask_worker.local_directory)
        here, folder = settle(pickle.loads(spec), cwd, packed, Path(self._scratch.name))
        target = f"{__package__}.collecting:serve"
        self._child = Supervised(target, here, first_stream, cancelled=_is_cancelled, cwd=folder)
        self._child.receive()
        self._last: tuple[int, bytes] = (-1, b"")

    def __getstate__(self) -> dict[str, object]:
        """A worker retires only once another has copies of its results. This copy collects nothing.

        At any other time the worker is short of memory, and must not swap us for a copy on disk.
        """
        if "_dask_worker" in vars(self) and self._dask_worker.status.name != "closing_gracefully":
            raise TypeError("a collector cannot leave its worker")
        return {"_last": (-2, b"")}

    def collect(self, number: int, order: bytes) -> tuple[int, bytes] | None:
        """Dask may run a task twice, and the envs must not then move on twice.

        It may also make a collector again, on a worker that has restarted. That one returns None.
        """
        if number > self._last[0] + 1:
            return None
        if number > self._last[0]:
            self._child.send(order)
            self._last = (number, self._child.receive())
        return self._last
