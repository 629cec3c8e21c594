"""DDPG with a horizon of one step: a worker that sees a task and names its demand."""

from dataclasses import replace

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from rlbuf.core.data import Array, Batch, Nested, Steps

from ..abilities import Abilities
from ..base import Agent, Report, observations_for
from ..learning.critics import Critics
from ..learning.demand_band import DemandBand, confine, quantile_loss
from ..learning.losses import row_mean
from ..learning.updates import compiled
from ..networks.mlp import Activation
from ..policy.choices import Choice
from ..policy.noise import Noise
from ..settings import ActorSettings, redefault
from ..spaces.moments import Moments
from .ddpg import DDPGSettings

# About that of numbers from 0 to 1. At 1, the critic fits the noise of its rows.
DEVIATION = 0.3


class WorkerSettings(ActorSettings):
    gamma: float = Field(0.0, ge=0, le=0, description="Always 0: a worker never looks ahead.")
    lr: float = redefault("lr", 3e-3)
    activation: Activation = redefault("activation", "tanh")
    actor_lr: float | None = redefault("actor_lr", 3e-4, DDPGSettings)
    noise: float = Field(
        0.3, ge=0, description="The exploration noise's deviation, in whole action ranges."
    )
    noise_decay: float = redefault("noise_decay", 0.99995, DDPGSettings)
    noise_floor: float = redefault("noise_floor", 0.05, DDPGSettings)
    standardize: bool = Field(
        True, description="Standardise tasks, demands and rewards, so units do not matter."
    )
    band_penalty: float = Field(
        5.0,
        ge=0,
        description="The cost of a demand outside the band of those seen for such a task.",
    )

    @property
    def scales_itself(self) -> bool:
        return self.standardize


class UnitFreeMoments(Moments):
    """Scales to a chosen deviation, with no floor under the variance: any is large in some unit."""

    def __init__(self, active: Array, deviation: float) -> None:
        super().__init__(active)
        self._deviation = deviation

    def absorb(self, values: Array) -> None:
        super().absorb(values)
        varies = self.squares > 0
        self.scale[:] = 1
        self.scale[varies] = self._deviation * np.sqrt(self.count / self.squares[varies])


class DDPGWorker(Agent):
    """One-step DDPG: the critic learns what a demand earns, and the actor climbs it.

    The critic only guesses at demands unlike those it has seen, so the actor is kept among them.
    """

    kind = "ddpg_worker"
    Settings = WorkerSettings
    settings: WorkerSettings
    abilities = Abilities("continuous", memory=False, schedule="one_step", needs_rewards=True)

    def build(self) -> None:
        settings = self.settings
        # The reward, and then the demand.
        self._outcomes = UnitFreeMoments(np.ones(1 + self.actions.size), DEVIATION)
        if settings.standardize:
            self._standardize_tasks()
        self.actor = self.network(self.actions.size)
        self.critics = Critics(self, 1, with_targets=False)
        self.actor_optimizer = self.optimizer(self.actor, lr=settings.actor_lr)
        self.critic_optimizer = self.optimizer(self.critics)
        # Codes span [-1, 1], which is two units for one whole range.
        self.noise = Noise(
            "gaussian", 2 * settings.noise, settings.noise_decay, 2 * settings.noise_floor
        )
        if settings.band_penalty:
            self.band = DemandBand(self)
            self.band_optimizer = self.optimizer(self.band)

    def _standardize_tasks(self) -> None:
        """All of their numbers, unless `normalize` lists some."""
        context = self.context
        tasks = self.observations = observations_for(
            replace(context, normalize=context.normalize or True), self.settings
        )
        self.network_factory = replace(self.network_factory, observations=tasks)
        assert tasks.moments is not None
        active, deviation = tasks.moments.active, 1 if context.normalize else DEVIATION
        is_needed = context.normalize or active.any()
        tasks.moments = UnitFreeMoments(active, deviation) if is_needed else None

    def act(self, obs: Nested) -> Choice:
        codes = (self.actor(obs) / 2).tanh()  # those of a sigmoid: 2 sigmoid(x) - 1
        return Choice(self.noise, codes)

    def state_value(self, obs: Nested) -> Tensor:
        units = np.array([self._outcomes.mean, self._outcomes.scale], np.float32)
        mean, scale = torch.tensor(units, device=self.device).unbind()
        demands = (self.greedy(obs) - mean[1:]) * scale[1:]
        return self.critics.least(obs, demands) / scale[0] + mean[0]

    def observe(self, steps: Steps) -> None:
        self.absorb_outcomes(steps.action, steps.reward)

    def acquaint(self, rows: Batch) -> None:
        super().acquaint(rows)
        self.absorb_outcomes(rows.action, rows.reward)

    def absorb_outcomes(self, demands: Nested, rewards: Array) -> None:
        if self.settings.standardize:
            self._outcomes.absorb(np.column_stack([rewards, self.actions.encode(demands)]))

    def learn(self, batch: Batch) -> Report:
        mean, scale = self._outcomes.mean, self._outcomes.scale
        rewards = (batch.reward - mean[0]) * scale[0]  # unclipped, so a jackpot keeps its worth
        units = {"mean": mean[1:].astype(np.float32), "scale": scale[1:].astype(np.float32)}
        return self._update(replace(batch, reward=rewards.astype(np.float32), extras=units))

    @compiled
    def _update(self, batch: Batch) -> Report:
        mean, scale = batch.extras["mean"], batch.extras["scale"]
        batch = replace(batch, action=(batch.action - mean) * scale)
        critic_loss, errors = self.critics.loss(batch, batch.reward, self.settings.loss)
        self.critic_optimizer.minimize(critic_loss)
        losses = {"critic": critic_loss}

        demands = (self.greedy(batch.obs) - mean) * scale
        weight = batch.weight if self.settings.weigh_actor else None
        penalty: Tensor | float = 0.0
        if self.settings.band_penalty:
            low, high = self.band(batch.obs)
            losses["band"] = quantile_loss(batch.action, low, high, weight)
            self.band_optimizer.minimize(losses["band"])
            demands, distances = confine(demands, low, high)
            penalty = self.settings.band_penalty * row_mean(distances, weight)
        losses["actor"] = self.critics.actor_loss(batch.obs, demands, weight) + penalty
        self.actor_optimizer.minimize(losses["actor"])
        return Report(losses, errors)

    def _statistics(self) -> dict[str, Moments]:
        """With those that the critic's inputs and output are measured in."""
        own: dict[str, Moments] = {"outcomes": self._outcomes} if self.settings.standardize else {}
        return super()._statistics() | own
