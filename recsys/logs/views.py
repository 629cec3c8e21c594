"""A log's training rows as batches: with their slates, their returns, and the steps before them."""

from dataclasses import dataclass

import numpy as np

from rlbuf.buffers import History
from rlbuf.buffers.storage.store import Store
from rlbuf.core.data import Array, Batch, State, kernel
from rlbuf.core.data.extras import LOGGED

from .histories import Histories


@kernel
def _add_later_rewards(users: Array, slates: Array, gamma: float, rewards: Array) -> None:
    """Each row gains its user's discounted return from the next slate on."""
    later, own = 0.0, 0.0
    for row in range(len(rewards) - 1, -1, -1):
        if row + 1 < len(rewards) and slates[row] != slates[row + 1]:
            later, own = gamma * (later + own) * (users[row] == users[row + 1]), 0.0
        own += rewards[row]
        rewards[row] += later


def returns_of(histories: Histories, rows: Array, worth: Array, gamma: float) -> Array:
    """Less the mean of what follows, which would multiply every error in a propensity."""
    returns = worth.astype(np.float32)
    _add_later_rewards(histories.user[rows], histories.stops(rows), gamma, returns)
    returns -= (returns - worth).sum() / max(len(rows), 1)
    return returns


@dataclass(eq=False, init=False)
class LogView(History):
    """For a buffer that holds these `rows` of the histories. It is saved as a plain `History`.

    `extras["steps"]` has (rows, steps) of what to learn from: the drawn row alone, or if it
    `packs`, all of the `length` rows that end with it. Those may be several users', end to end,
    so that nothing is padded and every row is learned from equally often.
    """

    def __init__(
        self, length: int, histories: Histories, rows: Array, packs: bool, returns: Array | None
    ) -> None:
        super().__init__(length, histories.embeddings)
        self._histories, self._rows, self._packs, self._returns = histories, rows, packs, returns

    def describe(self) -> State:
        return super().describe() | {"kind": History.kind}

    def _seen_at(self, rows: Array) -> dict[str, Array]:
        before = self._histories.before(rows, self.length)
        return self.present(
            self._histories.item[before], self._histories.rating[before], before >= 0
        )

    def read(
        self, store: Store, slots: Array, n_step: int, gamma: float, rng: np.random.Generator | None
    ) -> Batch:
        batch, histories = super().read(store, slots, n_step, gamma, rng), self._histories
        if histories.slate_start is not None:  # a slate's rows knew nothing of each other
            after = self._rows[slots] + (store.successors(slots, n_step) >= 0).sum(1)
            batch.obs = self._seen_at(self._rows[slots])
            batch.next_obs = self._seen_at(after.clip(max=len(histories.item) - 1))
        places = np.arange(self.length if self._packs else 1)
        ids = (slots[:, None] - places[::-1]) % len(self._rows)
        rows = self._rows[ids]
        steps = {"item": histories.item[rows], "positive": histories.positive[rows]}
        steps["counts"] = np.ones(ids.shape, bool)
        if self._packs:
            source = places - (rows - histories.stops(rows))  # the step whose query chose it
            steps["source"] = source.clip(0)
            steps["counts"] = (source >= 0) & (histories.lengths(rows) > 0)
            turns = np.cumsum(np.diff(rows, prepend=rows[:, :1]) != 1, axis=1)
            batch.obs["packed"] = histories.item[rows - 1], histories.rating[rows - 1], turns
        if self._returns is not None:
            steps["return"] = self._returns[ids]
        if histories.propensity is not None:
            steps["propensity"] = histories.propensity[rows]
        batch.extras[LOGGED] = steps
        return batch
