"""Behaviour cloning: do what the data did, whatever it earned."""

from torch import Tensor

from rlbuf.core.data import Batch, Nested
from rlbuf.core.data.extras import ALLOWED

from ..abilities import Abilities
from ..base import Agent, Report
from ..learning.updates import compiled
from ..network_factory import Head
from ..policy.choices import Choice
from ..policy.distributions import distribution_for
from ..policy.masks import masked


class BC(Agent):
    """Copies the actions that a file holds."""

    kind = "bc"
    abilities = Abilities(
        schedule="offline", logs=True, values=False, stochastic=True, normalized=True
    )

    def build(self) -> None:
        # Actions that a deterministic actor can give are regressed. Others need a distribution.
        head = self.network_factory.head()
        self.head = head or Head()
        self.policy = (
            None if head else distribution_for(self.actions, "gaussian", 1.0).to(self.device)
        )
        outputs = self.policy.inputs if self.policy else self.actions.size
        self.actor = self.network_factory.actor(outputs, self.network)
        self.adam = self.optimizer(self.actor, self.policy)

    def act(self, obs: Nested) -> Choice | Tensor:
        outputs = self.actor(obs)
        return self.head.codes(outputs) if self.policy is None else Choice(self.policy, outputs)

    @compiled
    def learn(self, batch: Batch) -> Report:
        outputs = masked(self.actor(batch.obs), batch.extras.get(ALLOWED))
        if self.policy is None:
            errors = self.head.cloning_errors(outputs, batch)
        else:
            errors = -self.policy.score(outputs, batch.action)
        loss = (batch.weight * errors).mean()
        self.adam.minimize(loss)
        return Report({"cloning": loss}, errors.detach())
