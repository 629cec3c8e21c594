"""How far long work has come, where no caller can pass a callback: in an env's constructor, say."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeAlias

Progress: TypeAlias = Callable[[float], None]
"""Is told the share that is done, every second or so at least. It may raise, to stop the work."""

_listener: ContextVar[Callable[[str, float], None] | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def reported_to(listener: Callable[[str, float], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(task: str, share: float) -> None:
    if listener := _listener.get():
        listener(task, share)


def between(start: float, stop: float, progress: Progress) -> Progress:
    """For a part of the work that takes it from one share to another."""
    return lambda share: progress(start + share * (stop - start))
