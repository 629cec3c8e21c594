"""The Networks seam: what makes an agent's networks, and says what an actor's outputs mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.core.data import Batch
from rlbuf.core.errors import SpaceError

from .networks.encoders import ConvEncoder, Encoder, encoder_maker
from .networks.memory import Memory
from .networks.mlp import MLP, NormalizedMLP
from .networks.network import Network
from .settings import Settings, memory_of
from .spaces.actions import Actions
from .spaces.observations import Observations


@dataclass(frozen=True, eq=False)
class Head:
    """Reads a deterministic actor's outputs. This one squashes them into the action's bounds."""

    def action(self, outputs: Tensor) -> Tensor:
        return outputs.tanh()

    def codes(self, outputs: Tensor) -> Tensor:
        """What it acts by, where `action` is what a critic takes."""
        return self.action(outputs)

    def cloning_errors(self, outputs: Tensor, batch: Batch) -> Tensor:
        """How far each row's outputs are from the action that it holds."""
        errors: Tensor = (outputs.tanh() - batch.action).square().mean(1)
        return errors


@dataclass(frozen=True, eq=False)
class Networks:
    """Encoders, perhaps a memory, and then an MLP. A task may hand its agents a subclass."""

    settings: Settings
    observations: Observations
    actions: Actions
    rng: np.random.Generator
    device: torch.device
    fast: bool

    def _encoders(self) -> tuple[list[Encoder], int]:
        """New ones, and the features that they give together with the observation's vector."""
        observations, features = self.observations, self.settings.image_features
        encoders: list[Encoder] = [ConvEncoder(image, features) for image in observations.images]
        if self.settings.effective_encoder() != "own":
            return encoders, observations.size + sum(encoder.size for encoder in encoders)
        own = encoder_maker(self.settings.encoder)(observations.seen_space)
        if not isinstance(getattr(own, "size", None), int | np.integer):
            raise SpaceError(
                f"{type(own).__name__} must set self.size to the count of its features",
                ("agent", "encoder"),
            )
        return [own], int(own.size)

    def memory(self) -> Memory | None:
        if (own := memory_of(self.settings)) is None:
            return None
        return Memory(*self._encoders(), own, self.fast).to(self.device)

    def make(self, outputs: int, extra_inputs: int, hidden: Sequence[int]) -> nn.Module:
        """A network from the encoded observation, or a memory's features, and further inputs."""
        memory, activation = memory_of(self.settings), self.settings.activation
        encoders, inputs = ([], 2 * memory.size) if memory else self._encoders()
        sizes = [inputs + extra_inputs, *hidden, outputs]
        mlp = NormalizedMLP if self.settings.layer_norm else MLP
        return Network(encoders, mlp(sizes, activation), self.fast, extra_inputs)

    def head(self) -> Head | None:
        """None if no deterministic actor can give these actions."""
        return None if self.actions.choices or self.actions.unbounded else Head()

    def actor(self, outputs: int, network: Callable[[int], nn.Module]) -> nn.Module:
        """The network that `head` reads. `network` is the agent's way to make any other."""
        return network(outputs)
