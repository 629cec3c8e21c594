"""The scorers that a recommender has to beat. The last two are tuned on validation cases."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from rlbuf.core.data import Array, kernel

from .histories import Histories
from .ranking import Scorer

EASE_SIZE = 3000
"""EASE takes a log with at most this many users or items. Of others, the commonest items."""
_EASE_VALUES = 1e8
_LONGEST_PAST, _WIDEST_GAP, _MOST_PLACES = 200, 20, 500
_SLIGHT = 0.01

Grid = Mapping[str, Sequence[float]]
"""The values to try for each setting, with the likeliest first."""


@kernel
def _add_followers(
    items: Array, owners: Array, places: Array, first_place: Array, by_gap: Array,
    pasts: Array, weights: Array, out: Array,
) -> None:  # fmt: skip
    """`by_gap` weighs the items around each place. A common item's places are thinned."""
    reach = len(by_gap) // 2
    for case in range(len(pasts)):
        for step in range(pasts.shape[1]):
            first, stop = first_place[pasts[case, step]], first_place[pasts[case, step] + 1]
            stride = (stop - first) // _MOST_PLACES + 1
            weight = weights[case, step] * stride
            for place in range(first, stop if weight > 0 else first, stride):
                at = places[place]
                for other in range(max(at - reach, 0), min(at + reach + 1, len(items))):
                    if owners[other] == owners[at]:
                        out[case, items[other]] += weight * by_gap[other - at + reach]


