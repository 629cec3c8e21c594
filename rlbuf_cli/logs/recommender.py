"""A recommender's catalogue, which its checkpoints hold, and its scoring on held-out rows."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rlbuf.agents import Agent
from rlbuf.agents.spaces.catalog import Catalog
from rlbuf.buffers import History
from rlbuf.buffers.data import Array
from rlbuf.envs.collect.episodes import Purpose
from rlbuf.envs.logs import progress, ranking, synthetic
from rlbuf.envs.logs.histories import Histories, Part
from rlbuf.envs.logs.reading.suspicions import SORTED_BY_ITEM, SWAPPED_COLUMNS

from ..registry import entries
from ..spec.model import Spec

PREFIX = "catalog."
_BESIDE_THE_SCORE = (SORTED_BY_ITEM, SWAPPED_COLUMNS)


@dataclass(frozen=True)
class Items:
    """Row 0 of each array is padding, and stands for any unknown item."""

    ids: Array
    embeddings: Array
    popularity: Array

    @classmethod
    def of(cls, histories: Histories) -> Items:
        wanted = histories.item[histories.positive & (histories.part == Part.TRAIN)]
        counts = np.bincount(wanted, minlength=len(histories.item_ids))
        return cls(histories.item_ids, histories.embeddings, counts.astype(np.float32))

    @classmethod
    def from_weights(cls, weights: Mapping[str, Array]) -> Items:
        ids = np.array(json.loads(weights[f"{PREFIX}ids"].tobytes()))
        return cls(ids, weights[f"{PREFIX}embeddings"].copy(), weights[f"{PREFIX}popularity"])

    @functools.cached_property
    def weights(self) -> dict[str, Array]:
        ids = np.frombuffer(json.dumps(self.ids.tolist()).encode(), np.uint8)
        arrays = {"ids": ids, "embeddings": self.embeddings, "popularity": self.popularity}
        return {PREFIX + name: array for name, array in arrays.items()}

    def view(self, spec: Spec) -> History:
        assert spec.data is not None
        return History(spec.data.max_history or spec.data.frame_size, self.embeddings)

    def catalog(self, spec: Spec) -> Catalog:
        encoder = entries("encoder")[spec.agent["state_encoder"]].factory
        return Catalog(self.embeddings, self.view(spec).length, encoder)


def score_items(agent: Agent, view: History, items: Array, ratings: Array, mask: Array) -> Array:
    """(histories, catalogue) scores, for histories laid out as `History.present` takes them."""
    queries = agent.choose(agent.observations.encode(view.present(items, ratings, mask)), False)
    return (torch.from_numpy(queries) @ torch.from_numpy(view.table).T).numpy()


class RankingJudge:
    """Scores a policy on held-out rows, beside the baselines."""

    def __init__(self, spec: Spec, histories: Histories, items: Items) -> None:
        self.spec, self.histories, self.view = spec, histories, items.view(spec)
        self._baselines: dict[str, Any] = {}

    def cases(self, purpose: Purpose) -> Array:
        part = Part.TEST if purpose is Purpose.TEST else Part.VALIDATION
        return ranking.choose_cases(self.histories, part, self.spec.eval.max_cases)

    def _rank(
        self, task: str, rows: Array, scorer: ranking.Scorer, tick: Callable[[], None]
    ) -> dict[str, Any]:
        def advance(share: float) -> None:
            progress.report(task, share)
            tick()

        return ranking.rank(self.histories, rows, scorer, self.spec.eval.k, advance)

    def baselines(self, rows: Array, tick: Callable[[], None]) -> dict[str, Any]:
        for name, scorer in ranking.baseline_scorers(self.histories, tick).items():
            if name not in self._baselines:
                self._baselines[name] = self._rank(f"ranking by {name}", rows, scorer, tick)
        return self._baselines

    @functools.cached_property
    def _case_counts(self) -> dict[str, int]:
        return ranking.count_cases(self.histories, self.cases(Purpose.TEST), Part.TEST)

    def __call__(self, agent: Any, purpose: Purpose, tick: Callable[[int], None]) -> dict[str, Any]:
        histories, rows = self.histories, self.cases(purpose)
        if not len(rows):
            return {}
        losses: list[float] = []

        def pause() -> None:
            tick(len(losses))

        def scorer(chunk: Array) -> Array:
            before = histories.before(chunk, self.view.length)
            past = (histories.item[before], histories.rating[before], before >= 0)
            scores, wanted = score_items(agent, self.view, *past), histories.item[chunk]
            norms = torch.from_numpy(scores[:, 1:]).logsumexp(1).numpy()
            losses.extend((norms - scores[np.arange(len(chunk)), wanted])[wanted > 0].tolist())
            return scores

        result: dict[str, Any] = {"k": self.spec.eval.k, "cases": len(rows)}
        result |= self._rank("ranking", rows, scorer, pause)
        if losses:
            result["loss"] = float(np.mean(losses))
        if purpose is Purpose.TEST:
            assert self.spec.data is not None
            result |= {"baselines": self.baselines(rows, pause)} | self._case_counts
            result["findings"] = [f for f in histories.findings if f["code"] in _BESIDE_THE_SCORE]
            result["synthetic"] = self.spec.data.path == synthetic.NAME
        return result
