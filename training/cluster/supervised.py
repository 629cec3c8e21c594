"""A subprocess for long work, which both sides can give up at any time.

A thread on each side reads the pipe. When the parent lets go or dies, the child gets a SIGTERM, on
which a run saves a checkpoint.
"""

import contextlib
import os
import pkgutil
import queue
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from rlbuf.core.errors import Error, InputError, RunError, describe
from rlbuf.envs import user_code
from rlbuf.envs.subprocesses import Child, Message, Parent, close_pipe

from ..run.process import spare_the_collector

GRACE_SECONDS = 60.0
"""How long a child that has been let go may take to save."""


class Cancelled(Exception):
    """The work was stopped on request."""


class Died(RunError):
    """The process ended without an answer."""


def _read_ahead(messages: Iterator[Message], cancelled: Callable[[], bool]) -> Iterator[Message]:
    inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def listen() -> None:
        for message in messages:
            inbox.put(message)

    def take() -> Message:
        while not cancelled():
            with contextlib.suppress(queue.Empty):
                return inbox.get(timeout=0.1)
        raise Cancelled

    threading.Thread(target=listen, daemon=True).start()
    return iter(take, None)


class Supervised(Child):
    """Calls `target(parent, *arguments)`. Once `cancelled()`, `receive` raises `Cancelled`."""

    def __init__(
        self,
        target: str,
        *arguments: object,
        cancelled: Callable[[], bool] = lambda: False,
        cwd: Path | None = None,
        log: Path | None = None,
    ) -> None:
        # Runs share the cores, and must not depend on how many the machine has.
        variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        variables.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask's setting, which slows training
        path = [folder for folder in sys.path if folder and folder not in user_code.added_folders]
        super().__init__(
            f"{__name__}:serve", map(os.path.abspath, path),
            lambda how: Died(f"its process ended with {how}."), cwd, log, variables,
        )  # fmt: skip
        self._replies = _read_ahead(self._replies, cancelled)
        weakref.finalize(self, close_pipe, self._input)
        self.send((target, arguments))

    def failure(
        self, hear: Callable[[Message], None], is_urgent: Callable[[], bool] = lambda: False
    ) -> str | None:
        """Minds it to its end, and says what went wrong, if anything."""
        try:
            self.receive(hear)
        except (InputError, RunError) as error:
            return str(error)
        finally:
            self.close(GRACE_SECONDS, is_urgent)
        return None

    def let_go(self) -> None:
        close_pipe(self._input)  # the thread closes the other pipe


def _until_let_go(requests: Iterator[Message]) -> Iterator[Message]:
    yield from requests
    signal.raise_signal(signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def serve(parent: Parent) -> None:
    spare_the_collector()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    parent.requests = _read_ahead(_until_let_go(parent.requests), lambda: False)
    target, arguments = next(parent.requests)
    try:
        try:
            value = pkgutil.resolve_name(target)(parent, *arguments)
        finally:
            signal.signal(signal.SIGTERM, lambda *_: None)
        parent.answer(value)
    except Exception as error:
        if os.environ.get("RLBUF_DEBUG"):
            traceback.print_exc()
        kind = InputError if isinstance(error, InputError) else RunError
        parent.fail(kind(error.message if isinstance(error, Error) else describe(error)))
