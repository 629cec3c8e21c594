"""What `recency_knn` expects after each item, kept with a policy and blended into its scores.

Vectors of a few dozen values generalise, and these counts remember the exact pairs.
"""

import functools
from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlbuf.core.data import Array
from rlbuf.core.progress import report

from . import ranking
from .baselines import Baselines
from .items import PREFIX

KEPT = 200
"""Followers of an item. Of a large catalogue, only the commonest items have any."""
_MOST_SCORES, _FLOOR = 4e9, 1e-4
NAMES = tuple(PREFIX + name for name in ("voters", "followers", "votes", "recency"))

Blend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From scores, and their histories' items and ratings, to scores."""


class WithFollowers(UserDict[str, Any]):
    """A policy's tables. The followers are counted when first read, so training need not wait."""

    def __init__(self, tables: dict[str, Array], count: Callable[[], dict[str, Array]]) -> None:
        super().__init__(tables | dict.fromkeys(NAMES))
        self._count = functools.cache(count)

    def __getitem__(self, name: str) -> Any:
        return (self._count() if name in NAMES else self.data)[name]


def count_followers(baselines: Baselines, settings: Mapping[str, float]) -> dict[str, Array]:
    size = len(counts := baselines.counts)
    common = np.argsort(-counts, kind="stable")[: int(_MOST_SCORES / size)]
    voters = np.append(0, common[counts[common] > 0]).astype(np.int32)[:, None]
    settings, lists, votes = dict(settings), [], []
    recency = settings.pop("recency")
    for part in ranking.in_chunks(len(voters), size):
        report("counting followers", part.start / len(voters))
        scores = baselines.votes(own := voters[part], (own > 0).astype(np.float32), **settings)
        nothing = np.zeros(len(own), np.int64)
        lists.append(ranking.top_unseen(scores, own[:, 0], nothing, nothing, KEPT))
        votes.append(np.take_along_axis(scores, lists[-1], 1))
    rows = np.zeros(size, np.int32)
    rows[voters[:, 0]] = np.arange(len(voters))
    tables = rows, np.concatenate(lists), np.concatenate(votes), np.array([recency], np.float32)
    return dict(zip(NAMES, tables, strict=True))


def blending(tables: Mapping[str, Array], weight: float, has_ratings: bool) -> Blend:
    """Adds the log of each item's share of the votes."""
    if not weight:
        return lambda scores, items, ratings: scores
    rows, followers, votes, recency = (torch.tensor(tables[name]) for name in NAMES)

    def blend(scores: Tensor, items: Tensor, ratings: Tensor) -> Tensor:
        counts = ((items > 0) if has_ratings else (items > 0) & (ratings > 0)).float()
        weights = counts * recency ** (counts.sum(1, keepdim=True) - counts.cumsum(1))
        own = rows[items].long()
        given = (votes[own] * weights[..., None]).flatten(1)
        shares = given / given.sum(1, keepdim=True).clamp(min=1e-12)
        totals = torch.zeros_like(scores).scatter_add_(1, followers[own].flatten(1).long(), shares)
        return totals.div_(_FLOOR).add_(1).log_().mul_(weight).add_(scores)  # which are large

    return blend
