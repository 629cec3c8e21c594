"""Large observations, each stored once and kept for as long as a row refers to it."""

from pathlib import Path

import numpy as np

from rlbuf.core.data import Array

from .kernels import Pooled
from .memory import Block

SPARE_ROOM = 1.25
"""Pages cost nothing until they are written, so the pool grows this far without being copied."""


class Pool:
    """`holders` counts the references to each entry; `free[: free_count[0]]` have none.

    The pool needs one entry a row and one more for each episode's last observation. It starts with
    the first and grows to the second, and reuses freed entries before it touches new memory.
    """

    def __init__(self, entries: int, entry_bytes: int, frames: int, directory: Path | None) -> None:
        self.block, self._frames = Block(entries, entry_bytes, directory, SPARE_ROOM), frames
        self.clear()

    def clear(self) -> None:
        entries = len(self.block.array)
        self.holders = np.zeros(entries, np.int32)
        self.free = np.arange(entries - 1, -1, -1, dtype=np.int32)
        self.free_count = np.array([entries], np.int64)

    @property
    def used(self) -> int:
        return len(self.holders) - int(self.free_count[0])

    def reserve(self, count: int) -> Pooled:
        """Its parts, for a kernel that may take so many entries."""
        if self.free_count[0] < count:
            old = len(self.holders)
            more = max(count, old // 64)
            self.block.grow(old + more, SPARE_ROOM)
            self.holders = np.concatenate([self.holders, np.zeros(more, np.int32)])
            fresh = np.arange(old + more - 1, old - 1, -1, dtype=np.int32)
            self.free = np.concatenate([fresh, self.free])
            self.free_count += more
        return self.block.array, self.holders, self.free, self.free_count, self._frames

    def take(self, count: int) -> Array:
        """Unused entries, whose `holders` the caller must then count."""
        self.reserve(count)
        self.free_count -= count
        return self.free[self.free_count[0] :][:count].copy()
