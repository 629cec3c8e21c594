"""Next-item ranking over the whole catalogue, leaving out what each user has already seen."""

from collections.abc import Callable, Iterator

import numpy as np

from rlbuf.buffers.data import Array, kernel
from rlbuf.buffers.data.progress import Progress

from .histories import Histories, Part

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


def choose_cases(histories: Histories, part: Part, most: int | None) -> Array:
    rows = histories.cases(part)
    most = most or int(MAX_SCORES / len(histories.item_ids))
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


@kernel
def _count_repeats(items: Array, firsts: Array, rows: Array) -> int:
    repeats = 0
    for case in range(len(rows)):
        for at in range(firsts[case], rows[case]):
            if items[at] and items[at] == items[rows[case]]:
                repeats += 1
                break
    return repeats


def count_cases(histories: Histories, rows: Array, part: Part) -> dict[str, int]:
    """What the figures rest on, and the cases that no scorer can hit."""
    return {
        "cases_before_sampling": len(histories.cases(part)),
        "liked_cases": 0 if histories.liked is None else int(histories.liked[rows].sum()),
        "unknown_item_cases": int(np.count_nonzero(histories.item[rows] == 0)),
        "repeat_cases": _count_repeats(histories.item, histories.first_rows(rows), rows),
    }


def baseline_scorers(
    histories: Histories, tick: Callable[[], None] = lambda: None
) -> dict[str, Scorer]:
    """`tick` is called often within a call of a slow scorer."""
    neighbours = histories.neighbours
    counts = neighbours.counts.astype(np.float32)

    def item_knn(rows: Array) -> Array:
        frames = histories.before(rows, histories.frame_size)
        scores = neighbours.scores(histories.item[frames] * histories.positive[frames], tick)
        scores += counts * np.float32(1e-9 / counts.max())  # popularity orders what it cannot
        return scores

    return {"popular": lambda rows: np.tile(counts, (len(rows), 1)), "item_knn": item_knn}


def rank(
    histories: Histories,
    rows: Array,
    scorer: Scorer,
    k: int,
    progress: Progress = lambda share: None,
) -> dict[str, object]:
    firsts, lists = histories.first_rows(rows), []
    for part in in_chunks(len(rows), len(histories.item_ids)):
        progress(part.start / len(rows))
        lists.append(top_unseen(scorer(rows[part]), histories.item, firsts[part], rows[part], k))
    best = np.concatenate(lists)
    found = (best == histories.item[rows, None]) & (best > 0)
    hits, gains = found.any(1), found @ (1 / np.log2(np.arange(best.shape[1]) + 2))
    result: dict[str, object] = {"hit_rate": float(hits.mean()), "ndcg": float(gains.mean())}
    if histories.liked is not None and (liked := histories.liked[rows]).any():
        result["liked"] = {
            "hit_rate": float(hits[liked].mean()),
            "ndcg": float(gains[liked].mean()),
        }
    coverage = np.count_nonzero(np.unique(best)) / (len(histories.item_ids) - 1)
    return result | {"coverage": coverage, "diversity": diversity(best, histories.embeddings)}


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
