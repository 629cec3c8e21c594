"""A recommender's catalogue, which its checkpoints hold."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rlbuf.core.data import Array

from .histories import Histories

PREFIX = "catalog."


@dataclass(frozen=True)
class Items:
    """Row 0 of each array is padding, and stands for any unknown item."""

    ids: Array
    embeddings: Array
    popularity: Array
    trained: int
    look_alikes: Array
    private: Array | None = None
    """These three are as in `Histories`."""

    @classmethod
    def of(cls, histories: Histories) -> Items:
        counts = histories.neighbours.counts.astype(np.float32)
        untrained = histories.trained, histories.look_alikes, histories.private
        return cls(histories.item_ids, histories.embeddings, counts, *untrained)

    @classmethod
    def from_tables(cls, tables: Mapping[str, Array]) -> Items:
        ids = np.array(json.loads(tables[f"{PREFIX}ids"].tobytes()))
        return cls(
            ids, tables[f"{PREFIX}embeddings"].copy(), tables[f"{PREFIX}popularity"],
            int(tables.get(f"{PREFIX}trained", [len(ids)])[0]),
            tables.get(f"{PREFIX}look_alikes", np.zeros((0, 0), np.int32)),
            tables.get(f"{PREFIX}private"),
        )  # fmt: skip

    def tables(self) -> dict[str, Array]:
        ids = np.frombuffer(json.dumps(self.ids.tolist()).encode(), np.uint8)
        arrays = {"ids": ids, "embeddings": self.embeddings, "popularity": self.popularity}
        if self.trained < len(self.ids):
            arrays |= {"trained": np.array([self.trained]), "look_alikes": self.look_alikes}
        arrays |= {} if self.private is None else {"private": self.private}
        return {PREFIX + name: array for name, array in arrays.items()}

    def rows_of(self, ids: Array) -> Array:
        """0 for an id that it lacks."""
        row_of = {name: row for row, name in enumerate(self.ids.tolist())}
        return np.array([row_of.get(name, 0) for name in ids.tolist()], np.int32)


def continuing(histories: Histories, before: Items, refits: bool) -> Histories:
    """With the earlier items too, and vectors that an earlier policy can read.

    A new fit has other axes, so it is mapped onto the old. An item's vector then moves towards it
    by the share of its rows that are new.
    """
    now, rows = Items.of(histories), before.rows_of(histories.item_ids)
    if not rows.any():
        raise ValueError(
            f"its items, such as {str(before.ids[1])!r}, are not the log's, such as "
            f"{str(now.ids[1])!r}"
        )
    if (width := before.embeddings.shape[1]) != now.embeddings.shape[1]:
        raise ValueError(f"its embeddings have {width} values, and these {now.embeddings.shape[1]}")
    table, old, counts = now.embeddings, before.embeddings[rows], before.popularity[rows]
    was_private = np.zeros(len(before.ids), bool) if before.private is None else before.private
    if refits:
        counts = counts * ~was_private[rows]
        weighted = table.T * np.minimum(counts, now.popularity).astype(float)
        table = table @ np.linalg.lstsq(weighted @ table, weighted @ old, rcond=1e-4)[0]
        share = np.where(counts, 1 - counts / np.maximum(now.popularity, counts.clip(1)), 1)
        table = (old + share[:, None] * (table - old)).astype(np.float32)
    gone = np.setdiff1d(np.arange(1, len(before.ids)), rows)
    return replace(
        histories,
        item_ids=np.append(now.ids, before.ids[gone]),
        embeddings=np.vstack([table, before.embeddings[gone]]),
        private=None if now.private is None else np.append(now.private, was_private[gone]),
    )
