"""The action-value networks of an actor-critic, with their targets."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlbuf.core.data import Batch, Nested

from ..base import Agent
from ..networks.optim import Target
from .losses import regression_loss, row_mean


@functools.cache
def _takes_apart(forward: Callable[..., Tensor]) -> bool:
    return len(inspect.signature(forward).parameters) > 2


def _value(critic: nn.Module, obs: Nested, action: Tensor) -> Tensor:
    """A user's module may take the observation and the action apart, or side by side."""
    is_apart = _takes_apart(type(critic.network if isinstance(critic, Target) else critic).forward)
    values: Tensor = critic(obs, action) if is_apart else critic(torch.cat([obs, action], 1))
    return values


class Critics(nn.Module):
    def __init__(
        self, agent: Agent, count: int, with_targets: bool = True, inputs: int | None = None,
        hidden: Sequence[int] | None = None,
    ) -> None:  # fmt: skip
        """`inputs` is the width of an action, if not that of its code."""
        super().__init__()
        shape: dict[str, Any] = {} if hidden is None else {"hidden": hidden}
        shape["extra_inputs"] = inputs or agent.actions.size
        self.online = [agent.network(1, **shape) for _ in range(count)]
        self.targets = [Target(critic) for critic in self.online if with_targets]
        for index, critic in enumerate(self.online):
            self.add_module(str(index), critic)
        for index, target in enumerate(self.targets):
            self.add_module(f"target_{index}", target)

    def least(self, obs: Nested, action: Tensor) -> Tensor:
        values = [_value(critic, obs, action) for critic in self.online]
        return functools.reduce(torch.minimum, values).view(-1)

    def least_target(self, obs: Nested, action: Tensor) -> Tensor:
        values = [_value(target, obs, action) for target in self.targets]
        return functools.reduce(torch.minimum, values).view(-1)

    def loss(self, batch: Batch, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        """The critics' summed loss, and each row's largest absolute error."""
        errors = [
            _value(critic, batch.obs, batch.action).view(-1) - targets for critic in self.online
        ]
        losses = [regression_loss(error, batch.weight, kind) for error in errors]
        largest = functools.reduce(torch.maximum, [error.detach().abs() for error in errors])
        return functools.reduce(operator.add, losses), largest

    def actor_loss(self, obs: Nested, action: Tensor, weight: Tensor | None = None) -> Tensor:
        """What a deterministic actor descends, to climb the first critic."""
        return -row_mean(_value(self.online[0], obs, action), weight)

    def follow(self, tau: float) -> None:
        for target in self.targets:
            target.follow(tau)
