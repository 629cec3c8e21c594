"""What a command writes is no more readable than what it read.

Readers call `inherit`, which narrows the process's umask until the command ends. So it holds for
every writer: ours, a library's and a subprocess's.
"""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_GROUP, _OTHERS = 0o070, 0o007
_PACKAGE = Path(__file__).resolve().parents[1]


@dataclass
class _Guard:
    """One for the process, as the umask is."""

    places: list[Path]
    withheld: int = 0
    umask: int | None = None
    lock = threading.RLock()


_guard = _Guard([])


@contextlib.contextmanager
def guarding(out: str | os.PathLike[str] | None = None) -> Iterator[None]:
    """Around a command that writes at `out`, or else under the working directory."""
    place = Path(os.path.realpath(out or "."))
    with _guard.lock:
        _guard.places.append(place)
    try:
        yield
    finally:
        with _guard.lock:
            _guard.places.remove(place)
            if not _guard.places and _guard.umask is not None:
                os.umask(_guard.umask)
                _guard.withheld, _guard.umask = 0, None


def _group_at(place: Path) -> int:
    """That of the files that are made there."""
    folder = next(filter(os.path.isdir, (place, *place.parents))).stat()
    return folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()


def _shut_out(path: Path) -> int:
    """The classes of user that cannot read a file or enter a folder, as permission bits."""
    found = path.stat()
    needed = 0o1 if stat.S_ISDIR(found.st_mode) else 0o4
    if found.st_mode & needed:
        return 0 if found.st_mode & needed << 3 else _GROUP
    is_same_group = all(_group_at(place) == found.st_gid for place in _guard.places)
    return _OTHERS if found.st_mode & needed << 3 and is_same_group else _OTHERS | _GROUP


def inherit(path: str | os.PathLike[str]) -> None:
    """This file is being read. A closed folder above it counts, unless the output is in it too."""
    if not _guard.places or not os.path.isfile(path) or os.name == "nt":
        return
    file, bits = Path(os.path.realpath(path)), 0
    if file.parent == _PACKAGE:  # our examples
        return
    with _guard.lock, contextlib.suppress(OSError):
        for part in (file, *file.parents):
            if part == file or not all(place.is_relative_to(part) for place in _guard.places):
                bits |= _shut_out(part)
        withhold(bits)


def withhold(bits: int) -> None:
    """Until the command ends, what it writes lacks these permission bits."""
    with _guard.lock:
        if _guard.places and bits & ~_guard.withheld:
            if _guard.umask is None:
                _guard.umask = os.umask(0o077)
            _guard.withheld |= bits
            os.umask(_guard.umask | _guard.withheld)


def restrict(path: Path) -> None:
    """For a file or folder of ours that was made before its source was read."""
    for part in (path, *path.rglob("*")) if _guard.withheld else ():
        with contextlib.suppress(OSError):  # it is gone, or another user's
            if not part.is_symlink():
                part.chmod(stat.S_IMODE(part.stat().st_mode) & ~_guard.withheld)
