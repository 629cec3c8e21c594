"""A policy, its catalogue and its blend: from histories to scores and lists."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rlbuf.buffers import History
from rlbuf.core.data import Array
from rlbuf.core.errors import InputError
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Player

from .blends.blend import LONGEST_PAST, Blend, Weights
from .logs import ranking
from .logs.items import Items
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

    @classmethod
    def of_rows(cls, items: Array, ratings: Array) -> Self:
        """From histories of one length."""
        stops = np.arange(1, len(items) + 1) * items.shape[1]
        flat = items.astype(np.int32).ravel(), ratings.astype(np.float32).ravel()
        return cls(*flat, stops - items.shape[1], stops)


def index_of(ids: Array) -> dict[str, int]:
    return {name: row for row, name in enumerate(ids.tolist()) if row}


def users_among(ids: Array, user: str | None, cure: str = "") -> Array:
    """The number of that one, or else all of them."""
    numbers = np.arange(len(ids)) if user is None else np.flatnonzero(ids == user)
    if not len(numbers):
        raise InputError(f"the log has no user {user!r}; its ids look like {str(ids[0])!r}.{cure}")
    return numbers


@dataclass
class Recommender:
    data: LogTaskSettings
    items: Items
    rating_scale: list[float] | None
    view: History
    policy: Player
    table: Array
    """The vectors by which the policy's queries score the items."""
    blend: Blend
    weights: Weights

    def network(self, items: Array, ratings: Array, mask: Array) -> Tensor:
        """From histories, as `History.present` takes them, to (histories, catalogue) scores."""
        obs = self.view.present(*(own[:, -self.view.length :] for own in (items, ratings, mask)))
        queries = self.policy(self.policy.start(len(items)), obs, None, "greedy")[1]
        return torch.from_numpy(queries) @ torch.from_numpy(self.table).T

    @property
    def span(self) -> int:
        """The latest rows of a history that it reads."""
        is_short = self.data.blend != "auto" and self.blend.disliked is None
        return self.view.length if is_short else max(self.view.length, LONGEST_PAST)

    def blended(self, network: Tensor, items: Tensor, ratings: Tensor) -> Tensor:
        """With no known item to go by, by popularity."""
        scores = self.blend(self.weights, network, items, ratings)
        scores = self.blend.lifted(scores) if self.data.blend == "auto" else scores
        scores = torch.where(items.sum(1, keepdim=True) > 0, scores, self.blend.popularity)
        return self.blend.barring(scores, items, ratings)

    def scaled(self, rating: float | None) -> float:
        """An item with no rating counts as an average one; in a log of clicks, as clicked."""
        mean, deviation, least, most = self.rating_scale or (0, 1, 0, 1)
        if rating is None:
            return float(self.rating_scale is None)
        if not (least <= np.float32(rating) <= most or self.data.events):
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
        for finding in log.findings:
            note(finding["message"])
        if unknown := np.count_nonzero(items == 0):
            note(
                f"{unknown:,} of {len(items):,} rows have an item that training never saw. A user "
                "whose latest items are all such gets the most popular ones."
            )
        given = feedback(log, self.rating_scale, self.blend.disliked)
        return Pasts(items, given[order], starts[:-1], starts[1:])

    def recommend(self, pasts: Pasts, k: int, allowed: Array | None = None) -> Iterator[Ranked]:
        """A few histories at a time."""
        items, ratings = (np.pad(column, (0, 1)) for column in (pasts.items, pasts.ratings))
        firsts, stops = pasts.firsts, pasts.stops
        for part in ranking.in_chunks(len(firsts), len(self.table)):
            rows = stops[part, None] + np.arange(-self.span, 0)
            rows[rows < firsts[part, None]] = -1
            network = self.network(own := items[rows], ratings[rows], rows >= 0)
            seen = torch.from_numpy(own).long(), torch.from_numpy(ratings[rows])
            scores = self.blended(network, *seen).numpy()
            if allowed is not None:
                scores[:, ~allowed] = -np.inf
            seen_from = stops if self.data.repeats is True else firsts
            best = ranking.top_unseen(scores, items, seen_from[part], stops[part], k)
            yield best, np.take_along_axis(scores, best, 1)
