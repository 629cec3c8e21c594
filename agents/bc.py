"""Behaviour cloning: do what the data did, whatever it earned."""

from torch import Tensor

from rlbuf.buffers.data import Array, Batch, Nested

from .base import Agent, LogSettings, Report
from .nn.distributions import distribution_for
from .nn.network import infer


class BC(Agent):
    """Copies the actions in a saved buffer, or the next items in a log."""

    kind = "bc"
    Settings = LogSettings
    needs_data = True
    takes_logs = True

    def build(self) -> None:
        # Continuous actions are regressed. With any discrete ones, the policy is a distribution.
        self.policy = None
        if self.actions.choices or (self.actions.unbounded and self.context.catalog is None):
            self.policy = distribution_for(self.actions, "gaussian", 1.0).to(self.device)
        self.actor, self.head = self.deterministic_actor(
            self.policy.inputs if self.policy else None
        )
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
