"""Rank-based priorities."""

from dataclasses import dataclass

import numpy as np

from rlbuf.core.data import Array, State

from ..checks import whole_number
from ..parts import setting
from . import heaps
from .base import saved_array, saved_order
from .prioritized import ALPHA, Weighted

ALWAYS_SORTED_ROWS = 1000

# Keys are the bits of non-negative floats, which order as the floats do.
_UNSEEN = np.array(np.inf).view(np.int64)


@dataclass(eq=False)
class Rank(Weighted):
    """Draws in proportion to (1 / rank)^alpha, by |error|. New rows rank first.

    Between sorts, a row's place in a max-heap stands in for its rank, as in Schaul et al. (2016).
    """

    kind = "rank"

    alpha: float = setting(0.7, ALPHA)
    refresh: float = setting(
        0.5, "Sort again once this share of the rows has changed. 0 keeps the ranks exact."
    )

    def start(self) -> None:
        capacity = self.rows.capacity
        self._cumulative = np.cumsum(np.arange(1.0, capacity + 1) ** -self.alpha)
        self._heap = np.zeros(capacity, np.int32)
        self._keys = np.zeros(capacity, np.int64)
        self._places = np.full(capacity, heaps.ABSENT, np.int32)
        self._size = self._changes = 0

    def _set(self, slots: Array, keys: Array) -> None:
        size = heaps.set_keys(self._heap, self._size, self._keys, self._places, slots, keys)
        self._size = size
        self._changes += len(slots)
        if size <= ALWAYS_SORTED_ROWS or self._changes >= self.refresh * size:
            heap = self._heap[:size]
            self._arrange(heap[np.argsort(-self._keys[heap], kind="stable")])
            self._changes = 0

    def _arrange(self, order: Array) -> None:
        self._heap[: len(order)] = order
        self._places[order] = np.arange(len(order))

    def add(self, slots: Array) -> None:
        self._set(slots, np.full(len(slots), _UNSEEN))

    def update(self, slots: Array, errors: Array) -> None:
        self._set(slots, errors.view(np.int64))

    def _chances(self, places: Array) -> Array:
        shares: Array = (places + 1.0) ** -self.alpha / self._cumulative[self._size - 1]
        return (1 - self._even) * shares + self._even / self._size

    def probabilities(self) -> Array:
        return self._chances(self._places[: self._size])

    def draw(self, count: int, beta: float | None) -> tuple[Array, Array | None]:
        size, edge = self._size, count * (1 - self._even)
        cumulative, points = self._cumulative[:size], np.arange(count) + self.rng.random(count)
        places = cumulative[:-1].searchsorted(points * (cumulative[-1] / edge), side="right")
        beta = self.beta_at(0) if beta is None else beta
        if self._even:
            first = points.searchsorted(edge)
            places[first:] = np.minimum((points[first:] - edge) * (size / (count - edge)), size - 1)
            weights = (size * self._chances(places)) ** -beta
        else:
            weights = ((places + 1.0) / (places[-1] + 1.0)) ** (self.alpha * beta)
        return self._heap[places].astype(np.int64), weights

    def state(self) -> State:
        size = self._size
        return {"order": self._heap[:size], "keys": self._keys[:size], "changes": self._changes}

    def restore(self, state: State) -> None:
        self._size = size = len(self.rows)
        self._arrange(saved_order(state, size))
        self._keys[:size] = saved_array(state, "keys", np.int64, size)
        self._changes = whole_number("the count of changes", state["changes"], 0)
