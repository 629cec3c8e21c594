"""A network over any observation: encoders for its images or for all of it, and then an MLP."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from rlbuf.buffers.data import Array, Nested, map_leaves

from .encoders import Encoder
from .mlp import MLP


def features(encoders: nn.ModuleList, obs: Nested) -> Tensor:
    """(rows, features), from what `Observations.encode` returns."""
    if type(obs) is not tuple:
        return obs  # type: ignore[no-any-return]
    vector, *parts = obs
    return torch.cat([vector, *(encode(x) for encode, x in zip(encoders, parts, strict=True))], 1)


class Network(nn.Module):
    """Maps an encoded observation, and any further inputs, through `encoders` and `mlp`."""

    def __init__(self, encoders: Sequence[Encoder], mlp: nn.Module) -> None:
        super().__init__()
        self.encoders, self.mlp = nn.ModuleList(encoders), mlp

    def forward(self, obs: Nested, extra: Tensor | None = None, frozen: bool = False) -> Tensor:
        """With `frozen`, gradients reach `extra` and skip the weights."""
        if type(obs) is tuple:
            with torch.set_grad_enabled(torch.is_grad_enabled() and not frozen):
                obs = features(self.encoders, obs)
        inputs, mlp = obs if extra is None else torch.cat((obs, extra), 1), self._modules["mlp"]
        return mlp.forward(inputs, frozen) if type(mlp) is MLP else self.mlp(inputs)

    def infer(self, obs: Nested) -> Array:
        """Arrays in and out, with no gradients: for acting."""
        mlp = self._modules["mlp"]  # as an attribute, it costs about as much as running it
        if type(obs) is not tuple and type(mlp) is MLP:
            return mlp.infer(obs)
        return infer_in_torch(self, obs)


@torch.no_grad()
def infer_in_torch(network: nn.Module, obs: Nested) -> Array:
    device = next((weights.device for weights in network.parameters()), None)
    outputs: Tensor = network(map_leaves(lambda x: torch.tensor(x, device=device), obs))
    return outputs.cpu().numpy()


def infer(network: nn.Module, obs: Nested) -> Array:
    """The outputs of any module, as an array, for encoded observations."""
    own: Callable[[Nested], Array] | None = getattr(network, "infer", None)
    return own(obs) if own else infer_in_torch(network, obs)
