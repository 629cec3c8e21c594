"""Scoring a recommender on held-out rows, beside the baselines."""

import functools
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch

from rlbuf.core.data import Array
from rlbuf.core.findings import finding
from rlbuf.core.progress import report
from rlbuf.envs.collect.episodes import Purpose
from rlbuf.training.spec.sections import EvalSpec
from rlbuf.training.tasks.base import Score
from rlbuf.training.tasks.estimates.intervals import mean_of

from .logs import ranking
from .logs.baselines import Baselines
from .logs.histories import Histories, Part
from .reading.audit import SORTED_BY_ITEM, SWAPPED_COLUMNS
from .settings import LogTaskSettings

TUNING_CASES = 1500
LENGTHS = (1, 5, 10, 20, 50, 200)
"""Where each group of history lengths begins."""
_POPULARITIES = ("new", "rare", "middle", "common")
_BESIDE_THE_SCORE = (SORTED_BY_ITEM, SWAPPED_COLUMNS)


def _means(gains: Array) -> Score:
    return {"hit_rate": float((gains > 0).mean()), "ndcg": float(gains.mean())}


class RankingEvaluator:
    def __init__(
        self, settings: EvalSpec, data: LogTaskSettings, histories: Histories, worth: Array
    ) -> None:
        """`worth` is each row's reward, where 0 is none."""
        self.settings, self.data, self.histories, self._worth = settings, data, histories, worth
        self._most = settings.max_cases or int(ranking.MAX_SCORES / len(histories.item_ids))
        self._under_way = ("", 0.0)
        self._tuned: dict[str, tuple[ranking.Scorer, dict[str, float]]] = {}

    def cases(self, purpose: Purpose) -> Array:
        part = Part.TEST if purpose is Purpose.TEST else Part.VALIDATION
        return ranking.sample(self.histories.cases(part, self.data.context), self._most)

    @functools.cached_property
    def _short_cases(self) -> Array:
        """Those that count only in the figures by history length, sampled at the same rate."""
        rows = self.histories.cases(Part.TEST, 1)
        is_short = self.histories.lengths(rows) < self.data.context
        share = self._most / max(int((~is_short).sum()), self._most)
        return ranking.sample(rows[is_short], min(int(share * is_short.sum()), self._most))

    def lists(self, task: str, rows: Array, scorer: ranking.Scorer) -> tuple[Array, Array]:
        """And each one's gain: its NDCG, which is 0 for a miss."""
        items, stops, parts = self.histories.item, self.histories.stops(rows), []
        firsts = stops if self.data.repeats else self.histories.first_rows(rows)
        for part in ranking.in_chunks(len(rows), len(self.histories.item_ids)):
            self._under_way = (task, part.start / len(rows))
            report(*self._under_way)
            scores, k = scorer(rows[part]), self.settings.k
            parts.append(ranking.top_unseen(scores, items, firsts[part], stops[part], k))
        lists = np.concatenate(parts)
        found = (lists == items[rows, None]) & (lists > 0)
        return lists, found @ (1 / np.log2(np.arange(lists.shape[1]) + 2))

    def _figures(self, rows: Array, lists: Array, gains: Array) -> Score:
        histories, figures, worth = self.histories, _means(gains), self._worth[rows].clip(0)
        figures["reward_hit_rate"] = float(worth[gains > 0].sum() / (worth.sum() or 1))
        if histories.liked is not None and (liked := histories.liked[rows]).any():
            figures["liked"] = _means(gains[liked])
        figures["coverage"] = np.count_nonzero(np.unique(lists)) / (len(histories.item_ids) - 1)
        return figures | {"diversity": ranking.diversity(lists, histories.embeddings)}

    def _groups(self, rows: Array, gains: Array, task: str, scorer: ranking.Scorer) -> Score:
        """By how long the past is; and by the item's third of the training rows."""
        counts, short = self.histories.neighbours.counts, self._short_cases
        ordered = np.sort(counts)
        edges = ordered[ordered.cumsum().searchsorted(counts.sum() * np.array([1, 2]) / 3)]
        own = counts[self.histories.item[rows]]
        thirds = (own > 0) + edges.searchsorted(own)
        every = np.append(gains, self.lists(task, short, scorer)[1] if len(short) else [])
        spans = np.searchsorted(LENGTHS, self.histories.lengths(np.append(rows, short)), "right")
        names = [*(f"{low}-{high - 1}" for low, high in pairwise(LENGTHS)), f"{LENGTHS[-1]}+"]
        groups = {
            "by_history": [(name, every[spans == n]) for n, name in enumerate(names, 1)],
            "by_popularity": [(name, gains[thirds == n]) for n, name in enumerate(_POPULARITIES)],
        }
        return {
            kind: {name: {"cases": len(own)} | _means(own) for name, own in parts if len(own)}
            for kind, parts in groups.items()
        }

    @functools.cached_property
    def rivals(self) -> Baselines:
        return Baselines(self.histories, self.data.repeats, lambda: report(*self._under_way))

    def tuned(self, name: str) -> tuple[ranking.Scorer, dict[str, float]]:
        """A baseline, and its settings. With no validation cases, they are the likeliest."""
        if name not in self._tuned:
            most = min(TUNING_CASES, self._most // 10 + 1)
            rows, task = ranking.sample(self.cases(Purpose.VALIDATE), most), f"tuning {name}"
            self._tuned[name] = self.rivals.tuned(
                name, lambda scorer: self.lists(task, rows, scorer)[1].sum() if len(rows) else 0.0
            )
        return self._tuned[name]

    @functools.cached_property
    def _baselines(self) -> dict[str, tuple[Score, Array]]:
        """Each one's figures, and its gain on each test case."""
        rows, found = self.cases(Purpose.TEST), {}
        for name in self.rivals.grids:
            scorer, settings = self.tuned(name)
            lists, gains = self.lists(task := f"ranking by {name}", rows, scorer)
            figures = self._figures(rows, lists, gains) | self._groups(rows, gains, task, scorer)
            found[name] = figures | ({"settings": settings} if settings else {}), gains
        return found

    def _against_the_best(self, rows: Array, gains: Array) -> Score:
        """The intervals resample users."""
        best = max(self._baselines, key=lambda name: self._baselines[name][0]["ndcg"])
        theirs, users = self._baselines[best][1], self.histories.user[rows]
        leads = {"hit_rate": np.sign(gains) - np.sign(theirs), "ndcg": gains - theirs}
        intervals = {name: mean_of(lead, None, users) for name, lead in leads.items()}
        return {"baseline": best, **intervals}

    def _about_the_cases(self, rows: Array) -> Score:
        histories, items = self.histories, self.histories.item
        pasts = map(slice, histories.first_rows(rows), histories.stops(rows))
        cases = zip(items[rows].tolist(), pasts, strict=True)
        repeats = sum(item > 0 and item in items[past] for item, past in cases)
        findings = [own for own in histories.findings if own["code"] in _BESIDE_THE_SCORE]
        if (share := repeats / len(rows)) > 0.25 and not self.data.repeats:
            text = (
                f"{share:.0%} of the cases are an item that the user had before, and count as "
                "misses. If items may be recommended again, set data.repeats: true."
            )
            findings.append(finding("repeats", text))
        return {
            "cases_before_sampling": len(histories.cases(Part.TEST, self.data.context)),
            "liked_cases": 0 if histories.liked is None else int(histories.liked[rows].sum()),
            "unknown_item_cases": int(np.count_nonzero(items[rows] == 0)),
            "repeat_cases": repeats,
            "repeats": self.data.repeats,
            "findings": findings,
        }

    def __call__(
        self, scores_for: Callable[[Array, Array, Array], Array], length: int, purpose: Purpose
    ) -> Score:
        """`scores_for` takes the items, ratings and mask of histories of that length."""
        histories, rows = self.histories, self.cases(purpose)
        if not len(rows):
            return {}
        losses: list[float] = []

        def scorer(chunk: Array) -> Array:
            before, chosen = histories.before(chunk, length), histories.item[chunk]
            scores = scores_for(histories.item[before], histories.rating[before], before >= 0)
            norms = torch.from_numpy(scores[:, 1:]).logsumexp(1).numpy()
            losses.extend((norms - scores[np.arange(len(chunk)), chosen])[chosen > 0].tolist())
            return scores

        lists, gains = self.lists("ranking", rows, scorer)
        score = {"k": self.settings.k, "cases": len(rows)} | self._figures(rows, lists, gains)
        if losses:
            score["loss"] = float(np.mean(losses))
        if purpose is not Purpose.TEST:
            return score
        score |= self._groups(rows, gains, "ranking", scorer) | self._about_the_cases(rows)
        score["baselines"] = {name: figures for name, (figures, _) in self._baselines.items()}
        return score | {"lead": self._against_the_best(rows, gains)}
