"""Scoring a recommender's checkpoint, and getting recommendations from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlbuf.agents import Agent
from rlbuf.buffers.data import Array
from rlbuf.envs.collect.episodes import Purpose
from rlbuf.envs.logs import ranking
from rlbuf.envs.logs.preparing import feedback, in_order
from rlbuf.envs.logs.reading import Log

from ..errors import InputError
from ..run import assembly
from ..run.checkpoints import Checkpoint
from ..run.sources import check_same_data
from ..run.watching import Watcher
from ..spec.draft import Draft
from ..spec.model import Spec
from . import loading
from .recommender import PREFIX, Items, RankingJudge, score_items


@dataclass
class Pasts:
    """Several people's histories, one after another. Item 0 is unknown to the policy."""

    items: Array
    ratings: Array
    starts: Array


class Recommender:
    def __init__(
        self, checkpoint: Checkpoint, weights: Mapping[str, Array], spec: Spec, draft: Draft
    ) -> None:
        with checkpoint.interpreting():
            self.items = Items.from_weights(weights)
            self.rating_scale: list[float] | None = checkpoint.manifest["data"]["rating_scale"]
            self.agent: Agent = assembly.make_recommender(spec, draft, self.items.catalog(spec))
            self.agent.load_weights({k: w for k, w in weights.items() if not k.startswith(PREFIX)})
        self.view = self.items.view(spec)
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

    def pasts_in(self, log: Log, user: int | None, watcher: Watcher) -> Pasts:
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
            watcher.note("The log has ratings beyond those that the policy was trained on.")
        items = index[log.item[order]]
        starts = np.flatnonzero(np.diff(log.user[order], prepend=-1, append=-1))
        loading.tell(log.findings, watcher)
        if unknown := np.count_nonzero(items == 0):
            watcher.note(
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
            scores = score_items(self.agent, self.view, items[rows], ratings[rows], rows >= 0)
            scores[~items[rows].any(1)] = self.items.popularity
            for best in ranking.top_unseen(scores, items, firsts[part], stops[part], k):
                yield self.items.ids[best[best > 0]].tolist()


def score_on_log(
    checkpoint: Checkpoint, weights: Mapping[str, Array], spec: Spec, draft: Draft, watcher: Watcher
) -> dict[str, Any]:
    assert spec.data is not None
    if spec.data.split == "none":
        raise InputError(
            f"{checkpoint.folder} was trained with split: none, so no row is held out."
        )
    check_same_data(checkpoint, loading.fingerprint(spec, draft))
    with assembly.configured(spec):
        recommender = Recommender(checkpoint, weights, spec, draft)
        histories, fingerprint = loading.load(spec, draft, watcher)
        check_same_data(checkpoint, fingerprint)
        if not np.array_equal(histories.item_ids, recommender.items.ids):
            raise InputError(
                f"the log now reads with other items than when {checkpoint.folder} was trained, "
                "perhaps as rows that were dropped can now be read. Train again to score on it."
            )
        judge = RankingJudge(spec, histories, recommender.items)
        if not len(judge.cases(Purpose.TEST)):
            raise InputError(f"no held-out row follows a full frame of {histories.frame_size}.")
        return judge(recommender.agent, Purpose.TEST, lambda done: None)
