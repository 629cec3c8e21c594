"""DDPG (Lillicrap et al. 2016), and TD3 (Fujimoto et al. 2018) as the same rule with its three
additions switched on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from rlbuf.core.data import Array, Batch, Nested, Steps

from ..abilities import Abilities
from ..base import Agent, Report
from ..learning.cloning import with_cloning
from ..learning.critics import Critics
from ..learning.losses import row_mean, td_target
from ..learning.updates import compiled
from ..networks.optim import Target
from ..policy.choices import Choice
from ..policy.noise import Noise
from ..settings import ActorSettings, CriticSettings, ScalingSettings, TargetSettings, redefault


class DDPGSettings(ScalingSettings, TargetSettings, ActorSettings, CriticSettings):
    on_clone: ClassVar = {"noise": 0.1}

    actor_lr: float | None = Field(None, ge=0, description="The actor's own rate, if not lr.")
    noise: float = Field(
        0.2, ge=0, description="The exploration noise's deviation, in half action ranges."
    )
    noise_kind: Literal["gaussian", "ou"] = Field(
        "gaussian", description="Independent noise, or Ornstein-Uhlenbeck noise that drifts."
    )
    noise_decay: float = Field(
        0.99995, gt=0, le=1, description="The factor by which the noise shrinks at each step."
    )
    noise_floor: float = Field(0.1, ge=0, description="The noise shrinks no further than this.")
    critics: int = Field(1, ge=1, le=32, description="Critics; targets take the least of them.")
    policy_delay: int = Field(1, ge=1, description="Critic updates for each update of the actor.")
    target_noise: float = Field(0.0, ge=0, description="Noise on the target's action.")
    target_noise_clip: float = Field(0.5, ge=0, description="The most that noise may be.")
    action_penalty: float = Field(
        0.0, ge=0, description="The weight of the actor's squared outputs, against saturation."
    )
    bc_weight: float = Field(
        0.0,
        ge=0,
        description="The weight of cloning in the actor's loss. From a file, 1 by default.",
    )

    def idle(self) -> Iterator[tuple[str, str]]:
        yield from super().idle()
        if not self.target_noise:
            yield "target_noise_clip", "without agent.target_noise"

    @property
    def has_drifting_noise(self) -> bool:
        return self.noise_kind == "ou"


class DDPG(Agent):
    """A deterministic actor that climbs a learned critic, for bounded continuous actions."""

    kind = "ddpg"
    Settings = DDPGSettings
    settings: DDPGSettings
    abilities = Abilities(
        "continuous", cloning=True, logs=True, needs_rewards=True, normalized=True, steady=True
    )

    def build(self) -> None:
        settings = self.settings
        head = self.network_factory.head()
        assert head is not None
        self.actor, self.head = self.network_factory.actor(self.actions.size, self.network), head
        self.critics = Critics(self, settings.critics, hidden=settings.critic_hidden)
        self.target_actor = Target(self.actor)
        self.actor_optimizer = self.optimizer(self.actor, lr=settings.actor_lr)
        self.critic_optimizer = self.optimizer(*self.critics.online)
        self.noise = Noise(
            settings.noise_kind, settings.noise, settings.noise_decay, settings.noise_floor
        )

    def act(self, obs: Nested) -> Choice:
        return Choice(self.noise, self.head.codes(self.actor(obs)))

    def state_value(self, obs: Nested) -> Tensor:
        return self.critics.least(obs, self.head.action(self.actor(obs)))

    def observe(self, steps: Steps) -> None:
        self.noise.restart(steps.terminated | steps.truncated)

    def as_own_layer(self, weight: Array, bias: Array) -> tuple[str, Array, Array]:
        return "actor", weight, bias

    def targets(self, batch: Batch) -> Tensor:
        settings = self.settings
        action = self.head.action(self.target_actor(batch.next_obs))
        if settings.target_noise:
            clip = settings.target_noise_clip
            noise = (settings.target_noise * self.normal(*action.shape)).clamp(-clip, clip)
            action = (action + noise).clamp(-1, 1)
        return td_target(batch, self.critics.least_target(batch.next_obs, action))

    @property
    def period(self) -> int:
        return self.settings.policy_delay

    def learn(self, batch: Batch) -> Report:
        moves_actor = (self.critic_optimizer.steps + 1) % self.settings.policy_delay == 0
        return self._update(batch, moves_actor)

    @compiled
    def _update(self, batch: Batch, moves_actor: bool) -> Report:
        settings = self.settings
        targets = self.targets(batch)
        critic_loss, errors = self.critics.loss(batch, targets, settings.loss)
        self.critic_optimizer.minimize(critic_loss)
        losses = {"critic": critic_loss}

        if moves_actor:
            outputs, weight = self.actor(batch.obs), batch.weight if settings.weigh_actor else None
            action = self.head.action(outputs)
            loss = losses["actor"] = self.critics.actor_loss(batch.obs, action, weight)
            scale = row_mean(targets.abs(), weight)
            if settings.action_penalty:
                loss = loss + settings.action_penalty * row_mean(outputs.square(), weight)
            if settings.bc_weight:  # the critic's pull is made independent of the rewards' scale
                loss, scale = loss / scale.clamp(min=1e-6), torch.ones_like(scale)

            def gaps(codes: Tensor) -> Tensor:
                return self.head.cloning_errors(outputs, replace(batch, action=codes)) * scale

            loss = with_cloning(loss, batch, losses, gaps, settings.bc_weight, settings.weigh_actor)
            self.actor_optimizer.minimize(loss)
            self.target_actor.follow(settings.tau)
            self.critics.follow(settings.tau)
        return Report(losses, errors)


class TD3Settings(DDPGSettings):
    critics: int = redefault("critics", 2, DDPGSettings)
    policy_delay: int = redefault("policy_delay", 2, DDPGSettings)
    target_noise: float = redefault("target_noise", 0.2, DDPGSettings)


class TD3(DDPG):
    """DDPG with twin critics, a delayed actor and smoothed targets, against overestimation."""

    kind = "td3"
    Settings = TD3Settings
