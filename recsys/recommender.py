"""Getting recommendations from a checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlbuf.buffers.data import Array
from rlbuf.buffers.data.notes import note
from rlbuf.training.errors import InputError
from rlbuf.training.run.reopening import Trained

from . import loading
from .items import Items, score_items
from .logs import ranking
from .logs.preparing import feedback, in_order
from .reading import Log
from .task import LogTask


@dataclass
class Pasts:
    """Several people's histories, one after another. Item 0 is unknown to the policy."""

    items: Array
    ratings: Array
    starts: Array


class Recommender:
    def __init__(self, trained: Trained) -> None:
        if not isinstance(task := trained.task, LogTask):
            raise InputError(
                f"{trained.checkpoint.folder} was not trained on a log, so it has no items."
            )
        self.task, self.agent, self.policy = task, trained.team.members[0], trained.team.policy
        self.items = Items.from_tables(trained.problem.tables)
        self.rating_scale: list[float] | None = trained.problem.facts["data"]["rating_scale"]
        self.view = task.view(self.items)
        self.index = {name: row for row, name in enumerate(self.items.ids.tolist()) if row}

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

    def pasts_in(self, log: Log, user: int | None) -> Pasts:
        """Of every user in the log, or of one. The log may be newer than the policy."""
        order = in_order(log)
        order = order if user is None else order[log.user[order] == user]
        index = np.array([self.index.get(name, 0) for name in log.item_ids.tolist()], np.int32)
        if not index.any():
            raise InputError(
                "the log has none of the policy's items: its ids look like "
                f"{str(log.item_ids[0])!r}, and the policy's like {str(self.items.ids[1])!r}."
            )
        if ("rating" in log.values) != (self.rating_scale is not None):
            raise InputError("of this log and the one that was trained on, only one has ratings.")
        ratings, scale = log.values.get("rating"), self.rating_scale
        if scale and ratings is not None and (ratings.min() < scale[2] or ratings.max() > scale[3]):
            note("The log has ratings beyond those that the policy was trained on.")
        items = index[log.item[order]]
        starts = np.flatnonzero(np.diff(log.user[order], prepend=-1, append=-1))
        loading.tell(log.findings)
        if unknown := np.count_nonzero(items == 0):
            note(
                f"{unknown:,} of {len(items):,} rows have an item that training never saw. A user "
                "whose latest items are all such gets the most popular ones."
            )
        return Pasts(items, feedback(log, self.rating_scale)[order], starts)

    def recommend(self, pasts: Pasts, k: int) -> Iterator[list[str]]:
        """Each person's items, best first. With no known item to go by, the popular ones."""
        firsts, stops = pasts.starts[:-1], pasts.starts[1:]
        items, ratings = (np.pad(column, (0, 1)) for column in (pasts.items, pasts.ratings))
        for part in ranking.in_chunks(len(firsts), len(self.items.ids)):
            rows = stops[part, None] + np.arange(-self.view.length, 0)
            rows[rows < firsts[part, None]] = -1
            scores = score_items(self.policy, self.view, items[rows], ratings[rows], rows >= 0)
            scores[~items[rows].any(1)] = self.items.popularity
            for best in ranking.top_unseen(scores, items, firsts[part], stops[part], k):
                yield self.items.ids[best[best > 0]].tolist()
