"""Deep Q-learning (Mnih et al. 2015), with double targets (van Hasselt et al. 2016), a
duelling head (Wang et al. 2016) and quantiles (Dabney et al. 2018) as settings."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from pydantic import AliasChoices, Field
from torch import Tensor

from rlbuf.core.data import Array, Batch, Nested
from rlbuf.core.data.extras import ALLOWED, NEXT_ALLOWED
from rlbuf.core.errors import SpaceError

from ..abilities import Abilities
from ..base import Agent, Report
from ..learning.cloning import shortfall, with_cloning
from ..learning.losses import centred_quantile_loss, quantile_loss, regression_loss, td_target
from ..learning.updates import compiled
from ..networks.optim import Target
from ..policy.choices import Choice, allowed_combinations, combinations, epsilon_greedy
from ..policy.masks import masked
from ..settings import ScalingSettings, TargetSettings, between, redefault

MAX_ACTIONS = 65_536


class DQNSettings(ScalingSettings, TargetSettings):
    on_clone: ClassVar = {"epsilon": 0.1}
    # That weight is enough to sink unlogged actions, and not rare ones.
    on_file: ClassVar = {"bc_weight": 0.01, "scale_rewards": False}

    batch_size: int = redefault("batch_size", 64)
    tau: float = redefault("tau", 1.0, TargetSettings)
    target_every: int = Field(250, ge=1, description="Updates between moves of the target network.")
    double: bool = Field(True, description="Let the online network choose the target's action.")
    dueling: bool = Field(
        False,
        validation_alias=AliasChoices("dueling", "duelling"),
        description="Learn a state's value and its actions' advantages apart. Also: duelling.",
    )
    quantiles: int = Field(
        1, ge=1, le=256, description="Above 1, learn this many quantiles of each action's return."
    )
    bc_weight: float = Field(0.0, ge=0, description="The weight of cloning. From a file, 0.01.")
    epsilon: float = Field(1.0, ge=0, le=1, description="The first chance of a random action.")
    epsilon_final: float = Field(0.05, ge=0, le=1, description="The last chance of one.")
    explore_steps: int = Field(10_000, ge=1, description="The steps over which that chance falls.")
    explore_fraction: float | None = Field(
        None, gt=0, le=1, description="In their place, this share of train.steps."
    )

    def idle(self) -> Iterator[tuple[str, str]]:
        yield from super().idle()
        if self.explore_fraction:
            yield "explore_steps", "with agent.explore_fraction"

    def follows_progress(self) -> bool:
        return super().follows_progress() or self.explore_fraction is not None


class DQN(Agent):
    """Learns each action's value and takes the best, for discrete actions."""

    kind = "dqn"
    Settings = DQNSettings
    settings: DQNSettings
    abilities = Abilities(
        "discrete", cloning=True, needs_rewards=True, head_start=True, normalized=True, steady=True
    )

    def build(self) -> None:
        choices = self.actions.choices
        count = math.prod(choices)  # several choices at once are numbered as one
        if count > MAX_ACTIONS:
            raise SpaceError(
                f"dqn learns a value for every combination of actions, and {self.actions.space} "
                f"has more than its limit of {MAX_ACTIONS:,}. Use ppo."
            )
        strides = [[math.prod(choices[k + 1 :])] for k in range(len(choices))]
        # In a tuple, or it would be one of the weights.
        self._strides = (torch.tensor(strides, dtype=torch.float32, device=self.device),)
        self.q = self.network((count + self.settings.dueling) * self.settings.quantiles)
        self.target_q = Target(self.q)
        self.adam = self.optimizer(self.q)

    def _epsilon(self) -> float:
        own, step = self.settings, self.inference.step
        fraction = own.explore_fraction
        share = self.progress / fraction if fraction else step / own.explore_steps
        return between(own.epsilon, own.epsilon_final, min(share, 1.0))

    def act(self, obs: Nested) -> Choice:
        values = self._means(self.q(obs))[:, : math.prod(self.actions.choices)]
        return epsilon_greedy(values, self._epsilon, self.actions.choices)

    def exploring_metrics(self) -> dict[str, float]:
        return {"train/epsilon": self._epsilon()}

    def _within(self, values: Tensor, mask: Tensor | None) -> Tensor:
        return masked(values, allowed_combinations(mask, self.actions.choices))

    def state_value(self, obs: Nested, mask: Tensor | None = None) -> Tensor:
        return self._within(self._values(self.q(obs)), mask).amax(1)

    def as_own_layer(self, weight: Array, bias: Array) -> tuple[str, Array, Array]:
        """Its outputs are quantiles for each combination of choices, and perhaps for a value."""
        choices, settings = self.actions.choices, self.settings
        columns = combinations(*choices).astype(int) + np.cumsum([0, *choices[:-1]])

        def own(part: Array) -> Array:
            rows = [part[columns].sum(1), *[0 * part[:1]] * settings.dueling]
            return np.concatenate(rows).repeat(settings.quantiles, 0)

        return "q", own(weight), own(bias)

    def _means(self, outputs: Tensor) -> Tensor:
        """Over each output's quantiles."""
        if (count := self.settings.quantiles) == 1:
            return outputs
        return outputs.reshape(-1, outputs.shape[1] // count, count).mean(2)

    def _joined(self, outputs: Tensor) -> Tensor:
        """A duelling head's advantages, along the second axis, with its state's value."""
        if not self.settings.dueling:
            return outputs
        gains = outputs[:, :-1]
        return outputs[:, -1:] + gains - gains.mean(1, keepdim=True)

    def _values(self, outputs: Tensor) -> Tensor:
        return self._joined(self._means(outputs))

    def _quantiles(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """(rows, quantiles), of one action for each row."""
        count = self.settings.quantiles
        every = self._joined(outputs.view(len(outputs), -1, count))
        return every.gather(1, actions[:, :, None].expand(-1, 1, count)).view(-1, count)

    def replays_ahead(self) -> float:
        return -(self.adam.steps + 1) % self.settings.target_every

    def learn(self, batch: Batch) -> Report:
        report = self._update(batch)
        if self.adam.steps % self.settings.target_every == 0:
            self.target_q.follow(self.settings.tau)
        return report

    @compiled
    def _update(self, batch: Batch) -> Report:
        settings = self.settings
        with torch.no_grad():
            next_outputs = self.target_q(batch.next_obs)
            next_values = self._values(next_outputs)
            ranked = self._values(self.q(batch.next_obs)) if settings.double else next_values
            ranked = self._within(ranked, batch.extras.get(NEXT_ALLOWED))
            best = ranked.argmax(1, keepdim=True)
            targets = td_target(batch, next_values.gather(1, best).view(-1))
        taken = (batch.action @ self._strides[0]).long()
        values = self._values(outputs := self.q(batch.obs))
        errors = values.gather(1, taken).view(-1) - targets
        if settings.quantiles == 1:
            losses = {"q": regression_loss(errors, batch.weight, settings.loss)}
        else:
            later = self._quantiles(next_outputs, best)
            samples = batch.reward[:, None] + batch.discount[:, None] * later
            loss = quantile_loss if settings.loss == "huber" else centred_quantile_loss
            losses = {"q": loss(self._quantiles(outputs, taken), samples, batch.weight)}

        def gaps(codes: Tensor) -> Tensor:
            scale = targets.abs().mean().clamp(min=1)  # or large TD errors would drown it
            return shortfall(values, codes, self.actions.choices, batch.extras.get(ALLOWED)) * scale

        self.adam.minimize(with_cloning(losses["q"], batch, losses, gaps, settings.bc_weight))
        return Report(losses, errors.detach())
