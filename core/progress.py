"""Telling whoever listens how far long work has come, from anywhere in rlbuf."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeAlias

Listener: TypeAlias = Callable[[str, float], None]
"""Is told the share that is done, every second or so at least. It may raise, to stop the work."""

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextlib.contextmanager
def reported_to(listener: Listener) -> Iterator[None]:
    """Those that were listening already go on hearing too."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def report(task: str, share: float) -> None:
    for listener in _listeners.get():
        listener(task, share)
