"""Mixed top-k sampling: part of each draw comes from the best rows, and the rest from all."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlbuf.core.data import Array, State

from ..parts import setting
from . import heaps
from .base import Sampler, saved_array, saved_order


@dataclass(eq=False)
class TopK(Sampler):
    """The best `fraction` of the rows supply `ratio` of each draw; all rows supply the rest."""

    kind = "top_k"
    uses_errors = False

    fraction: float = setting(0.2, "The share of the rows that form the pool of the best.", high=1)
    ratio: float = setting(0.3, "The share of each draw that comes from the pool.", high=1)
    by: Literal["reward", "advantage"] = setting(
        "reward", "Rank rows by reward, or by absolute advantage."
    )
    correct: bool = setting(
        True, "Weight rows exactly. False is plain mixed top-k, with no weights."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.correct and self.ratio == 1 and self.fraction < 1:
            raise ValueError(
                "correct needs a ratio below 1: no weight makes up for rows never drawn. "
                "To learn from the pool alone, set correct to false"
            )

    def start(self) -> None:
        capacity = self.rows.capacity
        self._heaps = np.zeros((2, capacity), np.int32)
        self._sizes = np.zeros(2, np.int64)
        self._keys = np.zeros(capacity, np.int64)
        self._places = np.full(capacity, heaps.ABSENT, np.int32)

    def _pool_size(self) -> int:
        return max(1, int(self.fraction * len(self.rows) + 0.5))

    def _scores(self, slots: Array) -> Array:
        if self.by == "reward":
            return self.rows.read("reward", slots)
        if not self.rows.has("extras/advantage"):  # it may yet be written, before the first draw
            return np.zeros(len(slots), np.float32)
        advantages = np.abs(self.rows.read("extras/advantage", slots), dtype=np.float32)
        scores: Array = advantages.reshape(len(slots), -1).max(axis=1)
        return scores

    def add(self, slots: Array) -> None:
        heaps.split_insert(
            self._heaps, self._sizes, self._keys, self._places,
            slots, self._scores(slots), self.rng.random(len(slots)), self._pool_size(),
        )  # fmt: skip

    def rescore(self, name: str) -> None:
        if name == f"extras/{self.by}":
            self.add(np.arange(len(self.rows)))

    def _rates(self) -> tuple[float, float]:
        """How often a row outside the pool and one inside are drawn, against uniform."""
        return 1 - self.ratio, 1 - self.ratio + self.ratio * len(self.rows) / self._sizes[0]

    def _in_pool(self, slots: Array) -> Array:
        places = self._places[slots]
        inside: Array = (places < self._sizes[0]) & (self._heaps[0, places] == slots)
        return inside

    def probabilities(self) -> Array:
        outside, inside = self._rates()
        size = len(self.rows)
        return np.where(self._in_pool(np.arange(size)), inside, outside) / size

    def draw(self, count: int, beta: float | None) -> tuple[Array, Array | None]:
        if self.by == "advantage" and not self.rows.has("extras/advantage"):
            raise ValueError(
                "top_k by advantage needs that field: add rows with extras={'advantage': ...}, "
                "or call annotate(advantage=...)"
            )
        points = self.rng.random(count + 1)
        from_pool = min(int(self.ratio * count + points[count]), count)
        points[:from_pool] *= self._sizes[0]
        points[from_pool:] *= len(self.rows)
        slots = points[:count].astype(np.int64)
        slots[:from_pool] = self._heaps[0, slots[:from_pool]]
        if not self.correct:
            return slots, None
        outside, inside = self._rates()
        return slots, 1 / np.where(self._in_pool(slots), inside, outside)

    def state(self) -> State:
        order = np.concatenate([self._heaps[side, : self._sizes[side]] for side in (0, 1)])
        keys = self._keys[: len(self.rows)]
        return {"order": order, "keys": keys, "by": self.by, "pool": self._pool_size()}

    def restore(self, state: State) -> None:
        size = len(self.rows)
        if (state["by"], state["pool"]) != (self.by, self._pool_size()):  # under other settings
            self.add(np.arange(size))
            return
        self._keys[:size] = saved_array(state, "keys", np.int64, size)
        for side, slots in enumerate(np.split(saved_order(state, size), [self._pool_size()])):
            self._sizes[side] = len(slots)
            self._heaps[side, : len(slots)] = slots
            self._places[slots] = np.arange(len(slots))
