"""Large observations, each stored once and kept for as long as a row refers to it."""

from pathlib import Path

import numpy as np

from rlbuf.core.data import Array

from .memory import Block


class Pool:
    """`holders` counts the references to each entry; `free[:free_count]` have none.

    The pool needs one entry a row and one more for each episode's last observation. It starts with
    the first and grows to the second, and reuses freed entries before it touches new memory.
    """

    def __init__(self, entries: int, entry_bytes: int, directory: Path | None) -> None:
        self.block = Block(entries, entry_bytes, directory, grows=True)
        self.holders = np.zeros(entries, np.int32)
        self.free = np.arange(entries - 1, -1, -1, dtype=np.int32)
        self.free_count = entries

    @property
    def used(self) -> int:
        return len(self.holders) - self.free_count

    def reserve(self, count: int) -> None:
        if self.free_count >= count:
            return
        old = len(self.holders)
        more = max(count, old // 64)
        self.block.grow(old + more)
        self.holders = np.concatenate([self.holders, np.zeros(more, np.int32)])
        fresh = np.arange(old + more - 1, old - 1, -1, dtype=np.int32)
        self.free = np.concatenate([fresh, self.free])
        self.free_count += more

    def take(self, count: int) -> Array:
        """Unused entries, which the caller must then `hold`."""
        self.reserve(count)
        self.free_count -= count
        return self.free[self.free_count : self.free_count + count].copy()

    def hold(self, entries: Array) -> None:
        np.add.at(self.holders, entries, 1)

    def release(self, entries: Array) -> None:
        np.subtract.at(self.holders, entries, 1)
        freed = np.unique(entries[self.holders[entries] == 0])[::-1]
        self.free[self.free_count : self.free_count + len(freed)] = freed
        self.free_count += len(freed)
