"""The Networks seam: what makes an agent's networks, and says what an actor's outputs mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.buffers.data import Array, Batch

from .nn.network import Network
from .settings import Settings
from .spaces.actions import Actions
from .spaces.observations import Observations


@dataclass(frozen=True, eq=False)
class Head:
    """Reads a deterministic actor's outputs. This one squashes them into the action's bounds."""

    def action(self, outputs: Tensor) -> Tensor:
        return outputs.tanh()

    def codes(self, outputs: Array) -> Array:
        codes: Array = np.tanh(outputs)
        return codes

    def cloning_errors(self, outputs: Tensor, batch: Batch) -> Tensor:
        """How far each row's outputs are from the action that it holds."""
        errors: Tensor = (outputs.tanh() - batch.action).square().mean(1)
        return errors


@dataclass(frozen=True, eq=False)
class Networks:
    """An encoder for each image, and then an MLP. A task may hand its agents a subclass."""

    settings: Settings
    observations: Observations
    actions: Actions
    rng: np.random.Generator
    device: torch.device
    fast: bool

    def make(self, outputs: int, extra_inputs: int, hidden: Sequence[int]) -> nn.Module:
        """A network from the encoded observation, and any further inputs."""
        activation = self.settings.activation
        return Network(self.observations, hidden, outputs, extra_inputs, activation, self.fast)

    def head(self) -> Head | None:
        """None if no deterministic actor can give these actions."""
        return None if self.actions.choices or self.actions.unbounded else Head()

    def actor(self, outputs: int, network: Callable[[int], nn.Module]) -> nn.Module:
        """The network that `head` reads. `network` is the agent's way to make any other."""
        return network(outputs)
