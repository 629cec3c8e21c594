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
        return self.by_time(ranking.sample(self.histories.cases(part, self.context), most))

    def by_time(self, rows: Array) -> Array:
        time = self.histories.time
        return rows if time is None else rows[time[rows].argsort(kind="stable")]

    @functools.cached_property
    def test(self) -> Array:
        """In order of time, as `validation` is. Those that do not `count` are among them."""
        every, rows = self.histories.cases(Part.TEST), self._drawn(Part.TEST, self._most)
        short = every[~self.count(every)]
        share = len(rows) / max(len(every) - len(short), 1)
        return self.by_time(
            np.append(rows, ranking.sample(short, min(int(share * len(short)), self._most)))
        )

    def count(self, rows: Array) -> Array:
        """Whether each is in the score, or only in the figures by the length of the past."""
        return self.histories.lengths(rows) >= self.context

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
        every = list(map(np.concatenate, zip(*chunks, strict=True)))
        taken = self.histories.item[rows]
        gains = 1 / np.log2(np.arange(every[0].shape[1]) + 2)
        return [(lists, ((lists == taken[:, None]) & (lists > 0)) @ gains) for lists in every]

    def ranking_by(self, task: str, rows: Array, scorer: ranking.Scorer) -> Ranking:
        return self.rankings(task, rows, lambda own: [scorer(own)])[0]

    @functools.cached_property
    def baselines(self) -> Baselines:
        return Baselines(self.histories, self.repeats, lambda: report(*self._under_way))

    @functools.cached_property
    def by_baselines(self) -> dict[str, Ranking]:
        """Of the test cases."""
        return {
            name: self.ranking_by(f"ranking by {name}", self.test, self.tuned(name)[0])
            for name in self.baselines.grids
        }

    def tuned(self, name: str) -> tuple[ranking.Scorer, dict[str, float]]:
        """A baseline, and its settings. With no validation cases, they are the likeliest."""
        if name not in self._tuned:
            affordable = int(ranking.MOST_SCORES / 5 / len(self.histories.item_ids)) + 1
            rows = self._drawn(Part.VALIDATION, min(TUNING_CASES, affordable, self._most))

            def merit(scorer: ranking.Scorer) -> float:
                return self.ranking_by(f"tuning {name}", rows, scorer)[1].sum() if len(rows) else 0

            self._tuned[name] = self.baselines.tuned(name, merit)
        return self._tuned[name]
