"""Choosing what to serve, by how each candidate ranks validation rows."""

import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from rlbuf.core.data import Array
from rlbuf.training.tasks.estimates.intervals import mean_of, reach_of

from ..logs import ranking
from ..logs.cases import VALIDATION_CASES, Cases
from ..logs.histories import Histories, Part
from ..logs.views import returns_of
from ..settings import LogTaskSettings
from . import followers
from .blend import (
    ALONE,
    BEST_SELLERS,
    LEAST_LIKED,
    LONGEST_PAST,
    OF_REPEATS,
    TREND,
    USUAL,
    Blend,
    Weights,
    given_weights,
    summed,
)
from .trends import Trends

Network = Callable[[Array, Array, Array], Tensor]
"""From histories' items, ratings and masks to (histories, catalogue) scores."""

SHORTLIST, OTHERS = 100, 28
"""The weights are fitted to pick a case's item out of those that lead, and a few random ones."""
SINGLES: Mapping[str, Weights] = {
    "network": ALONE,
    "popular": {"popular": 1.0},
    "recency_knn": {"recency_knn": 1.0, "popular": 1e-3},
    "ease": {"ease": 1.0, "popular": 1e-3},
}
_TRUST, _STEPS, _FEWEST_HITS = 8.0, 20, 20


def fitted_weights(names: list[str], signals: Tensor, is_right: Tensor) -> Weights:
    """Softmax regression by Newton's method, drawn towards the usual weights.

    `signals` are (cases, candidates, names), and `is_right` marks the candidate that was taken.
    """
    usual = torch.tensor([USUAL[name] for name in names], dtype=torch.float64)
    signals, is_right = signals[counts := is_right.any(1)], is_right[counts]
    is_absent = signals[..., 0].isinf()
    signals, weights = signals.nan_to_num(0, 0, 0), usual
    signals = signals - signals[is_right][:, None]
    pull = _TRUST * (signals.square().mean((0, 1)).nan_to_num() / 2).clamp(0.02, 1).double()

    def logits(weights: Tensor) -> Tensor:
        return (signals @ weights.float()).masked_fill(is_absent, -torch.inf)

    def loss(weights: Tensor) -> float:
        return float(logits(weights).logsumexp(1).sum() + pull @ (weights - usual) ** 2 / 2)

    for _ in range(_STEPS):
        chances = logits(weights).softmax(1)[..., None]
        means = (signals * chances).sum(1)
        spread = ((signals - means[:, None]) * chances.sqrt()).flatten(0, 1)
        slope = means.sum(0) + pull * (weights - usual)
        step, before = torch.linalg.solve(spread.T @ spread + pull.diag(), slope), loss(weights)
        if step @ slope < 1e-2:
            break
        while loss(weights - step) > before and step.norm() > 1e-6:
            step = step / 2
        weights = weights - step
    return {name: round(weight, 4) for name, weight in zip(names, weights.tolist(), strict=True)}


def _shortlists(leading: Array, size: int, rng: np.random.Generator) -> Tensor:
    """With the random others, of which any that leads too is made padding."""
    others = rng.choice(size - 1, min(OTHERS, size - 1), replace=False) + 1
    is_new = (leading[:, :, None] != others).all(1) & (leading[:, -1:] > 0)
    return torch.from_numpy(np.hstack([leading, others * is_new]))


def _least_liked(histories: Histories) -> Array:
    """The feedback from which a row of a history counts as liked. Just under, for rounding."""
    return np.array([histories.rating[histories.positive].min() - 1e-4], np.float32)


