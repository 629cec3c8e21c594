"""The view that reads a log of interactions, stored as ids, as frames of embeddings."""

from dataclasses import dataclass, field

import numpy as np

from rlbuf.core.data import Array, Batch, Field, Schema

from .parts import setting
from .storage.store import Store
from .views import View


@dataclass(eq=False)
class History(View):
    """Rows hold one `item` and its `rating`; observations come back as the latest `length` of them.

    `table` has each item's embedding, and is saved with the buffer. Actions come back as embeddings
    too, with their ids in `extras["item"]`.
    """

    kind = "history"
    in_spec = False
    follows_links = True

    length: int = setting(10, "Items in a history.", low=1)
    table: Array = field(default_factory=lambda: np.zeros((1, 1), np.float32), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.table, np.ndarray) or self.table.ndim != 2:
            raise ValueError("table must be an array with a row for each item")

    def check(self, schema: Schema) -> None:
        obs = schema.obs if isinstance(schema.obs, dict) else {}
        parts = (obs.get("item"), schema.action, obs.get("rating"))
        if not all(isinstance(part, Field) and not part.shape for part in parts):
            raise ValueError("a history needs single numbers as obs/item, obs/rating and action")

    def present(self, items: Array, ratings: Array, mask: Array) -> dict[str, Array]:
        """(rows, steps) histories, oldest first, as observations. Zeros pad the front."""
        items = items * mask
        embeddings = self.table.take(items, axis=0)
        embeddings[~mask] = 0
        return {"items": items, "embeddings": embeddings, "ratings": ratings * mask, "mask": mask}

    def _frames(self, store: Store, slots: Array, length: int) -> tuple[Array, Array, Array]:
        chains = np.ascontiguousarray(store.predecessors(slots, length)[:, ::-1])
        return store.read("obs/item", chains), store.read("obs/rating", chains), chains >= 0

    def read(
        self, store: Store, slots: Array, n_step: int, gamma: float, rng: np.random.Generator | None
    ) -> Batch:
        batch = store.gather(slots, n_step, gamma)
        windows = store.successors(slots, n_step)
        lasts = windows[np.arange(len(slots)), np.count_nonzero(windows >= 0, axis=1) - 1]
        newest = (batch.next_obs["item"], batch.next_obs["rating"], np.ones(len(slots), bool))
        pairs = zip(self._frames(store, lasts, self.length), newest, strict=True)
        batch.next_obs = self.present(*(np.column_stack([old[:, 1:], new]) for old, new in pairs))
        batch.obs = self.present(*self._frames(store, slots, self.length))
        batch.extras["item"], batch.action = batch.action, self.table[batch.action]
        return batch
