"""An item's score as a weighted sum of signals, in torch, so that a bundle computes the same."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import torch
from torch import Tensor

from rlbuf.core.data import Array

from ..logs.items import PREFIX
from ..settings import LogTaskSettings
from .followers import Followers

Weights = Mapping[str, float]

USUAL: Weights = {
    "network": 0.4, "recency_knn": 0.4, "ease": 0.2, "next": 0.15, "popular": -0.1, "trend": 0.2,
    "had": 1.5, "had_often": 1.5, "had_lately": 1.0, "passed_over": -1.0,
}  # fmt: skip
"""Every signal, with the weight that it has where no validation row says otherwise."""
OF_REPEATS = ("had", "had_often", "had_lately", "passed_over")
ALONE: Weights = {"network": 1.0}
TREND, BEST_SELLERS, LEAST_LIKED = (PREFIX + n for n in ("trend", "best_sellers", "least_liked"))
DISLIKED = f"{PREFIX}disliked"
LONGEST_PAST, VOTING = 200, 50
"""The latest rows of a history that are read, and those that vote for their followers."""
_FLOORS, _FLOOR, _FADING = {"next": 1e-2}, 1e-4, 0.8


def given_weights(data: LogTaskSettings) -> Weights | None:
    if data.blend == "auto":
        return None
    return {**ALONE, "recency_knn": data.blend} if data.blend else ALONE


def _log_of(shares: Tensor, floor: float = _FLOOR) -> Tensor:
    return shares.div_(floor).add_(1).log_()  # in place, as they are large


def summed(weights: Iterable[float], signals: Iterable[Tensor], like: Tensor) -> Tensor:
    scores = torch.zeros_like(like)
    for weight, signal in zip(weights, signals, strict=True):
        scores = scores.add_(signal, alpha=weight)
    return scores


class Blend:
    def __init__(
        self, tables: Mapping[str, Array], data: LogTaskSettings, has_ratings: bool
    ) -> None:
        self.followers, self._all_vote = Followers.among(tables), has_ratings
        self._voting = max(data.length, VOTING * (data.blend == "auto"))
        self.popularity = torch.tensor(tables[f"{PREFIX}popularity"])
        self._popular = self.popularity.log1p()
        self._tables = {n: torch.tensor(tables[n]) for n in (TREND, BEST_SELLERS) if n in tables}
        if BEST_SELLERS in tables:  # for users with no history
            self.popularity = self.popularity.maximum(
                self._tables[BEST_SELLERS] * self.popularity.sum()
            )
        self._least_liked = float(tables.get(LEAST_LIKED, [0])[0])
        self.disliked = float(tables[DISLIKED][0]) if DISLIKED in tables else None
        self._repeats = data.repeats is True

    def signals(
        self, names: Collection[str], network: Tensor, items: Tensor, ratings: Tensor,
        trend: Tensor | None = None,
    ) -> Iterator[Tensor]:  # fmt: skip
        """Each is (histories, catalogue), or one row for all. Item 0 is padding, or unknown."""
        is_real, is_liked = items > 0, ratings >= self._least_liked
        votes = (is_real if self._all_vote else is_real & (ratings > 0)).float()
        liked = (is_real & is_liked).float()

        def counted(weights: Tensor) -> Tensor:
            return torch.zeros_like(network).scatter_add_(1, items, weights)

        for name in names:
            if name in self.followers:
                latest = items[:, -self._voting :], votes[:, -self._voting :]
                shares = self.followers[name].shares(*latest, torch.zeros_like(network))
                yield _log_of(shares, _FLOORS.get(name, _FLOOR))
            elif name == "trend":
                yield _log_of(self._tables[TREND].clone() if trend is None else trend)
            elif name == "had_lately":
                yield counted(liked * _FADING ** (liked.sum(1, keepdim=True) - liked.cumsum(1)))
            elif name in OF_REPEATS:
                counts = counted(is_real.float() - liked if name == "passed_over" else liked)
                yield counts.clamp_(max=1) if name == "had" else _log_of(counts, 1)
            else:
                yield {"network": network, "popular": self._popular}[name]

    def __call__(
        self, weights: Weights, network: Tensor, items: Tensor, ratings: Tensor,
        trend: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        signals = self.signals(weights, network, items, ratings, trend)
        return summed(weights.values(), signals, network)

    def barring(self, scores: Tensor, items: Tensor, ratings: Tensor) -> Tensor:
        """An item that a user disliked, and has not liked since, is no repeat to recommend."""
        if not self._repeats or self.disliked is None:
            return scores
        places = torch.arange(1.0, items.shape[1] + 1)
        bad, good = (
            torch.zeros_like(scores).scatter_reduce(1, items, places * own, "amax")
            for own in (ratings < self.disliked, ratings >= max(self._least_liked, self.disliked))
        )
        return scores.masked_fill(bad > good, -torch.inf)

    def lifted(self, scores: Tensor) -> Tensor:
        """A sudden best-seller gets at least its chance. No validation row can have foreseen it."""
        if (chances := self._tables.get(BEST_SELLERS)) is None:
            return scores
        floors = torch.where(chances > 0, chances.clamp(min=1e-9).log(), -1e4)
        return torch.maximum(scores, scores[:, 1:].logsumexp(1, keepdim=True) + floors)
