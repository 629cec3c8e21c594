"""Telling the user of something that is no error, from anywhere in rlbuf."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def note(text: str) -> None:
    """A warning, unless someone is listening, as the command line is."""
    if (listener := _listener.get()) is None:
        warnings.warn(text, stacklevel=2)
    else:
        listener(text)


@contextlib.contextmanager
def hearing_notes(listener: Callable[[str], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
