"""The failures that end a command with one message and no traceback."""

import contextlib
import difflib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

_OTHER_NAMES = {"per": "prioritized", "her": "hindsight"}  # whose nearest spellings mislead
_NOT_AT_FAULT = {"rlbuf", "rlbuf_cli", *sys.stdlib_module_names}

Key: TypeAlias = tuple[Any, ...]
"""The path to a setting."""


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


class Error(Exception):
    """Worded for the user. `key` is the path to the setting at fault.

    A caller whose users cannot apply the `cure` shows `message` with a cure of its own.
    """

    def __init__(self, message: str, key: Key | None = None, cure: str = "") -> None:
        super().__init__(f"{message}. {cure}" if cure else message)
        self.message, self.key = message, key


class InputError(Error, ValueError):
    """The user gave something that cannot work, and no work was done. Exit status 2.

    `SpecSource.locating` turns its key into a file and a line.
    """


class RunError(Error, RuntimeError):
    """A run failed on its way. Exit status 1. `advice` is on what is left to go on from."""

    def __init__(self, message: str, advice: Iterable[str] = ()) -> None:
        super().__init__("\n".join([message, *advice]))
        self.message = message


# A part knows nothing of specs. So the keys of the errors below start at its own arguments, and
# `blaming` puts the path to the part before them.


class BadValue(InputError):
    """A part cannot take what it was given."""


class FormatError(BadValue):
    """A file is damaged, is not what it should be, or cannot be read without guessing."""


class SpaceError(BadValue):
    """A space does not suit an agent, or a value does not suit its space."""


class EnvError(Error):
    """An env could not be made, raised, or returned something that it should not."""


class NoRoom(Error, MemoryError):
    pass


def describe(error: BaseException) -> str:
    """The exception, and the innermost line behind it: in the user's code, or else a library's."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, EnvError):
        return str(error)
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_AT_FAULT
        and not frame.f_code.co_filename.startswith("<")
    ]
    own = [place for place in places if "site-packages" not in place]
    if isinstance(error, SyntaxError) or not places:
        return text
    return f"{text} (at {(own or places)[-1]})"


def bad_setting(name: str | Key, problem: str) -> InputError:
    """`problem` follows the setting's name: " is missing." or ": there is no such env."."""
    key = tuple(name.split(".")) if isinstance(name, str) else name
    return InputError(f"{dotted(key)}{problem}", key)


def key_of(error: Exception) -> Key:
    return (error.key or ()) if isinstance(error, Error) else ()


def sentence(text: object) -> str:
    return str(text) + "." * (not str(text).endswith((".", "?")))


@contextlib.contextmanager
def blaming(name: str | Key, *kinds: type[Exception]) -> Iterator[None]:
    """Report these exceptions as bad input in a setting, or in the part of it that they name."""
    try:
        yield
    except kinds as error:
        if type(error) is InputError:
            raise
        if not name:
            raise InputError(sentence(error)) from error
        key = tuple(name.split(".")) if isinstance(name, str) else name
        if key_of(error) and key[-1] == "path":  # it names a setting for reading that file
            key = key[:-1]
        raise bad_setting((*key, *key_of(error)), f": {sentence(error)}") from error


@contextlib.contextmanager
def naming(file: object) -> Iterator[None]:
    """A FormatError gains the name of the file that it is about."""
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{file}: {error}", error.key) from None


@contextlib.contextmanager
def reading(file: object) -> Iterator[None]:
    """A file that the system cannot read is bad input."""
    try:
        yield
    except BrokenPipeError:  # of our own output
        raise
    except OSError as error:
        cause = error.strerror or error
        raise FormatError(f"cannot read {error.filename or file}: {cause}.") from None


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


def nearest(word: object, options: Iterable[str]) -> str:
    """A space and a sentence with the option that may be meant, if there is one."""
    known = {option.lower(): option for option in options}
    typed = str(word).lower()
    typed = _OTHER_NAMES.get(typed, typed)
    close = difflib.get_close_matches(typed, known, 1)
    close = close or [option for option in known if len(typed) > 2 and typed in option]
    return f" Did you mean {known[close[0]]!r}?" if close else ""


def did_you_mean(word: object, options: Iterable[str], what: str = "Choose from") -> str:
    """A sentence with the nearest option, or else with all of them."""
    known = list(dict.fromkeys(options))
    every = f"{what}: {', '.join(known)}." if known else "There are none to choose from."
    return nearest(word, known).lstrip() or every
