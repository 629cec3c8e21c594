"""Ranking the catalogue for held-out rows, and tuning the baselines by that."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.progress import report

from . import ranking
from .baselines import Baselines
from .histories import Histories, Part

VALIDATION_CASES, TUNING_CASES = 4000, 1500
Ranking = tuple[Array, Array]
"""Each case's list, and its gain: its NDCG, which is 0 for a miss."""


class Cases:
    def __init__(
        self, histories: Histories, k: int, repeats: bool, context: int, most: int | None
    ) -> None:
        self.histories, self.k, self.repeats, self.context = histories, k, repeats, context
        affordable = int(ranking.MOST_SCORES / len(histories.item_ids))
        self._most = most or min(ranking.MOST_CASES, affordable)
        self._under_way = ("", 0.0)
        self._tuned: dict[str, tuple[ranking.Scorer, dict[str, float]]] = {}

    def _drawn(self, part: Part, most: int) -> Array:
        rows, time = (
            ranking.sample(self.histories.cases(part, self.context), most),
            self.histories.time,
        )
        return rows if time is None else rows[time[rows].argsort(kind="stable")]

    @functools.cached_property
    def test(self) -> Array:
        """In order of time, as are those of `validation`."""
        return self._drawn(Part.TEST, self._most)

    @functools.cached_property
    def validation(self) -> Array:
        return self._drawn(Part.VALIDATION, min(self._most, VALIDATION_CASES))

    def best(self, rows: Array, scores: Array, k: int) -> Array:
        """The items that may be recommended, best first. Overwrites the scores."""
        stops = self.histories.stops(rows)
        firsts = stops if self.repeats else self.histories.first_rows(rows)
        return ranking.top_unseen(scores, self.histories.item, firsts, stops, k)

    def rankings(
        self, task: str, rows: Array, scorers: Callable[[Array], Iterable[Array]]
    ) -> list[Ranking]:
        """One for each of the tables of scores that `scorers` gives for a few rows."""
        chunks = []
        for part in ranking.in_chunks(len(rows), len(self.histories.item_ids)):
            self._under_way = (task, part.start / len(rows))
            report(*self._under_way)
            chunks.append([self.best(rows[part], own, self.k) for own in scorers(rows[part])])
        every, taken = (
            list(map(np.concatenate, zip(*chunks, strict=True))),
            self.histories.item[rows],
        )
        gains = 1 / np.log2(np.arange(every[0].shape[1]) + 2)
        return [(lists, ((lists == taken[:, None]) & (lists > 0)) @ gains) for lists in every]

    def ranking_by(self, task: str, rows: Array, scorer: ranking.Scorer) -> Ranking:
        return self.rankings(task, rows, lambda own: [scorer(own)])[0]

    @functools.cached_property
    def baselines(self) -> Baselines:
        return Baselines(self.histories, self.repeats, lambda: report(*self._under_way))

    def tuned(self, name: str) -> tuple[ranking.Scorer, dict[str, float]]:
        """A baseline, and its settings. With no validation cases, they are the likeliest."""
        if name not in self._tuned:
            most = min(
                TUNING_CASES, int(ranking.MOST_SCORES / 5 / len(self.histories.item_ids)) + 1
            )
            rows = ranking.sample(
                self.histories.cases(Part.VALIDATION, self.context), min(most, self._most)
            )
            self._tuned[name] = self.baselines.tuned(
                name,
                lambda own: (
                    self.ranking_by(f"tuning {name}", rows, own)[1].sum() if len(rows) else 0
                ),
            )
        return self._tuned[name]
