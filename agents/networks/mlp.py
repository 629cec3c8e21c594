"""Multilayer perceptrons."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

Activation = Literal["relu", "tanh"]


def _linear(inputs: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    """Not `nn.functional.linear`, which on MPS has mishandled a transposed weight."""
    return torch.addmm(bias, inputs, matrix) if inputs.ndim == 2 else inputs @ matrix + bias


class MLP(nn.Module):
    """Linear layers of the given `sizes`, with an activation after all but the last.

    The layers share one flat parameter, so autograd and the optimiser each see a single tensor.
    `state_dict` still has a `weight` and a `bias` for each, shaped as in `nn.Linear`.
    """

    def __init__(self, sizes: Sequence[int], activation: Activation = "relu") -> None:
        super().__init__()
        self.sizes = tuple(int(size) for size in sizes)
        if min(self.sizes) < 1:
            raise ValueError(f"an MLP's sizes must be positive, not {self.sizes}")
        self.activation = activation
        self._shapes = list(itertools.pairwise(self.sizes))
        self._pieces = [n for fan_in, fan_out in self._shapes for n in (fan_in * fan_out, fan_out)]
        self.weights = nn.Parameter(torch.empty(sum(self._pieces), dtype=torch.float32))
        for matrix, bias in self.layers(self.weights.detach()):
            bound = 1 / math.sqrt(len(matrix))
            matrix.uniform_(-bound, bound)
            bias.uniform_(-bound, bound)

    def layers(self, weights: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Views of a flat tensor as each layer's (inputs, outputs) matrix and its bias."""
        pieces = weights.split(self._pieces)
        return [
            (pieces[2 * i].view(shape), pieces[2 * i + 1]) for i, shape in enumerate(self._shapes)
        ]

    def make_orthogonal(self, output_gain: float, keep_first: bool = False) -> None:
        layers = self.layers(self.weights.detach())
        for index, (matrix, bias) in enumerate(layers, 1):
            if keep_first and index == 1 < len(layers):
                continue
            # Drawn on the CPU, so that every device starts alike; and MPS may have no QR.
            gain = output_gain if index == len(layers) else math.sqrt(2)
            matrix.copy_(nn.init.orthogonal_(torch.empty_like(matrix, device="cpu"), gain))
            bias.zero_()

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, (last_matrix, last_bias) = self.layers(self.weights)
        for matrix, bias in hidden:
            inputs = _linear(inputs, matrix, bias)
            inputs = inputs.relu() if self.activation == "relu" else inputs.tanh()
        return _linear(inputs, last_matrix, last_bias)

    def _named_layers(self, prefix: str) -> dict[str, Tensor]:
        named = {}
        for index, (matrix, bias) in enumerate(self.layers(self.weights.detach())):
            named[f"{prefix}{index}.weight"], named[f"{prefix}{index}.bias"] = matrix.T, bias
        return named

    def _save_to_state_dict(
        self, destination: dict[str, Tensor], prefix: str, keep_vars: bool
    ) -> None:
        destination.update(self._named_layers(prefix))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        *_, missing, unexpected, errors = rest
        named = self._named_layers(prefix)
        unexpected += [name for name in state if name.startswith(prefix) and name not in named]
        for name, target in named.items():
            if name not in state:
                missing.append(name)
            elif state[name].shape != target.shape:
                errors.append(f"{name} has shape {state[name].shape}, not {target.shape}")
            else:
                target.copy_(state[name])


def later_layers(sizes: Sequence[int], activation: str, layer_norm: bool) -> list[nn.Module]:
    """Torch's own, to follow a first linear layer of `sizes[0]` outputs."""
    bend = {"elu": nn.ELU, "relu": nn.ReLU, "tanh": nn.Tanh}[activation]
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [nn.LayerNorm(inputs)] * layer_norm
        layers += [bend(inplace=True) if bend is nn.ELU else bend(), nn.Linear(inputs, outputs)]
    return layers


class NormalizedMLP(nn.Sequential):
    """With layer normalisation before each activation."""

    def __init__(self, sizes: Sequence[int], activation: Activation) -> None:
        super().__init__(nn.Linear(sizes[0], sizes[1]), *later_layers(sizes[1:], activation, True))

    def make_orthogonal(self, output_gain: float, keep_first: bool = False) -> None:
        """Only the last layer: the others' scale is normalised away."""
        weight, bias = (part.detach() for part in self[-1].parameters())
        weight.copy_(nn.init.orthogonal_(torch.empty_like(weight, device="cpu"), output_gain))
        bias.zero_()
