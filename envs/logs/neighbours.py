"""Which items occur near each other: the item-kNN baseline, and embeddings fitted to it.

Two items co-occur when one is among the `window` before the other in a user's history. The
similarity is that count, both ways, over sqrt(count + 20) of each item. The matrix is never formed,
since a large log's would not fit in memory: both uses walk the histories instead.
"""

import functools
from collections.abc import Callable

import numpy as np

from rlbuf.buffers.data import Array, kernel

SHRINKAGE = 20
_SPARE_COLUMNS = 16
_WORK = 4e9  # rows x columns x passes: a small log gets more passes, and so a closer fit
_FEWEST_PASSES, _MOST_PASSES = 3, 30


@kernel
def _multiply(items: Array, starts: Array, window: int, vectors: Array, out: Array) -> None:
    """Add the co-occurrence matrix times `vectors` to `out`, with a sum that slides along."""
    width = vectors.shape[1]
    near = np.zeros(width, np.float32)
    for user in range(len(starts) - 1):
        first, stop = starts[user], starts[user + 1]
        near[:] = 0
        for at in range(first - window, stop):
            if at + window < stop:
                entering = vectors[items[at + window]]
                for k in range(width):
                    near[k] += entering[k]
            if at - window > first:
                leaving = vectors[items[at - window - 1]]
                for k in range(width):
                    near[k] -= leaving[k]
            if at >= first:
                own, total = vectors[items[at]], out[items[at]]
                for k in range(width):
                    total[k] += near[k] - own[k]


@kernel
def _add_similarities(
    items: Array, owners: Array, places: Array, first_place: Array, weights: Array, window: int,
    frames: Array, out: Array,
) -> None:  # fmt: skip
    for case in range(len(frames)):
        for item in frames[case]:
            for at in places[first_place[item] : first_place[item + 1]]:
                for other in range(max(at - window, 0), min(at + window + 1, len(items))):
                    if other != at and owners[other] == owners[at]:
                        out[case, items[other]] += weights[item] * weights[items[other]]


class Neighbours:
    """`items` are the histories one after another, `owners` whose each is. Item 0 never occurs."""

    def __init__(self, items: Array, owners: Array, catalog_size: int, window: int) -> None:
        self.items, self.owners, self.window = items, owners, window
        self.counts = np.bincount(items, minlength=catalog_size)
        self._weights = ((self.counts + SHRINKAGE) ** -0.5).astype(np.float32)

    @functools.cached_property
    def _places(self) -> tuple[Array, Array]:
        """Where each item occurs, and where its stretch of that list begins."""
        places = np.empty(len(self.items), np.int32)
        first_place = np.concatenate([[0], np.cumsum(self.counts)])
        _sort_places(self.items, first_place.copy(), places)
        return places, first_place

    def scores(self, frames: Array) -> Array:
        """(cases, catalogue): each item's similarity to the frame's items, summed."""
        out = np.zeros((len(frames), len(self.counts)), np.float32)
        places, first_place = self._places
        _add_similarities(
            self.items, self.owners, places, first_place, self._weights, self.window, frames, out
        )
        return out

    def embeddings(self, size: int, progress: Callable[[float], None]) -> Array:
        """Vectors whose dot products approach the similarities, and a last column of popularity.

        They come from the matrix's leading eigenvectors, found by subspace iteration.
        """
        count, rank = len(self.counts), size - 1
        width = min(rank + _SPARE_COLUMNS, count)
        starts = np.flatnonzero(np.diff(self.owners, prepend=-1, append=-1))
        passes = int(np.clip(_WORK / max(len(self.items) * width, 1), _FEWEST_PASSES, _MOST_PASSES))
        weights = self._weights[:, None]
        image = np.random.default_rng(0).standard_normal((count, width), np.float32)
        for done in range(passes):
            basis = _orthonormal(image)
            image = np.zeros_like(basis)
            _multiply(self.items, starts, self.window, basis * weights, image)
            image *= weights
            progress((done + 1) / passes)
        values, rotation = np.linalg.eigh((basis.T @ image).astype(np.float64))
        kept = np.argsort(-values)[:rank]
        kept = kept[values[kept] > 1e-6 * np.abs(values).max(initial=0)]
        table = np.zeros((count, size), np.float32)
        table[:, : len(kept)] = image @ (rotation[:, kept] / np.sqrt(values[kept])).astype(
            np.float32
        )
        table = unit_scale(table, self.counts)
        popularity = np.log1p(self.counts[1:])
        table[1:, -1] = 0.1 * (popularity - popularity.mean())
        return table


@kernel
def _sort_places(items: Array, cursors: Array, places: Array) -> None:
    for at in range(len(items)):
        places[cursors[items[at]]] = at
        cursors[items[at]] += 1


def _orthonormal(vectors: Array) -> Array:
    """A basis of their span, through the small Gram matrix: a tall QR needs far more memory."""
    values, rotation = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    real = values > 1e-6 * values.max(initial=0)
    scales = np.where(real, values, np.inf) ** -0.5
    basis: Array = vectors @ (rotation * scales).astype(np.float32)
    return basis


def unit_scale(table: Array, counts: Array) -> Array:
    """Scaled in place, so that an average interaction's item has length 1."""
    square = np.einsum("ij,ij->i", table, table) @ counts / max(counts.sum(), 1)
    table /= np.sqrt(square) or 1
    return table
