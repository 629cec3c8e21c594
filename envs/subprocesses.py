"""A function run in a fresh subprocess, and pickles passed to it and back over its pipes.

It is a plain child and not `multiprocessing`'s, so it never imports the user's main script, and a
daemon can start it. Its requests end when its parent lets go of it, or dies.
"""

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

from rlbuf.core.notes import hearing_notes, note

Message: TypeAlias = Any
"""Whatever the two sides have agreed on."""
Reply: TypeAlias = tuple[Literal["answer", "error", "news", "note"], Message]

_START = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as child; child.serve()"


def _read(pipe: IO[bytes]) -> Iterator[Message]:
    with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _write(pipe: IO[bytes], message: object) -> None:
    with contextlib.suppress(OSError):  # reading finds out that the other side has gone
        pickle.dump(message, pipe)
        pipe.flush()


def close_pipe(pipe: IO[bytes]) -> None:
    with contextlib.suppress(OSError):
        pipe.close()


class Child:
    """Calls `target(parent)`, where `target` is a `module:function` on the import path `path`.

    `died` makes the error for a child that ends unasked, from words such as "signal 9". What the
    child prints goes to `log`, or else to our stderr.
    """

    def __init__(
        self,
        target: str,
        path: Iterable[str],
        died: Callable[[str], Exception],
        cwd: Path | None = None,
        log: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        with open(log, "ab") if log else contextlib.nullcontext() as output:
            self._process = process = subprocess.Popen(
                [sys.executable, "-c", _START, target, *path],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output, cwd=cwd,
                env=variables, start_new_session=True,  # so that Ctrl-C reaches only the parent
            )  # fmt: skip
        assert process.stdin is not None and process.stdout is not None
        self._input, self._output = process.stdin, process.stdout

        def replies(pipe: IO[bytes]) -> Iterator[Reply]:
            yield from _read(pipe)
            code = process.wait()
            yield "error", died(f"signal {-code}" if code < 0 else f"exit code {code}")

        self._replies = replies(self._output)

    def send(self, request: object) -> None:
        _write(self._input, request)

    def receive(self, hear: Callable[[Message], None] = lambda news: None) -> Message:
        """The next answer. The child's errors are raised here, and its notes are passed on."""
        for kind, value in self._replies:
            if kind == "error":
                raise value
            if kind == "answer":
                return value
            (note if kind == "note" else hear)(value)
        raise EOFError("the subprocess has ended")

    def kill(self) -> None:
        self._process.kill()

    def let_go(self) -> None:
        close_pipe(self._input)
        close_pipe(self._output)

    def close(self, grace_seconds: float, is_urgent: Callable[[], bool] = lambda: False) -> None:
        self.let_go()
        deadline = time.monotonic() + grace_seconds
        while self._process.poll() is None:
            if is_urgent() or time.monotonic() > deadline:
                self._process.kill()
            time.sleep(0.01)


class Parent:
    """The child's side of the pipes."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self.requests, self._replies = _read(requests), replies

    def tell(self, news: object) -> None:
        _write(self._replies, ("news", news))

    def answer(self, value: object) -> None:
        _write(self._replies, ("answer", value))

    def fail(self, error: Exception) -> None:
        _write(self._replies, ("error", error))


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever users' code prints must stay out of the replies
    with hearing_notes(lambda text: _write(replies, ("note", text))):
        pkgutil.resolve_name(sys.argv[1])(Parent(requests, replies))
    close_pipe(replies)
