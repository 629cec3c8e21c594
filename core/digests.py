"""Recognising a file or arrays again."""

import functools
import hashlib
import os
from typing import Any, NamedTuple

from numpy.typing import NDArray


def digest_of(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_arrays(*arrays: NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.ravel().data)
    return digest.hexdigest()


class Version(NamedTuple):
    """Differs once a file has been written to."""

    size: int
    modified: int
    changed: int


def version_of(path: str | os.PathLike[str]) -> Version:
    found = os.stat(path)
    return Version(found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def present_digest(path: str | os.PathLike[str]) -> str | None:
    """None if the file cannot be read. Each version of it is read once."""
    try:
        return _digest_once(os.path.abspath(path), version_of(path))
    except OSError:
        return None


@functools.cache
def _digest_once(path: str, version: Version) -> str:
    return digest_of(path)
