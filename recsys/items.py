"""A recommender's catalogue, which its checkpoints hold."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from rlbuf.buffers import History
from rlbuf.buffers.data import Array
from rlbuf.envs.collect.episodes import Policy

from .logs.histories import Histories, Part

PREFIX = "catalog."


@dataclass(frozen=True)
class Items:
    """Row 0 of each array is padding, and stands for any unknown item."""

    ids: Array
    embeddings: Array
    popularity: Array

    @classmethod
    def of(cls, histories: Histories) -> Items:
        positives = histories.item[histories.positive & (histories.part == Part.TRAIN)]
        counts = np.bincount(positives, minlength=len(histories.item_ids))
        return cls(histories.item_ids, histories.embeddings, counts.astype(np.float32))

    @classmethod
    def from_tables(cls, tables: Mapping[str, Array]) -> Items:
        ids = np.array(json.loads(tables[f"{PREFIX}ids"].tobytes()))
        return cls(ids, tables[f"{PREFIX}embeddings"].copy(), tables[f"{PREFIX}popularity"])

    def tables(self) -> dict[str, Array]:
        ids = np.frombuffer(json.dumps(self.ids.tolist()).encode(), np.uint8)
        arrays = {"ids": ids, "embeddings": self.embeddings, "popularity": self.popularity}
        return {PREFIX + name: array for name, array in arrays.items()}


def score_items(policy: Policy, view: History, items: Array, ratings: Array, mask: Array) -> Array:
    """(histories, catalogue) scores, for histories laid out as `History.present` takes them."""
    _, queries, _ = policy(
        policy.start(len(items)), view.present(items, ratings, mask), None, "greedy"
    )
    return (torch.from_numpy(queries) @ torch.from_numpy(view.table).T).numpy()
