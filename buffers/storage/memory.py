"""Large blocks of bytes, in memory or mapped onto a scratch file."""

import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import NoRoom
from rlbuf.core.machine import cgroups, numbers_in

CACHE_LINE = 64
SPARE_ROOM = 1.25
"""Pages cost nothing until they are written, so a block grows this far without being copied."""


def format_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} PB"


def _cgroup_limits() -> Iterator[int]:
    for folder in cgroups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            yield from numbers_in(folder / name)
        # Version 1 also tells of the parents that a container cannot see.
        yield from numbers_in(folder / "memory.stat", r"^hierarchical_memory_limit (\d+)$")


def total_memory() -> float:
    """The machine's memory or the container's limit, in bytes; infinite where unknown."""
    limits = [float("inf"), *_cgroup_limits()]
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


class Block:
    """`array` is (count, width) zeroed bytes: in memory, or in a nameless file in `directory`."""

    def __init__(self, count: int, width: int, directory: Path | None, grows: bool = False) -> None:
        self._file = None
        if directory is not None:
            self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self.array = self._map(count, width)
        else:
            self._room = aligned_zeros(int(count * (SPARE_ROOM if grows else 1)), width)
            self.array = self._room[:count]

    def _map(self, count: int, width: int) -> Array:
        assert self._file is not None
        size = max(count * width, 1)
        # Claim the disk now: a write into a hole on a full disk is a bus error, not an exception.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self._file.fileno(), 0, size)
        else:
            self._file.truncate(size)
        pages = mmap.mmap(self._file.fileno(), size)
        if hasattr(mmap, "MADV_RANDOM"):
            pages.madvise(mmap.MADV_RANDOM)
        return np.frombuffer(pages, np.uint8, count * width).reshape(count, width)

    def grow(self, count: int) -> None:
        """Keeps the contents. Views of the old `array` must not be used afterwards."""
        width = self.array.shape[1]
        if self._file is not None:
            self.array = self._map(count, width)
            return
        if count > len(self._room):
            self._room = aligned_zeros(int(count * SPARE_ROOM), width)
            self._room[: len(self.array)] = self.array
        self.array = self._room[:count]


def aligned_zeros(count: int, width: int) -> Array:
    raw = np.zeros(count * width + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + count * width].reshape(count, width)
