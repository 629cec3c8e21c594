"""Getting recommendations from a checkpoint."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import InputError
from rlbuf.core.notes import note

from . import prepared_log
from .items import Items
from .logs import ranking
from .logs.preparing import feedback, in_order
from .reading import Log
from .settings import LogTaskSettings

Ranked = tuple[Array, Array]
"""Lists of items' numbers, best first and 0 where they run out; and their scores."""


@dataclass
class Pasts:
    """Each history is a stretch of these items. Item 0 is unknown to the policy."""

    items: Array
    ratings: Array
    firsts: Array
    stops: Array


@dataclass
class Recommender:
    data: LogTaskSettings
    items: Items
    rating_scale: list[float] | None
    scores_for: Callable[[Array, Array, Array], Array]
    length: int

    def __post_init__(self) -> None:
        self.ids = self.items.ids
        self.index = {name: row for row, name in enumerate(self.ids.tolist()) if row}

    def scaled(self, rating: float | None) -> float:
        """An item with no rating counts as an average one; in a log of clicks, as clicked."""
        mean, deviation, least, most = self.rating_scale or (0, 1, 0, 1)
        if rating is None:
            return float(self.rating_scale is None)
        if not least <= np.float32(rating) <= most:
            raise InputError(
                f"the rating {rating:g} is outside the log's {least:g} to {most:g}. "
                "An entry is ID or ID:RATING."
            )
        return (rating - mean) / deviation

    def pasts_in(self, log: Log, user: int | None = None) -> Pasts:
        """Of every user in the log, or of one. The log may be newer than the policy."""
        order = in_order(log)
        order = order if user is None else order[log.user[order] == user]
        index = self.items.rows_of(log.item_ids)
        if not index.any():
            raise InputError(
                "the log has none of the policy's items: its ids look like "
                f"{str(log.item_ids[0])!r}, and the policy's like {str(self.items.ids[1])!r}."
            )
        if (log.ratings is not None) != (self.rating_scale is not None):
            raise InputError("of this log and the one that was trained on, only one has ratings.")
        ratings, scale = log.ratings, self.rating_scale
        if scale and ratings is not None and (ratings.min() < scale[2] or ratings.max() > scale[3]):
            note("The log has ratings beyond those that the policy was trained on.")
        items = index[log.item[order]]
        starts = np.flatnonzero(np.diff(log.user[order], prepend=-1, append=-1))
        prepared_log.tell(log.findings)
        if unknown := np.count_nonzero(items == 0):
            note(
                f"{unknown:,} of {len(items):,} rows have an item that training never saw. A user "
                "whose latest items are all such gets the most popular ones."
            )
        return Pasts(items, feedback(log, self.rating_scale)[order], starts[:-1], starts[1:])

    def recommend(self, pasts: Pasts, k: int, allowed: Array | None = None) -> Iterator[Ranked]:
        """A few histories at a time. With no known item to go by, the popular ones."""
        items, ratings = (np.pad(column, (0, 1)) for column in (pasts.items, pasts.ratings))
        firsts, stops = pasts.firsts, pasts.stops
        for part in ranking.in_chunks(len(firsts), len(self.ids)):
            rows = stops[part, None] + np.arange(-self.length, 0)
            rows[rows < firsts[part, None]] = -1
            scores = self.scores_for(items[rows], ratings[rows], rows >= 0)
            scores[~items[rows].any(1)] = self.items.popularity
            if allowed is not None:
                scores[:, ~allowed] = -np.inf
            seen_from = stops if self.data.repeats else firsts
            best = ranking.top_unseen(scores, items, seen_from[part], stops[part], k)
            yield best, np.take_along_axis(scores, best, 1)
