"""A multilayer perceptron that is one compiled call on the CPU, and plain torch elsewhere."""

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.buffers.data import Array

from ..compile import launch
from ..compile import mlp_kernels as kernels

Activation = Literal["relu", "tanh"]


def _linear(inputs: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    """Not `nn.functional.linear`, which on MPS has mishandled a transposed weight."""
    return torch.addmm(bias, inputs, matrix) if inputs.ndim == 2 else inputs @ matrix + bias


class MLP(nn.Module):
    """Linear layers of the given `sizes`, with an activation after all but the last.

    The layers share one flat parameter, so autograd and the optimiser each see a single tensor.
    `state_dict` still has a `weight` and a `bias` for each, shaped as in `nn.Linear`.
    """

    def __init__(self, sizes: Sequence[int], activation: Activation = "relu", fast: bool = True):
        super().__init__()
        self.sizes = tuple(int(size) for size in sizes)
        if len(self.sizes) < 2 or min(self.sizes) < 1:
            raise ValueError(f"an MLP needs at least two sizes, all positive, not {self.sizes}")
        self.activation = activation
        self.fast = fast
        self._shapes = list(itertools.pairwise(self.sizes))
        self._pieces = [n for fan_in, fan_out in self._shapes for n in (fan_in * fan_out, fan_out)]
        self.weights = nn.Parameter(torch.empty(sum(self._pieces), dtype=torch.float32))
        self._compiled = _Compiled(self.sizes, activation)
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

    def forward(self, inputs: Tensor, frozen: bool = False) -> Tensor:
        """With `frozen`, gradients reach the inputs and skip the weights."""
        weights: Tensor = self._parameters["weights"]  # type: ignore[assignment]
        if frozen:
            weights = weights.detach()
        if self.fast and self._compiled.takes(inputs, weights):
            inputs = inputs.contiguous()
            if torch.is_grad_enabled() and (weights.requires_grad or inputs.requires_grad):
                outputs: Tensor = _apply(inputs, weights, self._compiled)
                return outputs
            return self._compiled.forward(inputs, weights, None)
        *hidden, (last_matrix, last_bias) = self.layers(weights)
        for matrix, bias in hidden:
            inputs = _linear(inputs, matrix, bias)
            inputs = inputs.relu() if self.activation == "relu" else inputs.tanh()
        return _linear(inputs, last_matrix, last_bias)

    def infer(self, inputs: Array) -> Array:
        """Arrays in and out, with no gradients: for acting."""
        weights: Tensor = self._parameters["weights"]  # type: ignore[assignment]
        if self.fast and weights.is_cpu and weights.dtype is torch.float32:
            return self._compiled.infer(inputs, weights)
        with torch.no_grad():
            return self.forward(torch.as_tensor(inputs).to(weights)).cpu().numpy()

    def _named_layers(self, prefix: str) -> dict[str, Tensor]:
        named = {}
        for index, (matrix, bias) in enumerate(self.layers(self.weights.detach())):
            named[f"{prefix}{index}.weight"], named[f"{prefix}{index}.bias"] = matrix.T, bias
        return named

    def _save_to_state_dict(
        self, destination: dict[str, Tensor], prefix: str, keep_vars: bool
    ) -> None:
        destination.update(self._named_layers(prefix))

    def _load_from_state_dict(
        self,
        state: dict[str, Tensor],
        prefix: str,
        metadata: dict[str, object],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        named = self._named_layers(prefix)
        unexpected += [name for name in state if name.startswith(prefix) and name not in named]
        for name, target in named.items():
            if name not in state:
                missing.append(name)
            elif state[name].shape != target.shape:
                errors.append(f"{name} has shape {state[name].shape}, not {target.shape}")
            else:
                target.copy_(state[name])


class NormalizedMLP(nn.Sequential):
    """With layer normalisation before each activation, in plain torch."""

    def __init__(self, sizes: Sequence[int], activation: Activation) -> None:
        super().__init__()
        for fan_in, fan_out in itertools.pairwise(sizes[:-1]):
            bend = nn.ReLU() if activation == "relu" else nn.Tanh()
            self.extend(nn.Sequential(nn.Linear(fan_in, fan_out), nn.LayerNorm(fan_out), bend))
        self.append(nn.Linear(*sizes[-2:]))  # type: ignore[arg-type]

    def make_orthogonal(self, output_gain: float, keep_first: bool = False) -> None:
        """Only the last layer: the others' scale is normalised away."""
        weight, bias = (part.detach() for part in self[-1].parameters())
        weight.copy_(nn.init.orthogonal_(torch.empty_like(weight, device="cpu"), output_gain))
        bias.zero_()


class _Scratch(threading.local):
    """One for all networks, so that it stays in the processor's cache."""

    def __init__(self) -> None:
        # Never empty, as a tape cannot record a tensor with no memory.
        self.size, self.tensor = 1, torch.empty(1, dtype=torch.float32, device="cpu")

    def of(self, size: int) -> Tensor:
        if self.size < size:
            self.size, self.tensor = size, self.tensor.new_empty(size)
        return self.tensor


_scratch = _Scratch()


class _Compiled:
    """Calls the kernels, which trust every address and size that this class gives them."""

    def __init__(self, sizes: tuple[int, ...], activation: Activation) -> None:
        self.sizes = np.array(sizes, np.int64)
        self.activation = {"relu": kernels.RELU, "tanh": kernels.TANH}[activation]
        self.fan_in, self.fan_out = sizes[0], sizes[-1]
        self.hidden_units, self.widest = sum(sizes[1:-1]), max(sizes[1:-1], default=0)
        self.largest_matrix = max(a * b for a, b in itertools.pairwise(sizes))
        self.last_matrix = sizes[-2] * sizes[-1]
        self.weight_count = sum((a + 1) * b for a, b in itertools.pairwise(sizes))

    def hidden_size(self, rows: int) -> int:
        return rows * self.hidden_units + self.last_matrix

    def takes(self, inputs: Tensor, weights: Tensor) -> bool:
        shape = inputs.shape
        return (
            len(shape) == 2
            and shape[1] == self.fan_in
            and inputs.is_cpu
            and weights.is_cpu
            and inputs.dtype is weights.dtype is torch.float32
            and weights.numel() == self.weight_count
        )

    def forward(self, inputs: Tensor, weights: Tensor, hidden: Tensor | None) -> Tensor:
        rows = inputs.shape[0]
        outputs = inputs.new_empty((rows, self.fan_out))
        kept = _scratch.of(self.hidden_size(rows)) if hidden is None else hidden
        launch(
            kernels.mlp_forward, self.sizes, self.activation, weights, rows, inputs, kept, outputs
        )
        return outputs

    def infer(self, inputs: Array, weights: Tensor) -> Array:
        inputs = np.ascontiguousarray(inputs, np.float32)
        if inputs.shape[1:] != (self.fan_in,) or weights.numel() != self.weight_count:
            raise ValueError(f"the network takes (rows, {self.fan_in}), not {inputs.shape}")
        outputs = np.empty((len(inputs), self.fan_out), np.float32)
        hidden = _scratch.of(self.hidden_size(len(inputs))).data_ptr()
        kernels.mlp_infer(self.sizes, self.activation, weights.data_ptr(), inputs, hidden, outputs)
        return outputs


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, compiled: _Compiled) -> Tensor:
        hidden = inputs.new_empty(compiled.hidden_size(inputs.shape[0]))
        context.save_for_backward(inputs, weights)
        context.hidden, context.compiled = hidden, compiled
        return compiled.forward(inputs, weights, hidden)

    @staticmethod
    def backward(context: Any, grads: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "the compiled MLP has no second derivative: set train.backend: torch"
            )
        inputs, weights = context.saved_tensors
        compiled, rows, grads = context.compiled, inputs.shape[0], grads.contiguous()
        for_inputs, for_weights, _ = context.needs_input_grad
        input_grads = torch.empty_like(inputs) if for_inputs else None
        weight_grads = torch.empty_like(weights) if for_weights else None
        launch(
            kernels.mlp_backward, compiled.sizes, compiled.activation, weights, rows,
            inputs, context.hidden, grads,
            0 if weight_grads is None else weight_grads,
            0 if input_grads is None else input_grads,
            _scratch.of(2 * rows * compiled.widest + compiled.largest_matrix),
        )  # fmt: skip
        return input_grads, weight_grads, None


# The C++ entry, past a wrapper that serves only torch.func and doubles the cost of a call.
_apply: Callable[..., Tensor] = super(torch.autograd.Function, _Pass).apply
