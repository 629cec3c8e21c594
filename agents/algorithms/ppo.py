"""Proximal policy optimisation with a clipped objective (Schulman et al. 2017)."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, Field, NonNegativeInt, field_validator, model_validator
from torch import Tensor

from rlbuf.core.data import Array, Batch, Nested, Steps
from rlbuf.core.data.batch import rows_of
from rlbuf.core.data.extras import (
    ADVANTAGE,
    ALLOWED,
    CARRY,
    CLONED,
    IMITATED,
    LOG_PROB,
    OUTPUTS,
    RAW_ACTION,
    VALUE_TARGET,
)
from rlbuf.core.data.nest import arrays_of

from ..abilities import Abilities
from ..acting import Policy
from ..base import Agent, Report
from ..devices import as_tensors
from ..learning.advantages import advantages, successors
from ..learning.cloning import kind_for_cloning
from ..learning.losses import regression_loss, weighted_mean
from ..learning.rewards import Novelty, RewardScaler
from ..learning.updates import compiled
from ..networks.grid import GridNetwork, count_cells
from ..networks.mlp import MLP, Activation, NormalizedMLP
from ..networks.network import infer
from ..policy.choices import Choice
from ..policy.distributions import distribution_for
from ..settings import CriticSettings, Settings, between, redefault
from ..spaces.actions import Actions
from ..spaces.observations import Reading

_AT_ONCE, _BYTES_AT_ONCE = 1024, 1 << 17
IMITATED_VALUE_WEIGHT = 0.01


class SelfImitation(BaseModel):
    model_config = Settings.model_config

    episodes: int = Field(10, ge=1, le=100_000)
    updates: int = Field(10, ge=1)
    weight: float = Field(1.0, gt=0)


class PPOSettings(CriticSettings):
    lr: float = redefault("lr", 3e-4)
    batch_size: int = redefault("batch_size", 64)
    activation: Activation = redefault("activation", "tanh")
    max_grad_norm: float | None = redefault("max_grad_norm", 0.5)
    rollout_steps: int = Field(1024, ge=1, description="Steps of each env in a rollout.")
    epochs: int = Field(10, ge=1, description="Passes over each rollout.")
    gae_lambda: float = Field(0.95, ge=0, le=1, description="0 trusts values; 1 trusts returns.")
    clip: float = Field(0.2, gt=0, description="How far the probability ratio may move from 1.")
    clip_final: float | None = Field(None, ge=0, description="Move clip linearly to this.")
    entropy: float = Field(0.0, ge=0, description="The weight of the entropy bonus.")
    entropy_final: float | None = Field(None, ge=0, description="Move entropy linearly to this.")
    value_weight: float = Field(0.5, ge=0, description="The weight of the value loss.")
    target_kl: float | None = Field(
        None, gt=0, description="Leave a rollout once the policy has moved 1.5 times this far."
    )
    normalize_advantages: bool = Field(True, description="Standardise them over each rollout.")
    scale_rewards: bool = Field(
        True, description="Learn from rewards divided by the deviation of the discounted return."
    )
    novelty: float = Field(
        0.1, ge=0, description="The weight of a bonus for unusual states, while rewards are rare."
    )
    policy: Literal["gaussian", "tanh", "beta"] = Field(
        "gaussian", description="For continuous actions. tanh is a Gaussian with a bounded mean."
    )
    std: float = Field(1.0, gt=0, description="A Gaussian's first deviation, in half ranges.")
    angles: list[NonNegativeInt] = Field(
        [], description="Indices, along the action's first axis, of angles whose bounds meet."
    )
    head: Literal["flat", "shared"] = Field(
        "flat", description="shared runs one small network at every cell of a grid of actions."
    )
    kernel_size: Literal[1, 3, 5, 7] = Field(
        1, description="For a shared head: the side of the patch that each cell sees."
    )
    mixing_heads: int = Field(
        0, ge=0, le=64, description="For a shared head: attention heads that see the whole grid."
    )

    self_imitation: SelfImitation | None = Field(
        None,
        description="Also learn from the best past episodes: true, or "
        "`{episodes: 10, updates: 10, weight: 1}`, with updates for each rollout.",
    )

    @field_validator("self_imitation", mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        return {} if value is True else None if value is False else value

    @model_validator(mode="after")
    def _check_head(self) -> Self:
        if self.head == "flat" and (self.kernel_size != 1 or self.mixing_heads):
            raise ValueError("kernel_size and mixing_heads need head: shared.")
        if self.head == "shared" and self.encoder not in ("auto", "cnn"):
            raise ValueError(
                f"head: shared is convolutional, and cannot take encoder: {self.encoder}."
            )
        if self.head == "shared" and (self.memory or self.layer_norm):
            raise ValueError("head: shared takes neither a memory nor layer_norm.")
        return self

    def effective_encoder(self) -> Reading:
        return "planes" if self.head == "shared" else super().effective_encoder()

    def idle(self) -> Iterator[tuple[str, str]]:
        yield from super().idle()
        if self.policy == "beta":
            yield "std", "on a Beta policy"
        if not self.scale_rewards:
            yield "novelty", "without agent.scale_rewards"

    def follows_progress(self) -> bool:
        return {self.lr_final, self.clip_final, self.entropy_final} != {None}

    def after_clone(self, actions: Actions) -> dict[str, object]:
        return {"policy": kind_for_cloning(actions)} | ({"std": 0.2} if actions.continuous else {})


def _chunks(rows: Steps) -> list[Steps]:
    if sum(own.nbytes for own in arrays_of(rows.obs)) <= _BYTES_AT_ONCE:
        return [rows]
    return [rows_of(rows, np.s_[at : at + _AT_ONCE]) for at in range(0, len(rows), _AT_ONCE)]


class PPO(Agent):
    """An on-policy actor-critic for discrete, continuous and mixed actions."""

    kind = "ppo"
    Settings = PPOSettings
    settings: PPOSettings
    abilities = Abilities(
        schedule="rollouts",
        needs_rewards=True,
        stochastic=True,
        scores_samples=True,
        normalized=True,
        self_imitation=True,
        steady=True,
    )
    _explained_variance = math.nan
    _novelty: Novelty | None = None

    def build(self) -> None:
        settings = self.settings
        self.policy = distribution_for(
            self.actions, settings.policy, settings.std, settings.angles
        ).to(self.device)
        self.actor, self.critic = self._networks()
        # A cell has so few inputs that, with no biases, all of its units would bend in one place.
        keep_first = settings.head == "shared"
        for network, gain in ((self.actor, 0.01), (self.critic, 1.0)):
            if isinstance(mlp := getattr(network, "mlp", None), MLP | NormalizedMLP):
                mlp.make_orthogonal(gain, keep_first)
        self.adam = self.optimizer(self.actor, self.critic, self.policy, eps=1e-5)
        self.reward_scaler = RewardScaler(settings.gamma)
        if settings.novelty and settings.scale_rewards and self.observations.is_vector:
            self._novelty = Novelty(self.observations.size)

    def _networks(self) -> tuple[torch.nn.Module, torch.nn.Module]:
        settings, outputs = self.settings, self.policy.inputs
        hidden = settings.hidden if settings.critic_hidden is None else settings.critic_hidden
        if settings.head == "flat":
            return self.network(outputs), self.network(1, hidden=hidden)
        cells = count_cells(self.observations, self.actions)
        grid = functools.partial(
            GridNetwork, self.observations,
            kernel=settings.kernel_size, activation=settings.activation, fast=self.context.fast,
        )  # fmt: skip
        actor = grid(settings.hidden, outputs // cells, mixing_heads=settings.mixing_heads)
        return actor.to(self.device), grid(hidden, 1, pooled=True).to(self.device)

    def act(self, obs: Nested) -> Choice:
        return Choice(self.policy, self.actor(obs))

    def state_value(self, obs: Nested, mask: Tensor | None = None) -> Tensor:
        values: Tensor = self.critic(obs) / float(self.reward_scaler.factor[0])
        return values

    def as_own_layer(self, weight: Array, bias: Array) -> tuple[str, Array, Array] | None:
        is_alike = self.settings.policy == kind_for_cloning(self.actions)
        return ("actor", weight, bias) if is_alike and not self.settings.angles else None

    def observe(self, steps: Steps) -> None:
        if OUTPUTS in steps.extras:
            self.inference.drawn_from.append(steps.extras[OUTPUTS])

    def _outputs(self, rows: Steps | Batch) -> Array:
        return Policy(self).outputs(rows.extras.get(CARRY, ()), rows.obs)

    def _values(self, rows: Steps, of_next: bool = True) -> Array:
        """(1 or 2, rows): of each row's observation, and of its next one."""
        chunks, policy = [], Policy(self)
        for chunk in _chunks(rows):
            carry, values = chunk.extras.get(CARRY, ()), []
            for obs in (chunk.obs, chunk.next_obs)[: 1 + of_next]:
                seen, carry = policy.perceive(carry, obs)
                values.append(infer(self.critic, seen)[:, 0])
            chunks.append(values)
        return np.concatenate(chunks, 1)

    def prepare(self, rollout: Steps) -> dict[str, Array]:
        settings = self.settings
        outputs, self.inference.drawn_from = self.inference.drawn_from, []
        if sum(map(len, outputs)) != len(rollout):
            outputs = list(map(self._outputs, _chunks(rollout)))
        log_probs = self.inference.log_probs(
            self, np.concatenate(outputs), rollout.extras[RAW_ACTION]
        )
        for chunk in _chunks(rollout):
            self.observations.absorb(chunk.obs)
        if self.inference.obstacle or self._memory is not None:  # torch's bits depend on the batch
            values, next_values = self._values(rollout)
        else:
            values, later = self._values(rollout, of_next=False)[0], successors(rollout)
            next_values, lasts = values[later], np.flatnonzero(later < 0)
            next_values[lasts] = self._values(rows_of(rollout, lasts))[1] if len(lasts) else ()
        rewards = self.reward_scaler.scale(rollout) if settings.scale_rewards else rollout.reward
        if self._novelty and (weight := settings.novelty * self._novelty.weigh(rollout)):
            seen = self.observations.encode(rollout.next_obs)
            rewards = rewards + weight * self._novelty.bonus(seen)
        gains = advantages(
            rollout, rewards, values, next_values, settings.gamma, settings.gae_lambda
        )
        value_targets, variance = gains + values, float(gains.var())
        self._explained_variance = 1 - variance / (float(value_targets.var()) or math.nan)
        if settings.normalize_advantages and len(rollout) > 1:
            gains = (gains - gains.mean()) / (math.sqrt(variance) + 1e-8)
        columns = {LOG_PROB: log_probs, ADVANTAGE: gains, VALUE_TARGET: value_targets}
        return {name: column.astype(np.float32) for name, column in columns.items()}

    def returns(self, episodes: Steps) -> tuple[Array, Array]:
        """What followed each row, and its value. A truncated episode goes on at its last value."""
        zeros, later = np.zeros((2, len(episodes)))
        if len(cut := np.flatnonzero(episodes.truncated)):
            later[cut] = self._values(rows_of(episodes, cut))[1]
        rewards = episodes.reward
        if self.settings.scale_rewards:
            rewards = self.reward_scaler.scaled(rewards)
        returns = advantages(episodes, rewards, zeros, later, self.settings.gamma, 1)
        return returns, self._values(episodes, of_next=False)[0]

    def _encoded_steps(self, batch: Batch) -> Batch:
        if CLONED in batch.extras:
            return super()._encoded_steps(batch)
        obs, extras = self.observations.encode(batch.obs), batch.extras  # the rest is not needed
        if self.observations.has_mask:
            extras = extras | {ALLOWED: self.observations.mask(batch.obs).astype(np.float32)}
        return Batch(obs, (), (), (), (), (), (), batch.weight, (), extras)

    def learn(self, batch: Batch) -> Report:
        settings = self.settings
        if settings.self_imitation and IMITATED in batch.extras:
            return self._imitate(batch, settings.self_imitation.weight)
        return self._update(batch, self._clip(), self._entropy_weight())

    def _clip(self) -> float:
        return between(self.settings.clip, self.settings.clip_final, self.progress)

    def _entropy_weight(self) -> float:
        return between(self.settings.entropy, self.settings.entropy_final, self.progress)

    def dials(self) -> dict[str, Callable[[], float]]:
        return {"clip": self._clip, "entropy_weight": self._entropy_weight}

    @compiled
    def _update(self, batch: Batch, clip: float, entropy_weight: float) -> Report:
        settings, extras, weight = self.settings, batch.extras, batch.weight
        choice = self.act_on(batch)
        log_ratio = choice.log_prob(extras[RAW_ACTION]) - extras[LOG_PROB]
        ratio, gain = log_ratio.exp(), extras[ADVANTAGE]
        surrogate = torch.minimum(ratio * gain, ratio.clamp(1 - clip, 1 + clip) * gain)
        policy_loss = -weighted_mean(surrogate, weight)
        value_loss = regression_loss(self.critic(batch.obs).view(-1) - extras[VALUE_TARGET], weight)
        kl = (ratio.detach() - log_ratio.detach()).mean() - 1
        losses = {"policy": policy_loss, "value": value_loss, "kl": kl}
        loss = policy_loss + settings.value_weight * value_loss
        if settings.entropy or settings.entropy_final:
            losses["entropy"] = (weight * choice.entropy()).mean()
            loss = loss - entropy_weight * losses["entropy"]
        if settings.target_kl is None:
            self.adam.minimize(loss)
            return Report(losses)
        is_far = (kl > 1.5 * settings.target_kl).float()
        self.adam.minimize(loss, unless=is_far)
        return Report(losses, stop=is_far)

    @compiled
    def _imitate(self, batch: Batch, weight: float) -> Report:
        extras, choice = batch.extras, self.act_on(batch)
        gain = (extras[IMITATED] - self.critic(batch.obs).view(-1)).clamp(min=0)
        log_chance = choice.log_prob(extras[RAW_ACTION])
        terms = IMITATED_VALUE_WEIGHT * gain.square() / 2 - log_chance * gain.detach()
        loss = weighted_mean(terms, batch.weight)
        self.adam.minimize(weight * loss)
        return Report({"imitation": loss})

    @torch.no_grad()
    def rollout_metrics(self, rows: Batch) -> dict[str, float]:
        """How the policy stands after its epochs, on rows of that rollout."""
        scores = self.inference.log_probs(
            self, outputs := self._outputs(rows), rows.extras[RAW_ACTION]
        )
        choice = Choice(self.inference.chooser, as_tensors(outputs, self.device))
        ratio = np.exp(np.minimum(scores - rows.extras[LOG_PROB], 50))
        return {
            "train/entropy": float(choice.entropy().mean()),
            "train/clip_fraction": np.count_nonzero(abs(ratio - 1) > self._clip()) / len(ratio),
            "train/explained_variance": self._explained_variance,
        }
