"""The task of recommending: observations are histories of items, and an action is an embedding."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from rlbuf.buffers.data import Array, Nested

from ..nn.history import StateEncoder
from .observations import Observations


@dataclass(frozen=True)
class Catalog:
    embeddings: Array
    """A row for each item. Row 0 is padding."""
    history_length: int
    state_encoder: type[StateEncoder]

    @property
    def width(self) -> int:
        return int(self.embeddings.shape[1])

    def spaces(self) -> tuple[spaces.Dict, spaces.Box]:
        length = self.history_length
        history = spaces.Dict(
            embeddings=spaces.Box(-np.inf, np.inf, (length, self.width)),
            ratings=spaces.Box(-np.inf, np.inf, (length,)),
            mask=spaces.MultiBinary((length,)),
        )
        return history, spaces.Box(-np.inf, np.inf, (self.width,))


class HistoryObservations(Observations):
    """Histories go to a state encoder as they are."""

    def encode(self, obs: Nested) -> Nested:
        return obs["embeddings"], obs["ratings"], obs["mask"]
