"""Scoring a recommender on held-out rows, beside the baselines."""

import functools

import numpy as np
import torch

from rlbuf.buffers import History
from rlbuf.buffers.data import Array
from rlbuf.buffers.data.progress import report
from rlbuf.envs.collect.episodes import Policy, Purpose
from rlbuf.training.spec.sections import EvalSpec
from rlbuf.training.tasks.base import Score

from .items import score_items
from .logs import ranking
from .logs.histories import Histories, Part
from .reading.suspicions import SORTED_BY_ITEM, SWAPPED_COLUMNS

_BESIDE_THE_SCORE = (SORTED_BY_ITEM, SWAPPED_COLUMNS)


class RankingEvaluator:
    def __init__(self, settings: EvalSpec, histories: Histories, view: History) -> None:
        self.settings, self.histories, self.view = settings, histories, view
        self._under_way = ("", 0.0)

    def cases(self, purpose: Purpose) -> Array:
        part = Part.TEST if purpose is Purpose.TEST else Part.VALIDATION
        return ranking.choose_cases(self.histories, part, self.settings.max_cases)

    def _rank(self, task: str, rows: Array, scorer: ranking.Scorer) -> Score:
        def advance(share: float) -> None:
            self._under_way = (task, share)
            report(task, share)

        advance(0.0)
        return ranking.rank(self.histories, rows, scorer, self.settings.k, advance)

    @functools.cached_property
    def _about_the_test(self) -> Score:
        histories, rows = self.histories, self.cases(Purpose.TEST)
        scorers = ranking.baseline_scorers(histories, lambda: report(*self._under_way))
        return {
            "baselines": {n: self._rank(f"ranking by {n}", rows, s) for n, s in scorers.items()},
            **ranking.count_cases(histories, rows, Part.TEST),
            "findings": [f for f in histories.findings if f["code"] in _BESIDE_THE_SCORE],
        }

    def __call__(self, policy: Policy, purpose: Purpose) -> Score:
        histories, rows = self.histories, self.cases(purpose)
        if not len(rows):
            return {}
        losses: list[float] = []

        def scorer(chunk: Array) -> Array:
            before = histories.before(chunk, self.view.length)
            past = (histories.item[before], histories.rating[before], before >= 0)
            scores, chosen = score_items(policy, self.view, *past), histories.item[chunk]
            norms = torch.from_numpy(scores[:, 1:]).logsumexp(1).numpy()
            losses.extend((norms - scores[np.arange(len(chunk)), chosen])[chosen > 0].tolist())
            return scores

        score = {"k": self.settings.k, "cases": len(rows)} | self._rank("ranking", rows, scorer)
        if losses:
            score["loss"] = float(np.mean(losses))
        return score | self._about_the_test if purpose is Purpose.TEST else score
