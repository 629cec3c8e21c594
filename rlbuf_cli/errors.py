"""The failures that end a command with one message and no traceback."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

_OTHER_NAMES = {"per": "prioritized", "her": "hindsight"}  # whose nearest spellings mislead


class InputError(ValueError):
    """The user gave something that cannot work, and no work was done. Exit status 2."""


class RunError(RuntimeError):
    """A run failed on its way. Exit status 1."""


_from_python = ContextVar("from_python", default=False)


@contextlib.contextmanager
def called_from_python() -> Iterator[None]:
    """Meanwhile, messages name arguments and not flags."""
    token = _from_python.set(True)
    try:
        yield
    finally:
        _from_python.reset(token)


def worded(command_line: str, python: str) -> str:
    """Part of a message, for whoever will read it."""
    return python if _from_python.get() else command_line


def flag(name: str, value: str = "") -> str:
    """`--trust`, or in Python `trust=True`."""
    return worded(f"--{name}", f"{name}={value}" if value else f"`{name}`")


def set_option(assignment: str) -> str:
    return worded(f"--set {assignment}", f"changes=[{assignment!r}]")


def did_you_mean(word: object, options: Iterable[str], what: str = "Choose from") -> str:
    """A sentence with the nearest option, or else with all of them."""
    known = {option.lower(): option for option in options}
    typed = str(word).lower()
    typed = _OTHER_NAMES.get(typed, typed)
    close = difflib.get_close_matches(typed, known, 1)
    close = close or [option for option in known if len(typed) > 2 and typed in option]
    if close:
        return f"Did you mean {known[close[0]]!r}?"
    return f"{what}: {', '.join(known.values())}." if known else "There are none to choose from."
