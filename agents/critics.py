"""The action-value networks of an actor-critic, with their targets."""

import functools
import operator

import torch
from torch import Tensor, nn

from rlbuf.buffers.data import Batch, Nested

from .base import Agent, regression_loss
from .nn.optim import Target


class Critics(nn.Module):
    def __init__(self, agent: Agent, count: int, with_targets: bool = True) -> None:
        super().__init__()
        make = agent.history_network if agent.context.catalog else agent.network
        self.online = [make(1, extra_inputs=agent.actions.size) for _ in range(count)]
        self.targets = [Target(critic) for critic in self.online if with_targets]
        for index, critic in enumerate(self.online):
            self.add_module(str(index), critic)
        for index, target in enumerate(self.targets):
            self.add_module(f"target_{index}", target)

    def least(self, obs: Nested, action: Tensor) -> Tensor:
        """The least value, with gradients for the action alone."""
        values: list[Tensor] = [critic(obs, action, frozen=True) for critic in self.online]
        return functools.reduce(torch.minimum, values).view(-1)

    def least_target(self, obs: Nested, action: Tensor) -> Tensor:
        values: list[Tensor] = [target(obs, action) for target in self.targets]
        return functools.reduce(torch.minimum, values).view(-1)

    def loss(self, batch: Batch, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        """The critics' summed loss, and each row's largest absolute error."""
        errors = [critic(batch.obs, batch.action).view(-1) - targets for critic in self.online]
        losses = [regression_loss(error, batch.weight, kind) for error in errors]
        largest = functools.reduce(torch.maximum, [error.detach().abs() for error in errors])
        return functools.reduce(operator.add, losses), largest

    def actor_loss(self, obs: Nested, action: Tensor) -> Tensor:
        """What a deterministic actor descends, to climb the first critic."""
        values: Tensor = self.online[0](obs, action, frozen=True)
        return -values.mean()

    def follow(self, tau: float) -> None:
        for target in self.targets:
            target.follow(tau)
