"""The slate simulator's second version, in which agents and baselines play by the same rules."""

import functools

import numpy as np

from rlbuf.core.data import Array
from rlbuf.envs.builtin.array_env import ArrayVectorEnv, Baseline

from .slate_session import SlateSession

_AVERAGED_USERS = 500


class FairSession(SlateSession):
    summary = "Show slates to simulated users, with the same rules for agents and baselines."
    action_modes = ("item_by_item", "vector", "slate")
    bars_history = True
    __init__ = functools.partialmethod(SlateSession.__init__, action_mode="item_by_item")

    @functools.cached_property
    def _ranks(self) -> Array:
        """Scores that put the catalogue in the order that is best for the average user."""
        users = np.random.default_rng(0).choice(self.user_model.visitors, _AVERAGED_USERS)
        worth = np.mean([self._worth(user[None]) for user in users], 0)
        count = min(2 * self.history + self.slate_size, len(self.item_ids) - 1)
        order = self._item_by_item(worth, np.zeros((1, 1), np.int32), count, abs)[0][0]
        ranks = np.zeros(len(self.item_ids), np.float32)
        ranks[order] = np.arange(count, 0, -1)
        return ranks

    def baselines(self) -> dict[str, Baseline]:
        constant = self._best_by(lambda rows, rng: np.tile(self._ranks, (rows, 1)))
        return super().baselines() | {"constant": constant}


class VectorFairSession(ArrayVectorEnv):
    single = FairSession
