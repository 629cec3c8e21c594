"""The failures that end a command with one message and no traceback."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

_OTHER_NAMES = {"per": "prioritized", "her": "hindsight"}  # whose nearest spellings mislead


Key: TypeAlias = tuple[Any, ...]
"""The path to a setting."""


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


class Refusal(Exception):
    """`setting` is the path, from whatever was being made, to the argument at fault.

    A caller whose users cannot apply the `cure` shows `message` with a cure of its own.
    """

    def __init__(self, message: str, setting: Key = (), cure: str = "") -> None:
        super().__init__(f"{message}. {cure}" if cure else message)
        self.message, self.setting = message, setting


class BadValue(Refusal, ValueError):
    pass


class NoRoom(Refusal, MemoryError):
    pass


class InputError(ValueError):
    """The user gave something that cannot work, and no work was done. Exit status 2.

    `key` is the setting at fault. `SpecSource.locating` turns it into a file and a line.
    """

    def __init__(self, message: str, key: Key | None = None) -> None:
        super().__init__(message)
        self.key = key


class RunError(RuntimeError):
    """A run failed on its way. Exit status 1. `advice` is on what is left to go on from."""

    def __init__(self, message: str, advice: Iterable[str] = ()) -> None:
        super().__init__("\n".join([message, *advice]))
        self.message = message


def bad_setting(name: str | Key, problem: str) -> InputError:
    """`problem` follows the setting's name: " is missing." or ": there is no such env."."""
    key = tuple(name.split(".")) if isinstance(name, str) else name
    return InputError(f"{dotted(key)}{problem}", key)


def sentence(text: object) -> str:
    return str(text) + "." * (not str(text).endswith((".", "?")))


@contextlib.contextmanager
def blaming(name: str | Key, *kinds: type[Exception]) -> Iterator[None]:
    """Report these exceptions as bad input in a setting, or in the part of it that they name.

    An empty name blames no setting.
    """
    try:
        yield
    except kinds as error:
        if isinstance(error, InputError):
            raise
        if not name:
            raise InputError(sentence(error)) from error
        key = tuple(name.split(".")) if isinstance(name, str) else name
        raise bad_setting((*key, *getattr(error, "setting", ())), f": {sentence(error)}") from error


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
