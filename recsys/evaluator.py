"""Scoring a recommender on held-out rows, beside its network and the baselines."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.findings import finding
from rlbuf.training.tasks.base import Score
from rlbuf.training.tasks.estimates.intervals import mean_of

from .blends.blend import ALONE, Weights
from .blends.choosing import Chooser, Network
from .logs import ranking
from .logs.cases import Ranking
from .logs.histories import Part

LENGTHS = (1, 5, 10, 20, 50, 200)
"""Where each group of history lengths begins."""
_POPULARITIES = ("new", "rare", "middle", "common")


def _means(gains: Array) -> Score:
    return {"hit_rate": float((gains > 0).mean()), "ndcg": float(gains.mean())}


class RankingEvaluator:
    def __init__(self, chooser: Chooser) -> None:
        self.chooser, self.cases, self.histories = chooser, chooser.cases, chooser.cases.histories

    def _figures(self, rows: Array, lists: Array, gains: Array) -> Score:
        histories, figures, worth = self.histories, _means(gains), self.chooser.worth(rows).clip(0)
        figures["reward_hit_rate"] = float(worth[gains > 0].sum() / (worth.sum() or 1))
        if histories.liked is not None and (liked := histories.liked[rows]).any():
            figures["liked"] = _means(gains[liked])
        figures["coverage"] = np.count_nonzero(np.unique(lists)) / (len(histories.item_ids) - 1)
        return figures | {"diversity": ranking.diversity(lists, histories.embeddings)}

    @property
    def _counted(self) -> Array:
        return self.cases.count(self.cases.test)

    def _in_full(self, lists: Array, gains: Array) -> Score:
        """Of the test cases: also by how long the past is, and by the item's third of the rows."""
        counts, rows, kept = self.histories.neighbours.counts, self.cases.test, self._counted
        ordered = np.sort(counts)
        edges = ordered[ordered.cumsum().searchsorted(counts.sum() * np.array([1, 2]) / 3)]
        own = counts[self.histories.item[rows]]
        thirds = np.where(kept, (own > 0) + edges.searchsorted(own), -1)
        spans = np.searchsorted(LENGTHS, self.histories.lengths(rows), "right")
        names = [*(f"{low}-{high - 1}" for low, high in pairwise(LENGTHS)), f"{LENGTHS[-1]}+"]
        groups = {
            "by_history": [(name, gains[spans == n]) for n, name in enumerate(names, 1)],
            "by_popularity": [(name, gains[thirds == n]) for n, name in enumerate(_POPULARITIES)],
        }
        return self._figures(rows[kept], lists[kept], gains[kept]) | {
            kind: {name: {"cases": len(own)} | _means(own) for name, own in parts if len(own)}
            for kind, parts in groups.items()
        }

    def _baselines(self) -> dict[str, Score]:
        return {
            name: self._in_full(*own) | ({"settings": settings} if settings else {})
            for name, own in self.cases.by_baselines.items()
            for settings in [self.cases.tuned(name)[1]]
        }

    def _against_the_best(self, gains: Array) -> Score:
        """The intervals resample users."""
        others, kept = self.cases.by_baselines, self._counted
        best = max(others, key=lambda name: others[name][1][kept].mean())
        gains, theirs = gains[kept], others[best][1][kept]
        users = self.histories.user[self.cases.test[kept]]
        leads = {"hit_rate": np.sign(gains) - np.sign(theirs), "ndcg": gains - theirs}
        intervals = {name: mean_of(lead, None, users) for name, lead in leads.items()}
        return {"baseline": best, **intervals}

    def _about_the_cases(self) -> Score:
        histories, items, rows = self.histories, self.histories.item, self.cases.test[self._counted]
        pasts = map(slice, histories.first_rows(rows), histories.stops(rows))
        cases = zip(items[rows].tolist(), pasts, strict=True)
        repeats, findings = sum(item > 0 and item in items[past] for item, past in cases), []
        if (share := repeats / len(rows)) > 0.25 and not self.cases.repeats:
            text = (
                f"{share:.0%} of the cases are an item that the user had before, and count as "
                "misses. If items may be recommended again, set data.repeats: true."
            )
            findings.append(finding("repeats", text))
        doubts = ("sorted_by_item", "swapped_columns")
        findings += [
            f for f in histories.findings if f["code"] in doubts and f["severity"] != "info"
        ]
        return {
            "cases_before_sampling": len(histories.cases(Part.TEST, self.cases.context)),
            "liked_cases": 0 if histories.liked is None else int(histories.liked[rows].sum()),
            "unknown_item_cases": int(np.count_nonzero(items[rows] == 0)),
            "repeat_cases": repeats,
            "repeats": self.cases.repeats,
            "findings": findings,
        }

    def _ranked(
        self, network: Network, weights: Weights, rows: Array
    ) -> tuple[Score, list[Ranking]]:
        """By the blend, and last by the network alone, whose loss it gives too."""
        losses: list[float] = []

        def scorers(chunk: Array) -> Iterator[Array]:
            scores, *seen = self.chooser.inputs(network, chunk)
            taken = self.histories.item[chunk]
            own = scores[:, 1:].logsumexp(1).numpy() - scores.numpy()[np.arange(len(chunk)), taken]
            losses.extend(own[(taken > 0) & self.cases.count(chunk)].tolist())
            if weights != ALONE or (self.cases.repeats and self.histories.disliked is not None):
                blend = self.chooser.blend
                yield blend.barring(blend(weights, scores, *seen), *seen[:2]).numpy()
            yield scores.numpy()

        rankings = self.cases.rankings("ranking", rows, scorers)
        loss = {"loss": float(np.mean(losses))} if losses else {}
        return {"k": self.cases.k, "cases": int(self.cases.count(rows).sum())} | loss, rankings

    def validate(self, network: Network) -> Score:
        if not len(rows := self.cases.validation):
            return {}
        score, ((lists, gains), *_) = self._ranked(network, self.chooser.given or ALONE, rows)
        by_case = {"hit_rate": np.sign(gains), "ndcg": gains}
        return score | self._figures(rows, lists, gains) | {"by_case": by_case}

    def test(self, network: Network) -> Score:
        if not len(rows := self.cases.test):
            return {}
        kind, weights = self.chooser.choose(network)
        score, rankings = self._ranked(network, weights, rows)
        return score | self._in_full(*rankings[0]) | self._about_the_cases() | {
            "served": {"kind": kind, "weights": dict(weights)},
            "network": self._in_full(*rankings[-1]),
            "baselines": self._baselines(),
            "lead": self._against_the_best(rankings[0][1]),
        }  # fmt: skip
