"""Top-K off-policy REINFORCE (Chen et al. 2019)."""

import dataclasses
import math

import torch
from pydantic import Field
from torch import Tensor

from rlbuf.agents import Abilities, Agent, LogSettings, Report
from rlbuf.agents.settings import redefault
from rlbuf.core.data import Batch, Nested
from rlbuf.core.data.extras import LOGGED
from rlbuf.core.errors import SpaceError

from .heads import ItemHead


class ReinforceSettings(LogSettings):
    gamma: float = redefault("gamma", 0.9)
    top_k: int | None = Field(
        None, ge=1, description="The length of the lists that it is for. Null is eval.k."
    )
    max_weight: float = Field(
        20.0, gt=0, description="The most that the policy's chance over the logged one may count."
    )
    fit_propensities: bool | None = Field(
        None, description="Learn the logging policy. Null does so if the log has no propensities."
    )


class Reinforce(Agent):
    """Recommends what led to reward in a log, corrected for how often it was shown."""

    kind = "reinforce"
    Settings = ReinforceSettings
    settings: ReinforceSettings
    abilities = Abilities(schedule="offline", memory=False, logs=True)

    def build(self) -> None:
        if not isinstance(head := self.network_factory.head(), ItemHead):
            raise SpaceError("reinforce learns from a log of users and items. For steps, use iql")
        self.head, self.actor = head, self.network_factory.actor(self.actions.size, self.network)
        self.logger = None
        if self.settings.fit_propensities:  # networks of its own, so that neither moves the other
            networks = dataclasses.replace(self.network_factory)
            self.logger_head = networks.head()
            self.logger = networks.actor(self.actions.size, self.network)
        self.adam = self.optimizer(self.actor, self.logger)

    def act(self, obs: Nested) -> Tensor:
        return self.head.codes(self.actor(obs))

    def learn(self, batch: Batch) -> Report:
        batch, settings, losses = self.tensors(batch), self.settings, {}
        steps, k = batch.extras[LOGGED], settings.top_k or 1
        shares = batch.weight[:, None] * steps["counts"]
        surprise = self.head.surprise(self.actor(batch.obs), batch)
        if self.logger is None:
            logged = -steps["propensity"].log()
        else:
            assert isinstance(self.logger_head, ItemHead)
            logged = self.logger_head.surprise(self.logger(batch.obs), batch)
            losses["propensity"] = (shares * logged).mean()
        with torch.no_grad():
            ratio = (logged - surprise).clamp(max=math.log(settings.max_weight)).exp()
            # An item that is nearly sure to be in the list gains nothing from a higher chance.
            weight = ratio * (-(-surprise).expm1()) ** (k - 1) * steps["return"]
        losses["policy"] = (shares * weight * surprise).mean()
        self.adam.minimize(sum(losses.values(), torch.zeros(())))
        return Report(losses, (weight * surprise.detach()).abs().mean(1))
