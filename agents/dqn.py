"""Deep Q-learning (Mnih et al. 2015), with double targets (van Hasselt et al. 2016) and a
duelling head (Wang et al. 2016) as settings."""

import math

import numpy as np
import torch
from pydantic import AliasChoices, Field
from torch import Tensor

from rlbuf.buffers.data import Array, Batch, Nested

from .base import Agent, Report
from .losses import regression_loss, td_target
from .nn.network import infer
from .nn.optim import Target
from .settings import TargetSettings, between, redefault
from .spaces.tree import SpaceError

MAX_ACTIONS = 65_536


class DQNSettings(TargetSettings):
    batch_size: int = redefault("batch_size", 64)
    max_grad_norm: float | None = redefault("max_grad_norm", 10.0)
    tau: float = redefault("tau", 1.0, TargetSettings)
    target_every: int = Field(250, ge=1, description="Updates between moves of the target network.")
    double: bool = Field(True, description="Let the online network choose the target's action.")
    dueling: bool = Field(
        False,
        validation_alias=AliasChoices("dueling", "duelling"),
        description="Learn a state's value and its actions' advantages apart. Also: duelling.",
    )
    epsilon: float = Field(1.0, ge=0, le=1, description="The first chance of a random action.")
    epsilon_final: float = Field(0.05, ge=0, le=1, description="The last chance of one.")
    explore_fraction: float = Field(
        0.1, gt=0, le=1, description="The share of the run over which that chance falls."
    )


class DQN(Agent):
    """Learns each action's value and takes the best, for discrete actions."""

    kind = "dqn"
    Settings = DQNSettings
    settings: DQNSettings

    def build(self) -> None:
        self.actions.require_discrete("dqn")
        choices = self.actions.choices
        count = math.prod(choices)  # several choices at once are numbered as one
        if count > MAX_ACTIONS:
            raise SpaceError(
                f"dqn learns a value for every combination of actions, and {self.actions.space} "
                f"has more than its limit of {MAX_ACTIONS:,}. Use ppo."
            )
        strides = np.array([math.prod(choices[k + 1 :]) for k in range(len(choices))])
        self._numbering = (
            (np.arange(count)[:, None] // strides % choices).astype(np.float32),
            torch.tensor(strides[:, None], dtype=torch.float32, device=self.device),
        )
        self.q = self.network(count + self.settings.dueling)
        self.target_q = Target(self.q)
        self.adam = self.optimizer(self.q)

    def choose(self, obs: Nested, explore: bool) -> Array:
        settings, codes = self.settings, self._numbering[0]
        best = infer(self.q, obs)[:, : len(codes)].argmax(1)
        if explore:
            share = min(self.progress / settings.explore_fraction, 1.0)
            epsilon = between(settings.epsilon, settings.epsilon_final, share)
            for row, chance in enumerate(self.rng.random(len(best)).tolist()):
                if chance < epsilon:  # and then chance / epsilon is uniform in its turn
                    best[row] = min(int(chance / epsilon * len(codes)), len(codes) - 1)
        chosen: Array = codes[best]
        return chosen

    def greedy(self, obs: Nested) -> Tensor:
        codes = torch.tensor(self._numbering[0])
        return codes[self.q(obs)[:, : len(codes)].argmax(1)]

    def _values(self, outputs: Tensor) -> Tensor:
        if not self.settings.dueling:
            return outputs
        gains = outputs[:, :-1]
        return outputs[:, -1:] + gains - gains.mean(1, keepdim=True)

    def learn(self, batch: Batch) -> Report:
        report = self._apply(self._update, batch)
        if self.adam.steps % self.settings.target_every == 0:
            self.target_q.follow(self.settings.tau)
        return report

    def _update(self, batch: Batch) -> Report:
        settings = self.settings
        with torch.no_grad():
            next_values = self._values(self.target_q(batch.next_obs))
            judge = self._values(self.q(batch.next_obs)) if settings.double else next_values
            next_value = next_values.gather(1, judge.argmax(1, keepdim=True)).view(-1)
            targets = td_target(batch, next_value)
        taken = (batch.action @ self._numbering[1]).long()
        errors = self._values(self.q(batch.obs)).gather(1, taken).view(-1) - targets
        loss = regression_loss(errors, batch.weight, settings.loss)
        self.adam.minimize(loss)
        return Report({"q": loss}, errors.detach())
