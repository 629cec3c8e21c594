"""TD7 (Fujimoto et al. 2023)."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from rlbuf.core.data import Batch, Nested

from ..abilities import Abilities
from ..base import Agent, Report
from ..learning.cloning import with_cloning
from ..learning.losses import regression_loss, row_mean
from ..learning.updates import compiled
from ..networks.mlp import later_layers
from ..networks.optim import Target
from ..policy.choices import Choice, noisy
from ..settings import ActorSettings, Layers, ScalingSettings, redefault
from .ddpg import DDPGSettings


class TD7Settings(ScalingSettings, ActorSettings):
    on_file: ClassVar = {"bc_weight": 0.1, "scale_rewards": False}

    lr: float = redefault("lr", 3e-4)
    hidden: Layers = Field(
        [256, 256], min_length=1, description="Units in each hidden layer; embeddings as the first."
    )
    activation: Literal["elu", "relu", "tanh"] = Field(  # type: ignore[assignment]
        "elu", description="That of the encoders and critics. The actor's is relu."
    )
    noise: float = redefault("noise", 0.1, DDPGSettings)
    target_noise: float = redefault("target_noise", 0.2, DDPGSettings)
    target_noise_clip: float = redefault("target_noise_clip", 0.5, DDPGSettings)
    policy_delay: int = redefault("policy_delay", 2, DDPGSettings)
    target_every: int = Field(250, ge=1, description="Updates between copies to the targets.")
    bc_weight: float = Field(
        0.0, ge=0, description="The weight of cloning in the actor's loss. From a file, 0.1."
    )

    def default_sampler(self) -> dict[str, object]:
        return {"kind": "lap", "reset_every": self.target_every}


def average_l1_norm(rows: Tensor) -> Tensor:
    return rows / rows.abs().mean(1, keepdim=True).clamp(min=1e-8)


class Embedded(nn.Module):
    """An actor or a critic: one normalised layer over its own inputs, beside some embeddings."""

    def __init__(self, first: nn.Module, width: int, embeddings: int, rest: nn.Module) -> None:
        super().__init__()
        self.first, self.rest = first, rest
        self.joint = nn.Linear((1 + embeddings) * width, width)

    def forward(self, obs: Nested, action: Tensor | None, *embeddings: Tensor) -> Tensor:
        parts = average_l1_norm(self.first(obs, action)), *embeddings
        # Side by side, they would all need a gradient whenever one does.
        own, *others = zip(parts, self.joint.weight.chunk(len(parts), 1), strict=True)
        total = nn.functional.linear(*own, self.joint.bias)
        outputs: Tensor = self.rest(sum((part @ weight.T for part, weight in others), total))
        return outputs


class Embeddings(nn.Module):
    """Of a state; or, given an action too, of a state's embedding and that action."""

    def __init__(self, state: nn.Module, pair: nn.Module) -> None:
        super().__init__()
        self.state, self.pair = state, pair

    def forward(self, inputs: Nested, action: Tensor | None = None) -> Tensor:
        if action is None:
            return average_l1_norm(self.state(inputs))
        embedding: Tensor = self.pair(torch.cat([inputs, action], 1))
        return embedding


