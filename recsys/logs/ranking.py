"""Next-item ranking over the whole catalogue."""

from collections.abc import Callable, Iterator

import numpy as np

from rlbuf.core.data import Array, kernel

Scorer = Callable[[Array], Array]
"""From rows of the histories to (rows, catalogue) float32 scores for what comes at each."""

_SCORES_AT_ONCE, _FEWEST_AT_ONCE = 1 << 20, 16  # few enough to stay in the processor's cache
MOST_CASES, MOST_SCORES = 20_000, 1e9
"""By default, cases are sampled so that an evaluation has no more of either."""


@kernel
def _pick_best(scores: Array, least: float, best: Array) -> None:
    k = best.shape[1]
    values = np.empty(k, np.float32)
    for case in range(len(scores)):
        row, found, edge = scores[case], 0, np.float32(least)
        for item in range(1, len(row)):
            if row[item] > edge:
                place = min(found, k - 1)
                while place and row[item] > values[place - 1]:
                    values[place], best[case, place] = values[place - 1], best[case, place - 1]
                    place -= 1
                values[place], best[case, place] = row[item], item
                found += 1
                edge = values[k - 1] if found >= k else edge


@kernel
def _bar(scores: Array, items: Array, firsts: Array, stops: Array) -> None:
    for case in range(len(scores)):
        for at in range(firsts[case], stops[case]):
            scores[case, items[at]] = -np.inf


def top_of(scores: Array, k: int, least: float = -np.inf) -> Array:
    """(cases, k) items above `least`, best first and 0 where they run out. Ties go by index."""
    best = np.zeros((len(scores), max(1, min(k, scores.shape[1] - 1))), np.int32)
    _pick_best(np.ascontiguousarray(scores, np.float32), least, best)
    return best


def top_unseen(scores: Array, items: Array, firsts: Array, stops: Array, k: int) -> Array:
    """A case has seen items[firsts[case]:stops[case]]. Overwrites their scores."""
    _bar(scores := np.ascontiguousarray(scores, np.float32), items, firsts, stops)
    return top_of(scores, k)


def in_chunks(count: int, catalog_size: int) -> Iterator[slice]:
    step = max(_FEWEST_AT_ONCE, min(1024, _SCORES_AT_ONCE // catalog_size))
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
