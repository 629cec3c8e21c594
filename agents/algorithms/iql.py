"""Implicit Q-learning (Kostrikov et al. 2022)."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from rlbuf.core.data import Batch, Nested
from rlbuf.core.data.extras import ALLOWED

from ..abilities import Abilities
from ..base import Agent, Report
from ..learning.cloning import kind_for_cloning
from ..learning.critics import Critics
from ..learning.losses import regression_loss, weighted_mean
from ..learning.updates import compiled
from ..policy.choices import Choice
from ..policy.distributions import distribution_for
from ..policy.masks import masked
from ..settings import TargetSettings

MIN_LOG_STD = -5.0


class IQLSettings(TargetSettings):
    expectile: float = Field(
        0.7, gt=0, lt=1, description="0.5 values the logged actions; nearer 1, the best of them."
    )
    inverse_temperature: float = Field(
        3.0, ge=0, description="How much more the better actions are copied. 0 copies all alike."
    )
    max_weight: float = Field(100.0, ge=1, description="The most that one action may count.")
    reward_scale: float | None = Field(
        None, gt=0, description="Multiplies rewards. Null gives a file's a root mean square of 1."
    )

    def for_rewards(self, mean_square: Callable[[], float]) -> dict[str, object]:
        if self.reward_scale:
            return {}
        size = mean_square()
        return {"reward_scale": float(f"{size**-0.5:.3g}") if 0 < size < math.inf else 1.0}


class IQL(Agent):
    """Copies the better actions in a file, and never asks the value of one that it lacks."""

    kind = "iql"
    Settings = IQLSettings
    settings: IQLSettings
    abilities = Abilities(schedule="offline", needs_rewards=True, stochastic=True, normalized=True)

    def build(self) -> None:
        actions = self.actions
        self.policy = distribution_for(actions, kind_for_cloning(actions), 1.0).to(self.device)
        self.actor, self.value = self.network(self.policy.inputs), self.network(1)
        self.critics = Critics(self, 2, inputs=actions.continuous + sum(actions.choices))
        # Each loss reaches only its own network, so one optimiser serves them all.
        self.adam = self.optimizer(self.actor, self.policy, self.value, *self.critics.online)

    def act(self, obs: Nested) -> Choice:
        return Choice(self.policy, self.actor(obs))

    def state_value(self, obs: Nested, mask: Tensor | None = None) -> Tensor:
        values: Tensor = self.value(obs) / (self.settings.reward_scale or 1.0)
        return values

    def _extras(self, batch: Batch) -> dict[str, Nested]:
        extras, actions = super()._extras(batch), self.actions
        if not actions.choices:
            return extras
        amounts, choices = np.split(actions.encode(batch.action), [actions.continuous], 1)
        flags = [choices[:, [k]] == np.arange(count) for k, count in enumerate(actions.choices)]
        return extras | {"one_hot": np.concatenate([amounts, *flags], 1, dtype=np.float32)}

    def learn(self, batch: Batch) -> Report:
        report = self._update(batch)
        if not self.adam.steps % 16:  # where the logged actions are exact, it would fall for ever
            for log_std in self.policy.parameters():
                log_std.detach().clamp_(min=MIN_LOG_STD)
        return report

    @compiled
    def _update(self, batch: Batch) -> Report:
        settings = self.settings
        valued = replace(batch, action=batch.extras.get("one_hot", batch.action))
        with torch.no_grad():
            action_value = self.critics.least_target(batch.obs, valued.action)
            following = batch.discount * self.value(batch.next_obs).view(-1)
            targets = batch.reward * (settings.reward_scale or 1.0) + following
        critic_loss, errors = self.critics.loss(valued, targets, settings.loss)

        gain = action_value - self.value(batch.obs).view(-1)
        side = torch.where(gain.detach() > 0, settings.expectile, 1 - settings.expectile)
        value_loss = regression_loss(gain, batch.weight * side)

        exponent = settings.inverse_temperature * gain.detach()
        weight = batch.weight * exponent.clamp(-30, math.log(settings.max_weight)).exp()
        outputs = masked(self.actor(batch.obs), batch.extras.get(ALLOWED))
        actor_loss = -weighted_mean(self.policy.score(outputs, batch.action), weight)

        self.adam.minimize(critic_loss + value_loss + actor_loss)
        self.critics.follow(settings.tau)
        return Report({"critic": critic_loss, "value": value_loss, "actor": actor_loss}, errors)