class TD7(Agent):
    """TD3 on learned embeddings of states and actions; it learns the most from each row."""

    kind = "td7"
    Settings = TD7Settings
    settings: TD7Settings
    abilities = Abilities("continuous", cloning=True, needs_rewards=True, normalized=True)

    def build(self) -> None:
        settings, actions = self.settings, self.actions.size
        width = settings.hidden[0]

        def rest(outputs: int, activation: str = settings.activation) -> nn.Module:
            sizes = [*settings.hidden, outputs]
            return nn.Sequential(*later_layers(sizes, activation, settings.layer_norm))

        def first(extra_inputs: int = 0) -> nn.Module:
            return self.network(width, extra_inputs, hidden=[])

        self.encoder = Embeddings(
            nn.Sequential(first(), rest(width)),
            nn.Sequential(nn.Linear(width + actions, width), rest(width)),
        ).to(self.device)
        self.actor = Embedded(first(), width, 1, rest(actions, "relu")).to(self.device)
        self.critics = [Embedded(first(actions), width, 2, rest(1)).to(self.device) for _ in "12"]
        # Actor and critics read embeddings one period old, and their targets two periods old.
        self.fixed_encoder = Target(self.encoder)
        self.target_encoder = Target(self.fixed_encoder)
        self.target_actor = Target(self.actor)
        self.target_critics = [Target(critic) for critic in self.critics]
        self.encoder_optimizer = self.optimizer(self.encoder)
        self.actor_optimizer = self.optimizer(self.actor)
        self.critic_optimizer = self.optimizer(*self.critics)
        # The least and the greatest target so far, and as they stood at the last copy.
        self.seen = nn.Parameter(torch.tensor([1e30, -1e30], device=self.device), False)
        self.limits = nn.Parameter(torch.zeros(2, device=self.device), False)

    def act(self, obs: Nested) -> Choice:
        return noisy(self.actor(obs, None, self.fixed_encoder(obs)).tanh(), self.settings.noise)

    def before_fitting(self) -> None:
        """An actor that leaned on untrained embeddings would be lost as they learn."""
        self.actor.joint.weight.detach()[:, self.settings.hidden[0] :] = 0
        for weights in self.fixed_encoder.parameters():
            weights.zero_()

    def state_value(self, obs: Nested) -> Tensor:
        return torch.minimum(*self._values(obs, self.fixed_encoder(obs), self.greedy(obs)))

    def _values(
        self, obs: Nested, state: Tensor, action: Tensor, target: bool = False
    ) -> list[Tensor]:
        encoder = self.target_encoder if target else self.fixed_encoder
        pair = encoder(state, action)
        critics = self.target_critics if target else self.critics
        return [critic(obs, action, pair, state).view(-1) for critic in critics]

    def learn(self, batch: Batch) -> Report:
        count = self.critic_optimizer.steps + 1
        report = self._update(batch, count % self.settings.policy_delay == 0)
        if count % self.settings.target_every == 0:
            encoders = self.target_encoder, self.fixed_encoder
            for target in (self.target_actor, *self.target_critics, *encoders):
                target.follow(1.0)
            self.limits.copy_(self.seen)
        return report

    def _targets(self, batch: Batch) -> Tensor:
        settings, obs, clip = self.settings, batch.next_obs, self.settings.target_noise_clip
        state = self.target_encoder(obs)
        noise = (settings.target_noise * self.normal(*batch.action.shape)).clamp(-clip, clip)
        action = (self.target_actor(obs, None, state).tanh() + noise).clamp(-1, 1)
        value = torch.minimum(*self._values(obs, state, action, target=True))
        targets: Tensor = batch.reward + batch.discount * value.clamp(*self.limits)
        least, most = self.seen
        least, most = targets.amin(0).minimum(least), targets.amax(0).maximum(most)
        self.seen.copy_(torch.stack([least, most]))
        return targets

    @compiled
    def _update(self, batch: Batch, moves_actor: bool) -> Report:
        settings, obs = self.settings, batch.obs
        weight = batch.weight if settings.weigh_actor else None
        with torch.no_grad():
            next_state = self.encoder(batch.next_obs)
        predicted = self.encoder(self.encoder(obs), batch.action)
        losses = {"encoder": row_mean((predicted - next_state).square(), weight)}
        self.encoder_optimizer.minimize(losses["encoder"])

        targets, state = self._targets(batch), self.fixed_encoder(obs)
        errors = [value - targets for value in self._values(obs, state, batch.action)]
        first, second = (regression_loss(own, batch.weight, settings.loss) for own in errors)
        losses["critic"] = first + second
        self.critic_optimizer.minimize(losses["critic"])

        if moves_actor:
            action = self.actor(obs, None, state).tanh()
            values = torch.stack(self._values(obs, state, action))
            loss = losses["actor"] = -row_mean(values, weight, axis=1)

            def gaps(codes: Tensor) -> Tensor:
                scale = row_mean(values.detach().abs(), weight, axis=1)
                return torch.square(action - codes).mean(1) * scale

            loss = with_cloning(loss, batch, losses, gaps, settings.bc_weight, settings.weigh_actor)
            self.actor_optimizer.minimize(loss)
        return Report(losses, torch.maximum(*(own.detach().abs() for own in errors)))
