"""The process that a run lives in: its signals and its garbage collector. It imports little."""

import atexit
import contextlib
import gc
import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class StopRequest:
    signal: int | None = None


@contextlib.contextmanager
def deferring_signals(request: StopRequest) -> Iterator[None]:
    """Ctrl-C and SIGTERM ask for a stop at the next safe point. A second one stops at once."""

    def handle(number: int, frame: object) -> None:
        if request.signal is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal = request.signal or number

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield


def spare_the_collector() -> None:
    """Importing torch makes a million objects that live to the end. Searching them for cycles,
    again and again and once more on exit, takes a fifth of a short command's time."""
    gc.set_threshold(50_000, 20, 20)
    # Atari's bindings would report what is left uncollected as a leak.
    atexit.register(lambda: None if "ale_py" in sys.modules else gc.freeze())
