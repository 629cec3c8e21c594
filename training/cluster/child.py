"""A function run in a fresh subprocess, which ends when its parent lets go of it, or dies.

It is a plain child and not `multiprocessing`'s, which a Dask worker, being a daemon, cannot start.
"""

import contextlib
import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from ..errors import InputError, RunError
from ..startup import spare_the_collector

GRACE_SECONDS = 60.0
"""How long a child that has been let go may take to save."""

_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as child; child.serve()"


class Cancelled(Exception):
    """The work was stopped on request."""


class Died(RunError):
    """The process ended without an answer."""


def _listen(pipe: IO[bytes], inbox: "queue.Queue[Any]") -> None:
    with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(pipe))


def _write(pipe: IO[bytes], message: Any) -> None:
    with contextlib.suppress(OSError):  # the reader finds out that the other side has gone
        pickle.dump(message, pipe)
        pipe.flush()


def _let_go(pipe: IO[bytes]) -> None:
    with contextlib.suppress(OSError):
        pipe.close()


class Child:
    """Calls `target(parent, *arguments)`, where `target` is `module:function`.

    What it prints goes to `log`, or else to our stderr.
    """

    def __init__(
        self, target: str, *arguments: Any, cwd: Path | None = None, log: Path | None = None
    ) -> None:
        # Runs share the cores, and must not depend on how many the machine has.
        variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        variables.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask's setting, which slows training
        with open(log, "ab") if log else contextlib.nullcontext() as output:
            process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(os.path.abspath, filter(None, sys.path))],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output, cwd=cwd,
                env=variables, start_new_session=True,
            )  # fmt: skip
        requests, replies = process.stdin, process.stdout
        assert requests is not None and replies is not None
        inbox: queue.Queue[Any] = queue.Queue()

        def listen() -> None:
            _listen(replies, inbox)
            code = process.wait()
            how = f"signal {-code}" if code < 0 else f"exit code {code}"
            inbox.put(("error", Died(f"its process ended with {how}.")))

        threading.Thread(target=listen, daemon=True).start()
        self._process, self._requests, self._inbox = process, requests, inbox
        self._release = weakref.finalize(self, _let_go, requests)
        self.send((target, arguments))

    def send(self, message: Any) -> None:
        _write(self._requests, message)

    def result(
        self,
        hear: Callable[[Any], None] = lambda news: None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> Any:
        """What the function returns, or answers, next. Its errors are raised here."""
        while not cancelled():
            with contextlib.suppress(queue.Empty):
                kind, value = self._inbox.get(timeout=0.1)
                if kind == "error":
                    raise value
                if kind == "result":
                    return value
                hear(value)
        raise Cancelled

    def close(self, is_urgent: Callable[[], bool] = lambda: False) -> None:
        self._release()
        deadline = time.monotonic() + GRACE_SECONDS
        while self._process.poll() is None:
            if is_urgent() or time.monotonic() > deadline:
                self._process.kill()
            time.sleep(0.01)


class Parent:
    """The child's side of the pipes."""

    def __init__(self) -> None:
        requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # whatever users' code prints must stay out of the replies
        self._inbox: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=self._watch, args=(requests,), daemon=True).start()

    def _watch(self, requests: IO[bytes]) -> None:
        _listen(requests, self._inbox)
        signal.raise_signal(signal.SIGTERM)  # on which a run saves a checkpoint
        self._inbox.put(None)  # so that a wait for the next request ends, and meets the signal
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    def receive(self) -> Any:
        return self._inbox.get()

    def tell(self, news: Any) -> None:
        _write(self._replies, ("news", news))

    def answer(self, value: Any) -> None:
        _write(self._replies, ("result", value))

    def fail(self, error: InputError | RunError) -> None:
        _write(self._replies, ("error", error))


def serve() -> None:
    from rlbuf.buffers.data.notes import hearing_notes

    spare_the_collector()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    parent = Parent()
    target, arguments = parent.receive()
    try:
        try:
            with hearing_notes(lambda text: parent.tell({"note": text})):
                value = pkgutil.resolve_name(target)(parent, *arguments)
        finally:
            signal.signal(signal.SIGTERM, lambda *_: None)
        parent.answer(value)
    except Exception as error:
        from rlbuf.envs.errors import EnvError, describe

        if os.environ.get("RLBUF_DEBUG"):
            traceback.print_exc()
        is_worded = isinstance(error, InputError | RunError | EnvError)
        kind = InputError if isinstance(error, InputError) else RunError
        parent.fail(kind(getattr(error, "message", str(error)) if is_worded else describe(error)))
