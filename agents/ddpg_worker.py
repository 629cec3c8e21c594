"""DDPG with a horizon of one step: a worker that sees a task and names its demand."""

import numpy as np
from pydantic import Field, field_validator
from torch import Tensor

from rlbuf.buffers.data import Array, Batch, Nested

from .base import Agent, ReplaySettings, Report, redefault
from .critics import Critics
from .ddpg import DDPGSettings
from .nn.mlp import Activation
from .noise import Noise


class WorkerSettings(ReplaySettings):
    gamma: float = Field(0.0, description="Always 0: a worker looks no further than the task.")
    lr: float = redefault("lr", 3e-3)
    activation: Activation = redefault("activation", "tanh")
    actor_lr: float | None = redefault("actor_lr", 3e-4, DDPGSettings)
    noise: float = Field(
        0.3, ge=0, description="The exploration noise's deviation, in whole action ranges."
    )
    noise_decay: float = Field(
        0.99995, gt=0, le=1, description="The factor by which the noise shrinks at each demand."
    )
    noise_floor: float = redefault("noise_floor", 0.05, DDPGSettings)

    @field_validator("gamma")
    @classmethod
    def _check_gamma(cls, gamma: float) -> float:
        if gamma:
            raise ValueError("a worker never looks ahead, so it must be 0. Use ddpg for more.")
        return gamma


class DDPGWorker(Agent):
    """One-step DDPG: the critic learns what a demand earns, and the actor climbs it."""

    kind = "ddpg_worker"
    Settings = WorkerSettings
    settings: WorkerSettings
    one_step = True
    integers_as_choices = False

    def build(self) -> None:
        settings = self.settings
        self.actions.require_continuous(self.kind)
        self.actor = self.network(self.actions.size)
        self.critics = Critics(self, 1, with_targets=False)
        self.actor_optimizer = self.optimizer(self.actor, lr=settings.actor_lr)
        self.critic_optimizer = self.optimizer(self.critics)
        # Codes span [-1, 1], which is two units for one whole range.
        self.noise = Noise(
            "gaussian", 2 * settings.noise, settings.noise_decay, 2 * settings.noise_floor, self.rng
        )

    def choose(self, obs: Nested, explore: bool) -> Array:
        codes = np.tanh(self.actor.infer(obs) / 2)  # the code of a sigmoid: 2 sigmoid(x) - 1
        return self.noise.perturb(codes) if explore else codes

    def greedy(self, obs: Nested) -> Tensor:
        outputs: Tensor = self.actor(obs)
        return (outputs / 2).tanh()

    def learn(self, batch: Batch) -> Report:
        return self._apply(self._update, batch)

    def _update(self, batch: Batch) -> Report:
        critic_loss, errors = self.critics.loss(batch, batch.reward, self.settings.loss)
        self.critic_optimizer.minimize(critic_loss)
        actor_loss = self.critics.actor_loss(batch.obs, self.greedy(batch.obs))
        self.actor_optimizer.minimize(actor_loss)
        return Report({"critic": critic_loss, "actor": actor_loss}, errors)