class Chooser:
    def __init__(
        self, cases: Cases, data: LogTaskSettings, tables: Mapping[str, Array], gamma: float | None
    ) -> None:
        """`tables` are the policy's. `gamma` is that of an agent which aims at rewards."""
        self.cases, self._data, self._tables, self._gamma = cases, data, tables, gamma
        self.histories, self.given = cases.histories, given_weights(data)
        idle = (*OF_REPEATS * (not cases.repeats), *["trend"] * (self.histories.time is None))
        self.usual = self.given or {name: own for name, own in USUAL.items() if name not in idle}
        self.unchosen = self.usual if gamma is None else self.given or ALONE
        """What is served where there are no validation cases."""

    def worth(self, rows: Array) -> Array:
        return self.histories.worth(rows, bool(self._data.reward or self._data.events))

    @functools.cached_property
    def _trends(self) -> Trends:
        return Trends(self.histories)

    def settings(self, weights: Weights) -> dict[str, Mapping[str, float]]:
        """Of the baselines among these signals."""
        names = (name for name in weights if name in followers.PREFIXES)
        return {n: followers.NEXT if n == "next" else self.cases.tuned(n)[1] for n in names}

    def tables(self, settings: Mapping[str, Mapping[str, float]]) -> dict[str, Array]:
        """The policy's, and those that a blend reads."""
        held = followers.Followers.among(self._tables)
        lacking = {name: own for name, own in settings.items() if name not in held}
        tables = {**self._tables, **followers.tables_of(self.cases.baselines, lacking)}
        if self.given is None:
            tables[TREND] = self._trends.before(np.array([np.inf]))[0]
            tables[LEAST_LIKED] = _least_liked(self.histories)
            is_for_rewards = self._gamma is not None and not settings
            if not is_for_rewards and (chances := self._trends.best_sellers()).any():
                tables[BEST_SELLERS] = chances
        return tables

    @functools.cached_property
    def blend(self) -> Blend:
        has_ratings = self.histories.rating_scale is not None
        return Blend(self.tables(self.settings(self.usual)), self._data, has_ratings)

    def inputs(self, network: Network, rows: Array) -> list[Tensor]:
        """What a blend takes for these cases. Each has the trend of its own time."""
        histories = self.histories
        before = histories.before(rows, max(self._data.length, LONGEST_PAST))
        mask = before >= 0
        items, ratings = histories.item[before] * mask, histories.rating[before]
        seen = [
            network(items, ratings, mask),
            torch.from_numpy(items).long(),
            torch.from_numpy(ratings),
        ]
        if histories.time is None or "trend" not in self.usual:
            return seen
        return [*seen, torch.from_numpy(self._trends.before(histories.time[rows]))]

    def _earns_more(self, network: Network, weights: Weights) -> bool:
        """Whether the logged rows that the network alone would list have clearly more return."""
        histories, every = self.histories, np.flatnonzero(self.histories.part == Part.VALIDATION)
        rows = self.cases.by_time(
            ranking.sample(every[histories.lengths(every) > 0], VALIDATION_CASES)
        )
        returns = returns_of(histories, every, self.worth(every), self._gamma or 0)[
            every.searchsorted(rows)
        ]

        def scorers(chunk: Array) -> list[Array]:
            scores, *seen = self.inputs(network, chunk)
            return [self.blend(weights, scores, *seen).numpy(), scores.numpy()]

        terms = []
        for _, gains in self.cases.rankings("choosing", rows, scorers):
            if np.count_nonzero(gains) < _FEWEST_HITS:
                return False
            mean = np.average(returns, weights=gains)
            terms.append(mean + gains * (returns - mean) / gains.mean())  # each row's part in it
        lead = mean_of(terms[1] - terms[0], None, histories.user[rows])
        return bool(lead["value"] > reach_of(lead) + 1e-6)

    def choose(self, network: Network) -> tuple[str, Weights]:
        """What ranks best; or else the network, if it aims at rewards and earns more of them."""
        if self.given or not len(self.cases.validation):
            return "network" if self.unchosen == ALONE else "blend", self.unchosen
        kind, weights = self._best_at_ranking(network)
        if self._gamma is not None and self._earns_more(network, weights):
            return "network", ALONE
        return kind, weights

    def _best_at_ranking(self, network: Network) -> tuple[str, Weights]:
        """The fitted blend, unless one of its parts alone leads it by over a standard error."""
        cases, rows, names = self.cases, self.cases.validation, list(self.usual)
        blend, rng, seen, marks = self.blend, np.random.default_rng(0), [], []

        def singles(chunk: Array) -> Iterator[Array]:
            inputs = self.inputs(network, chunk)
            each = dict(zip(names, blend.signals(names, *inputs), strict=True))

            def total(weights: Weights) -> Array:
                return summed(weights.values(), map(each.__getitem__, weights), inputs[0]).numpy()

            leading = cases.best(chunk, total(self.usual), SHORTLIST)
            picks = _shortlists(leading, len(self.histories.item_ids), rng)
            columns = [own.expand_as(inputs[0]).gather(1, picks) for own in each.values()]
            columns[0][picks == 0] = -torch.inf
            seen.append(torch.stack(columns, 2))
            marks.append(
                (picks == torch.from_numpy(self.histories.item[chunk, None])) & (picks > 0)
            )
            return map(total, SINGLES.values())

        found = cases.rankings("choosing", rows, singles)
        weights = fitted_weights(names, torch.cat(seen), torch.cat(marks))
        _, gains = cases.ranking_by(
            "choosing", rows, lambda own: blend(weights, *self.inputs(network, own)).numpy()
        )
        users = self.histories.user[rows]
        leads = {
            n: mean_of(own - gains, None, users) for n, (_, own) in zip(SINGLES, found, strict=True)
        }
        clear = {n: own["value"] for n, own in leads.items() if own["value"] > reach_of(own) / 2}
        kind = max(clear, key=clear.__getitem__, default="blend")
        return kind, SINGLES.get(kind, weights)
