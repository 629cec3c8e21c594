"""The slate simulator's third version, whose users have the taste that their histories show."""

import functools

from gymnasium import spaces

from rlbuf.core.data import Array, Nested
from rlbuf.envs.builtin.array_env import ArrayVectorEnv

from .fair_session import FairSession
from .responses import sigmoid


class TasteSession(FairSession):
    summary = "Show slates to simulated users, who have the taste that a log shows."
    usual_reading, has_taste, usual_aversion = {}, True, 1

    @functools.cached_property
    def profiles(self) -> dict[str, Array]:
        return self.model.surprises.profiles(self.embeddings[:, :-1])

    def _profile_spaces(self) -> dict[str, spaces.Space[Nested]]:
        sizes = {"level": 1, "taste": self.embeddings.shape[1] - 1}
        return {name: spaces.Box(-1e6, 1e6, (size,)) for name, size in sizes.items()}

    def _worth_to(self, profile: Nested) -> Array:
        model, taste = self.model, profile["taste"] * bool(self.model.taste)
        affinity = (taste @ self.embeddings[:, :-1].T)[..., None] * model.affinity_weights
        worth: Array = sigmoid(model.item_logits + affinity) @ self.weights
        return worth


class VectorTasteSession(ArrayVectorEnv):
    single = TasteSession
