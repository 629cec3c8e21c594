"""Behaviour cloning: do what the data did, whatever it earned."""

from torch import Tensor

from rlbuf.buffers.data import Array, Batch, Nested

from .base import Agent, Report
from .networks import Head
from .nn.distributions import distribution_for
from .nn.network import infer
from .released import LogSettings


class BC(Agent):
    """Copies the actions that a file holds."""

    kind = "bc"
    Settings = LogSettings
    learns_by = "offline"

    def build(self) -> None:
        # Actions that a deterministic actor can give are regressed. Others need a distribution.
        head = self._factory.head()
        self.head = head or Head()
        self.policy = (
            None if head else distribution_for(self.actions, "gaussian", 1.0).to(self.device)
        )
        outputs = self.policy.inputs if self.policy else self.actions.size
        self.actor = self._factory.actor(outputs, self.network)
        self.adam = self.optimizer(*filter(None, (self.actor, self.policy)))

    def choose(self, obs: Nested, explore: bool) -> Array:
        outputs = infer(self.actor, obs)
        return self.head.codes(outputs) if self.policy is None else self.policy.draw(outputs, None)

    def greedy(self, obs: Nested) -> Tensor:
        outputs = self.actor(obs)
        return self.head.action(outputs) if self.policy is None else self.policy.mode(outputs)

    def learn(self, batch: Batch) -> Report:
        return self._apply(self._update, batch)

    def _update(self, batch: Batch) -> Report:
        outputs = self.actor(batch.obs)
        if self.policy is None:
            errors = self.head.cloning_errors(outputs, batch)
        else:
            errors = -self.policy.score(outputs, batch.action)
        loss = (batch.weight * errors).mean()
        self.adam.minimize(loss)
        return Report({"cloning": loss}, errors.detach())