class Baselines:
    """Each goes from rows of the histories, and its settings, to scores."""

    def __init__(self, histories: Histories, repeats: bool, tick: Callable[[], None]) -> None:
        self._histories, self._neighbours, self._tick = histories, histories.neighbours, tick
        self.counts = self._neighbours.counts.astype(np.float32)
        self.private = (
            np.zeros(len(self.counts), bool) if histories.private is None else histories.private
        )
        self._diagonals: dict[float, Array] = {}
        again: dict[str, Sequence[float]] = {"again": (1, 0, 0.3, 3)} if repeats else {}
        again |= {} if histories.positive.all() else {"passed": (0, 1)}
        self.grids: dict[str, Grid] = {
            "popular": {},
            "item_knn": {},
            "recency_knn": {
                "recency": (0.85, 0.3, 0.5, 0.7, 0.95), "distance": (0.85, 0.3, 0.5, 0.7, 0.95),
                "backward": (0.5, 0, 1), "damping": (0.25, 0, 0.5), "evenness": (0.5, 1), **again,
            },
            "ease": {"recency": (0.85, 0.5, 0.7, 0.95, 1), "l2": (100, 3, 20, 500, 2000), **again},
        }  # fmt: skip

    def tuned(self, name: str, merit: Callable[[Scorer], float]) -> tuple[Scorer, dict[str, float]]:
        """One setting at a time, twice over."""
        grid = self.grids[name]

        def scorer(values: tuple[float, ...]) -> Scorer:
            how: Any = functools.partial(self.by_votes, name) if grid else getattr(self, name)
            return functools.partial(how, **dict(zip(grid, values, strict=True)))

        tried = functools.cache(lambda values: merit(scorer(values)))
        best = tuple(own[0] for own in grid.values())
        for place, values in 2 * list(enumerate(grid.values())):
            best = max(((*best[:place], value, *best[place + 1 :]) for value in values), key=tried)
        return scorer(best), dict(zip(grid, best, strict=True))

    def _pasts(self, rows: Array, recency: float, passed: float) -> tuple[Array, Array]:
        """The positive items before each row, or with `passed` all; and their weights."""
        histories = self._histories
        before = histories.before(rows, _LONGEST_PAST)
        counts = (histories.positive[before] | bool(passed)) & (before >= 0)
        weights = counts * np.float32(recency) ** (counts[:, ::-1].cumsum(1)[:, ::-1] - counts)
        return histories.item[before] * counts, (weights * (weights > _SLIGHT)).astype(np.float32)

    def _finished(self, scores: Array, pasts: Array, weights: Array, again: float) -> Array:
        if again:
            boosts = again * weights * scores.max(1, keepdims=True).clip(1e-6)
            np.add.at(scores, (np.arange(len(pasts))[:, None], pasts), boosts)
        scores += self.counts * np.float32(1e-9 / self.counts.max())  # orders what it cannot
        return scores

    def popular(self, rows: Array) -> Array:
        return np.tile(self.counts, (len(rows), 1))

    def item_knn(self, rows: Array) -> Array:
        histories = self._histories
        frames = histories.before(rows, histories.frame_size)
        pasts = histories.item[frames] * (histories.positive[frames] & (frames >= 0))
        return self._finished(self._neighbours.scores(pasts, self._tick), pasts, pasts, 0)

    def by_votes(
        self, name: str, rows: Array, recency: float, again: float = 0, passed: float = 0,
        **settings: float,
    ) -> Array:  # fmt: skip
        """`recency_knn` or `ease`. With a `recency` of 1, each of the latest items counts alike."""
        pasts, weights = self._pasts(rows, recency, passed)
        return self._finished(self.voting(name, settings)(pasts, weights), pasts, weights, again)

    def voting(self, name: str, settings: Mapping[str, float]) -> Callable[[Array, Array], Array]:
        """From histories' items and their weights to scores."""
        how: Callable[..., Array] = self._ease if name == "ease" else self._nearby
        return functools.partial(how, **settings)

    def _nearby(
        self, pasts: Array, weights: Array, distance: float, backward: float, damping: float,
        evenness: float,
    ) -> Array:  # fmt: skip
        near, ahead = self._neighbours, distance ** np.arange(_WIDEST_GAP)
        ahead = ahead[ahead > _SLIGHT]
        by_gap = np.concatenate([backward * ahead[::-1], [0], ahead], dtype=np.float32)
        scores = np.zeros((len(pasts), len(self.counts)), np.float32)
        own = weights / (self.counts[pasts] + 1) ** np.float32(evenness)
        for part in (slice(start, start + 128) for start in range(0, len(pasts), 128)):
            self._tick()
            _add_followers(
                near.items, near.owners, *near.places, by_gap, pasts[part], own[part], scores[part]
            )
        scores *= (self.counts + 1) ** np.float32(-damping)
        return scores

    @functools.cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """EASE's items, and their Gram matrix's eigenvalues and vectors, which serve every l2."""
        near, items = self._neighbours, np.flatnonzero(self.counts)
        users = np.cumsum(np.diff(near.owners, prepend=near.owners[0]) != 0)
        if users[-1] >= min(EASE_SIZE, _EASE_VALUES / len(items)):
            items = np.sort(items[np.argsort(-self.counts[items], kind="stable")[:EASE_SIZE]])
        shape = users[-1] + 1, len(self.counts)
        seen = sparse.csr_array((np.ones(len(users), np.float32), (users, near.items)), shape)
        seen = seen[:, items].sign()
        tall = seen.T.tocsr() if (by_users := shape[0] < len(items)) else seen
        gram = np.zeros((tall.shape[1],) * 2, np.float32)
        for start in range(0, tall.shape[0], 4096):
            self._tick()
            gram += (tall[start : start + 4096].T @ tall[start : start + 4096]).toarray()
        values, vectors = linalg.eigh(gram, driver="evd", overwrite_a=True)
        values, vectors = values[is_real := values > 1e-6 * values[-1]], vectors[:, is_real]
        vectors = tall @ (vectors / np.sqrt(values)) if by_users else vectors
        return items, values, np.ascontiguousarray(vectors)

    def _ease(self, pasts: Array, weights: Array, l2: float) -> Array:
        """Steck (2019)."""
        items, values, vectors = self._spectrum
        shape, cases = (len(pasts), len(self.counts)), np.nonzero(weights)
        given = sparse.csr_array((weights[cases], (cases[0], pasts[cases])), shape)[:, items]
        kept = values / (values + np.float32(l2))
        if l2 not in self._diagonals:
            self._diagonals[l2] = np.einsum("ij,ij,j->i", vectors, vectors, kept)
        fitted, own = ((given @ vectors) * kept) @ vectors.T, self._diagonals[l2]
        had = given.tocoo()
        fitted[had.row, had.col] -= had.data * own[had.col]
        fitted /= (1 - own).clip(1e-6)
        scores = np.zeros(shape, np.float32)
        scores[:, items] = fitted
        return scores
