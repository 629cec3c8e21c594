"""Soft actor-critic, with the entropy weight tuned as in Haarnoja et al. (2018b)."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from rlbuf.core.data import Array, Batch, Nested

from ..abilities import Abilities
from ..base import Agent, Report
from ..learning.cloning import with_cloning
from ..learning.critics import Critics
from ..learning.losses import row_mean, td_target
from ..learning.updates import compiled
from ..policy.choices import MAX_LOG_STD, MIN_LOG_STD, Choice, Squashed
from ..settings import ActorSettings, CriticSettings, ScalingSettings, TargetSettings


class SACSettings(ScalingSettings, TargetSettings, ActorSettings, CriticSettings):
    on_clone: ClassVar = {"entropy": 0.1}

    actor_lr: float | None = Field(None, ge=0, description="The actor's own rate, if not lr.")
    critics: int = Field(2, ge=1, le=32, description="Critics; values are the least of them.")
    bc_weight: float = Field(0.0, ge=0, description="The weight of cloning. From a file, 1.")
    entropy: float = Field(1.0, gt=0, description="The entropy's weight, or its first value.")
    tune_entropy: bool = Field(True, description="Learn that weight, to meet target_entropy.")
    target_entropy: float | None = Field(
        None, description="The entropy to aim for. Null is minus the number of action dimensions."
    )
    clip_mean: float | None = Field(None, gt=0, description="Clip the mean to this, before tanh.")

    @model_validator(mode="before")
    @classmethod
    def _keep_units(cls, given: object) -> object:
        """A fixed weight of entropy is in the rewards' own units."""
        is_fixed = isinstance(given, dict) and given.get("tune_entropy") is False
        return {"scale_rewards": False, **given} if isinstance(given, dict) and is_fixed else given

    def idle(self) -> Iterator[tuple[str, str]]:
        yield from super().idle()
        if not self.tune_entropy:
            yield "target_entropy", "without agent.tune_entropy"


class SAC(Agent):
    """A stochastic actor that trades reward against entropy, for bounded continuous actions."""

    kind = "sac"
    Settings = SACSettings
    settings: SACSettings
    abilities = Abilities(
        "continuous", cloning=True, needs_rewards=True, stochastic=True, normalized=True,
        steady=True,
    )  # fmt: skip

    def build(self) -> None:
        settings = self.settings
        self.actor = self.network(2 * self.actions.size)
        self.critics = Critics(self, settings.critics, hidden=settings.critic_hidden)
        self.log_weight = nn.Parameter(
            torch.tensor([math.log(settings.entropy)], dtype=torch.float32, device=self.device)
        )
        self.actor_optimizer = self.optimizer(self.actor, self.log_weight, lr=settings.actor_lr)
        self.critic_optimizer = self.optimizer(*self.critics.online)

    def act(self, obs: Nested) -> Choice:
        outputs = self.actor(obs)
        if limit := self.settings.clip_mean:
            mean, log_std = outputs.chunk(2, 1)
            outputs = torch.cat([mean.clamp(-limit, limit), log_std], 1)
        return Choice(Squashed(), outputs)

    def state_value(self, obs: Nested) -> Tensor:
        """With the entropy bonus of later steps, which the critics include."""
        return self.critics.least(obs, self.greedy(obs))

    def as_own_layer(self, weight: Array, bias: Array) -> tuple[str, Array, Array]:
        """It gives deviations too, which start small."""
        spread = np.full_like(bias, math.log(0.2))
        return "actor", np.vstack([weight, 0 * weight]), np.append(bias, spread)

    def sample(self, obs: Nested) -> tuple[Tensor, Tensor]:
        """Actions from the tanh-squashed Gaussian, and their log-probabilities."""
        mean, log_std = SAC.act(self, obs).outputs.chunk(2, 1)
        log_std, noise = log_std.clamp(MIN_LOG_STD, MAX_LOG_STD), self.normal(*mean.shape)
        raw = torch.addcmul(mean, log_std.exp(), noise)  # mean + std * noise
        # log(1 - tanh(x)^2) = 2 (log 2 + x - softplus(2 x)), which stays finite for large x.
        constant = -0.5 * noise.square() - (0.5 * math.log(2 * math.pi) + math.log(4))
        squash = nn.functional.softplus(raw, beta=2) * 4 - raw * 2
        return raw.tanh(), (constant - log_std + squash).sum(1)

    @compiled
    def learn(self, batch: Batch) -> Report:
        settings, obs = self.settings, batch.obs
        with torch.no_grad():
            weight = self.log_weight.exp()
            action, log_prob = self.sample(batch.next_obs)
            next_value = self.critics.least_target(batch.next_obs, action) - weight * log_prob
            targets = td_target(batch, next_value)
        critic_loss, errors = self.critics.loss(batch, targets, settings.loss)
        self.critic_optimizer.minimize(critic_loss)

        action, log_prob = self.sample(obs)
        shares = batch.weight if settings.weigh_actor else None
        loss = actor_loss = row_mean(weight * log_prob - self.critics.least(obs, action), shares)
        entropy = -row_mean(log_prob.detach(), shares)
        if settings.tune_entropy:
            wanted = settings.target_entropy
            excess = entropy - (-self.actions.size if wanted is None else wanted)
            loss = actor_loss + self.log_weight * excess
        losses = {"critic": critic_loss, "actor": actor_loss}

        def gaps(codes: Tensor) -> Tensor:
            return (self.greedy(obs) - codes).square().mean(1) * row_mean(targets.abs(), shares)

        loss = with_cloning(loss, batch, losses, gaps, settings.bc_weight, settings.weigh_actor)
        self.actor_optimizer.minimize(loss)
        self.critics.follow(settings.tau)
        return Report(losses | {"entropy": entropy, "entropy_weight": weight}, errors)
