"""What a Dask worker does for us. It only minds a subprocess, so users' code never enters it.

Specs travel as bytes, since Dask would search a dict for tasks and keys.
"""

import contextlib
import importlib.metadata
import pickle
import tempfile
from pathlib import Path
from typing import Any

from ..errors import InputError, RunError
from . import code_bundle as luggage
from .child import Cancelled, Child

OUTPUT = "output.log"


def _worker() -> Any:
    from distributed import get_worker

    return get_worker()


def _is_cancelled() -> bool:
    """Dask cannot interrupt a task. It marks one that nobody waits for any more."""
    worker = _worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"


def train(
    version: str, topic: str, spec: bytes, cwd: str, packed: bytes, so_far: bytes, home: str
) -> tuple[bytes, str | None]:
    """A whole run, from what `so_far` holds of it. Returns its folder, and why it failed.

    `home` is the folder's name where it came from, for messages.
    """
    worker, own = _worker(), importlib.metadata.version("rlbuf")
    if own != version:  # it joined after the check
        return so_far, f"the worker {worker.address} has rlbuf {own}, and not {version}."
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as name:
        run, problem = Path(name, "run"), None
        luggage.unpack(so_far, run)
        here, folder = luggage.settle(pickle.loads(spec), cwd, packed, Path(name, "files"))
        child = Child("rlbuf.training.studies.work:train", here, run, cwd=folder, log=run / OUTPUT)
        try:
            with contextlib.closing(child):
                child.result(lambda news: worker.log_event(topic, news), _is_cancelled)
        except Cancelled:
            return so_far, "it was cancelled."
        except (InputError, RunError) as error:
            problem = str(error).replace(str(Path(name, "files")), "").replace(str(run), home)
        return luggage.pack_folder(run), problem


class Post:
    """A collector's subprocess. It lasts as long as the worker holds this, as a task's result."""

    def __init__(self, spec: bytes, cwd: str, packed: bytes, first_stream: int) -> None:
        self._worker = _worker()
        self._scratch = tempfile.TemporaryDirectory(dir=self._worker.local_directory)
        here, folder = luggage.settle(pickle.loads(spec), cwd, packed, Path(self._scratch.name))
        self._child = Child(
            "rlbuf.training.cluster.collecting:serve", here, first_stream, cwd=folder
        )
        self._child.result(cancelled=_is_cancelled)
        self._last: tuple[int, bytes] = (-1, b"")

    def __getstate__(self) -> dict[str, Any]:
        """A worker retires only once another has copies of its results. This copy collects nothing.

        At any other time the worker is short of memory, and must not swap us for a copy on disk.
        """
        if "_worker" in vars(self) and self._worker.status.name != "closing_gracefully":
            raise TypeError("a collector cannot leave its worker")
        return {"_last": (-2, b"")}

    def collect(self, number: int, order: bytes) -> tuple[int, bytes] | None:
        """Dask may run a task twice, and the envs must not then move on twice.

        It may also make a `Post` again, on a worker that has restarted. That one returns None.
        """
        if number > self._last[0] + 1:
            return None
        if number > self._last[0]:
            self._child.send(order)
            self._last = (number, self._child.result(cancelled=_is_cancelled))
        return self._last
