"""Which items occur near each other: the item-kNN baseline, and embeddings fitted to it.

Two items co-occur when one is among the `window` before the other in a user's history. The
similarity is that count, both ways, over sqrt(count + 20) of each item. A large log's matrix would
not fit in memory, so both uses walk the histories, and only the commonest items' rows are kept.
"""

import functools
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from rlbuf.core.data import Array, kernel
from rlbuf.core.progress import report

SHRINKAGE = 20
_SPARE_COLUMNS = 16
_WORK = 4e9  # rows x columns x passes: a small log gets more passes, and so a closer fit
_FEWEST_PASSES, _MOST_PASSES = 3, 30
_KEPT_SIMILARITIES = 1 << 26  # 256 MB, which is the whole matrix up to 8,192 items
_STEP_COST = 8  # a step of a walk takes about as long as adding this many kept similarities
_ROWS_AT_ONCE, _CASES_AT_ONCE = 1 << 19, 32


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
    def places(self) -> tuple[Array, Array]:
        """Where each item occurs, and where its stretch of that list begins."""
        count = len(self.items)
        rows = np.ones(count, bool), self.items, np.arange(count + 1, dtype=np.int32)
        by_item = sparse.csr_array(rows, (count, len(self.counts))).tocsc()  # a counting sort
        return by_item.indices, by_item.indptr

    @functools.cached_property
    def _kept(self) -> tuple[Array, Array, Array]:
        """Each item's slot or -1, the slots' rows of the matrix, and which are filled so far.

        A walk for every case would cost cases times rows, and both grow with the log.
        """
        size = len(self.counts)
        worth_keeping = np.count_nonzero(self.counts * 2 * self.window * _STEP_COST > size)
        count = min(int(worth_keeping), _KEPT_SIMILARITIES // size)
        slots = np.full(size, -1)
        slots[np.argsort(-self.counts, kind="stable")[:count]] = np.arange(count)
        return slots, np.zeros((count, size), np.float32), np.zeros(size, bool)

    def scores(self, frames: Array, tick: Callable[[], None]) -> Array:
        """(cases, catalogue): each item's similarity to the frame's items, summed."""
        slots, table, is_filled = self._kept
        is_kept = slots[frames] >= 0
        for item in np.unique(frames[is_kept & ~is_filled[frames]]):
            tick()
            self._walk(np.full((1, 1), item), table[slots[item], None])
            is_filled[item] = True
        wanted, edges = slots[frames[is_kept]], np.append(0, is_kept.sum(1).cumsum())
        picks = np.ones(len(wanted), np.float32), wanted, edges
        out: Array = sparse.csr_array(picks, (len(frames), len(table))) @ table
        others = frames * ~is_kept
        for start in range(0, len(frames), _CASES_AT_ONCE):
            tick()
            self._walk(others[start : start + _CASES_AT_ONCE], out[start : start + _CASES_AT_ONCE])
        return out

    def _walk(self, frames: Array, out: Array) -> None:
        places, window = self.places, self.window
        _add_similarities(self.items, self.owners, *places, self._weights, window, frames, out)

    def embeddings(self, size: int) -> Array:
        """Vectors whose dot products approach the similarities, and a last column of popularity.

        They come from the matrix's leading eigenvectors, found by subspace iteration.
        """
        count, rank = len(self.counts), size - 1
        width = min(rank + _SPARE_COLUMNS, count)
        starts = np.flatnonzero(np.diff(self.owners, prepend=-1, append=-1))
        passes = int(np.clip(_WORK / max(len(self.items) * width, 1), _FEWEST_PASSES, _MOST_PASSES))
        cuts = starts.searchsorted(np.arange(0, len(self.items), _ROWS_AT_ONCE)).tolist()
        weights = self._weights[:, None]
        image = np.random.default_rng(0).standard_normal((count, width), np.float32)
        for done in range(passes):
            basis = _orthonormal(image)
            image = np.zeros_like(basis)
            weighted = basis * weights
            for part, (first, last) in enumerate(pairwise([*cuts, len(starts) - 1]), 1):
                _multiply(self.items, starts[first : last + 1], self.window, weighted, image)
                report("fitting embeddings", (done + part / len(cuts)) / passes)
            del weighted
            image *= weights
        values, rotation = np.linalg.eigh((basis.T @ image).astype(np.float64))
        kept = np.argsort(-values)[:rank]
        kept = kept[values[kept] > 1e-6 * np.abs(values).max(initial=0)]
        table = np.zeros((count, size), np.float32)
        axes = (rotation[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        table[:, : len(kept)] = image @ axes
        table = unit_scale(table, self.counts)
        popularity = np.log1p(self.counts[1:])
        table[1:, -1] = 0.1 * (popularity - popularity.mean())
        return table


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
