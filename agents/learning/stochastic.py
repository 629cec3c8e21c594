"""Acting by a network whose outputs describe a distribution."""

from torch import Tensor, nn

from rlbuf.core.data import Array, Nested

from ..base import Agent
from ..networks.distributions import Distribution
from ..networks.network import infer
from ..policy.base import StochasticPolicy
from ..policy.masks import masked


class StochasticActor(Agent):
    """A subclass's `build` makes the actor, and the `policy` that reads its outputs."""

    policy_class = StochasticPolicy
    actor: nn.Module
    policy: Distribution

    def choose(self, obs: Nested, explore: bool, mask: Array | None = None) -> Array:
        return self.policy.draw(masked(infer(self.actor, obs), mask), self.rng if explore else None)

    def greedy(self, obs: Nested, mask: Tensor | None = None) -> Tensor:
        return self.policy.mode(masked(self.actor(obs), mask))

    def _log_chances(self, obs: Nested, codes: Array, mask: Array | None) -> Array:
        return self.policy.log_chances(masked(infer(self.actor, obs), mask), codes)
