"""Large blocks of bytes, in memory or mapped onto a scratch file."""

import mmap
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import IO

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import NoRoom
from rlbuf.core.machine import cgroups, numbers_in

CACHE_LINE = 64


def format_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} PB"


def total_memory() -> float:
    """The machine's memory or the container's limit, in bytes; infinite where unknown."""
    limits = [float("inf")]
    for folder in cgroups("memory"):
        limits += numbers_in(folder / "memory.max") + numbers_in(folder / "memory.limit_in_bytes")
        # Version 1 also tells of the parents that a container cannot see.
        limits += numbers_in(folder / "memory.stat", r"^hierarchical_memory_limit (\d+)$")
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits)


def check_room(capacity: int, row_bytes: int, directory: Path | None) -> None:
    """Refuse now what the system would grant lazily and then kill the process for using."""
    room = total_memory() if directory is None else shutil.disk_usage(directory).free
    if capacity * row_bytes <= room:
        return
    needs = f"a buffer of {capacity:,} rows needs {format_bytes(capacity * row_bytes)}"
    cure = f"Lower the capacity (at most {int(room // row_bytes):,} rows fit)"
    if directory is None:
        has = f"{needs}, but this machine has {format_bytes(room)} of memory"
        raise NoRoom(has, cure=f"{cure}, or keep it on disk with storage: memmap.")
    raise NoRoom(f"{needs}, but {directory} has {format_bytes(room)} free", cure=f"{cure}.")


def _mapped(file: IO[bytes], count: int, width: int) -> Array:
    size = max(count * width, 1)
    # Claim the disk now: a write into a hole on a full disk is a bus error, not an exception.
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.truncate(size)
    pages = mmap.mmap(file.fileno(), size)
    if hasattr(mmap, "MADV_RANDOM"):
        pages.madvise(mmap.MADV_RANDOM)
    return np.frombuffer(pages, np.uint8, count * width).reshape(count, width)


class Block:
    """`array` is (count, width) zeroed bytes: in memory, or in a nameless file in `directory`."""

    def __init__(self, count: int, width: int, directory: Path | None, spare: float = 1) -> None:
        self._file = directory and tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        if self._file:
            weakref.finalize(self, self._file.close)
        self._room = self.array = aligned_zeros(0, width)
        self.grow(count, spare)

    def grow(self, count: int, spare: float) -> None:
        """Keeps the contents, but not views of them. In memory, it takes `spare` times the room."""
        if self._file:
            self._room = _mapped(self._file, count, self.array.shape[1])
        elif count > len(self._room):
            self._room = aligned_zeros(int(count * spare), self.array.shape[1])
            self._room[: len(self.array)] = self.array
        self.array = self._room[:count]


def aligned_zeros(count: int, width: int) -> Array:
    raw = np.zeros(count * width + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + count * width].reshape(count, width)
