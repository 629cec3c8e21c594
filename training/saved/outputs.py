"""The one rule for what a command may replace: only what rlbuf itself wrote, as that same output.

Each kind of output has a function that recognises it by its contents. Commands call `claim` before
they do any work.
"""

import os
import re
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from rlbuf.buffers.files.archive import replacing
from rlbuf.core.errors import InputError, flag

MARK = "Written by rlbuf"
"""In the metadata of pictures and videos."""
_END_BYTES = 1 << 16
_LITTER = (".DS_Store", "Thumbs.db")

Recogniser = Callable[[Path], bool]


def claim(path: Path, what: str, is_ours: Recogniser, option: str | None = "out") -> None:
    """Refuse, unless `path` is free, empty, or an earlier output of this kind that may change."""
    if not os.path.exists(path):
        return
    try:
        is_empty = not any(path.iterdir()) if path.is_dir() else not path.stat().st_size
        cause = "" if is_empty or is_ours(path) else f"is not {what}"
    except OSError as error:
        cause = f"cannot be read ({error.strerror})"
    if not cause and not (os.access(path, os.W_OK) and path.stat().st_mode & stat.S_IWUSR):
        cause = "is read-only"
    if cause:
        raise InputError(
            f"{path} already exists and {cause}, so it is left as it is. "
            "Move it away" + (f", or choose another {flag(option)}." if option else ".")
        )


def write(path: Path, content: str | bytes) -> None:
    """Wholly, or not at all."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def _ends(path: Path) -> tuple[bytes, bytes]:
    if not path.is_file():
        return b"", b""
    with open(path, "rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        return start, file.read()


def starting(pattern: bytes) -> Recogniser:
    return lambda path: re.match(pattern, _ends(path)[0], re.DOTALL) is not None


def table(header: Sequence[str]) -> Recogniser:
    """A CSV whose header starts so."""
    return starting(re.escape(",".join(header).encode()) + rb"[,\r\n]")


def folder_of(names: str) -> Recogniser:
    """A folder that holds only files whose names match this pattern."""
    return lambda path: (
        path.is_dir()
        and all(
            part.is_file() and (re.fullmatch(names, part.name) or part.name in _LITTER)
            for part in path.iterdir()
        )
    )


def is_marked(path: Path) -> bool:
    return any(MARK.encode() in end for end in _ends(path))


is_spec = starting(rb"name: .*\nseed: \d+\r?\n.*\nagent:.*\neval:.*\nlog:\r?\n  every: ")
