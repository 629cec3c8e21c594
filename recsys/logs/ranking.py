"""Next-item ranking over the whole catalogue."""

from collections.abc import Callable, Iterator

import numpy as np

from rlbuf.core.data import Array, kernel

Scorer = Callable[[Array], Array]
"""From rows of the histories to (rows, catalogue) float32 scores for what comes at each."""

_SCORES_AT_ONCE = 1 << 24
MAX_SCORES = 2e9
"""By default, cases are sampled so that an evaluation works out no more scores than this."""


@kernel
def _pick_best(scores: Array, items: Array, firsts: Array, stops: Array, best: Array) -> None:
    k = best.shape[1]
    values = np.empty(k, np.float32)
    for case in range(len(scores)):
        row = scores[case]
        for at in range(firsts[case], stops[case]):
            row[items[at]] = -np.inf
        values[:] = -np.inf
        for item in range(1, len(row)):
            if row[item] > values[k - 1]:
                place = k - 1
                while place and row[item] > values[place - 1]:
                    values[place], best[case, place] = values[place - 1], best[case, place - 1]
                    place -= 1
                values[place], best[case, place] = row[item], item


def top_unseen(scores: Array, items: Array, firsts: Array, stops: Array, k: int) -> Array:
    """(cases, k) items, best first and 0 where they run out. Overwrites the scores.

    A case has seen items[firsts[case]:stops[case]]. Of equal scores, the lower index wins.
    """
    best = np.zeros((len(scores), max(1, min(k, scores.shape[1] - 1))), np.int32)
    _pick_best(np.ascontiguousarray(scores, np.float32), items, firsts, stops, best)
    return best


def in_chunks(count: int, catalog_size: int) -> Iterator[slice]:
    step = max(1, min(1024, _SCORES_AT_ONCE // catalog_size))
    return (slice(start, start + step) for start in range(0, count, step))


def sample(rows: Array, most: int) -> Array:
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def diversity(lists: Array, embeddings: Array) -> float:
    """The mean cosine distance between two items of one list."""
    distances = []
    for part in in_chunks(len(lists), lists.shape[1] * embeddings.shape[1]):
        vectors = embeddings[lists[part]]
        vectors /= np.maximum(np.linalg.norm(vectors, axis=2, keepdims=True), 1e-12)
        sizes = np.count_nonzero(lists[part], axis=1)
        # The squared sum holds every pair's cosine twice, and each vector's own length once.
        alike = np.square(vectors.sum(1)).sum(1) - np.square(vectors).sum((1, 2))
        distances.append(1 - alike[sizes > 1] / (sizes * (sizes - 1))[sizes > 1])
    every = np.concatenate(distances)
    return float(every.mean()) if len(every) else 0.0
