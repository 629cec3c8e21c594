"""Adam with gradient clipping, and target networks."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlbuf.buffers.data import State

from ..tape import launch
from . import optim_kernels
from .optim_kernels import BETA1, BETA2


def _gradients(loss: Tensor, parameters: tuple[nn.Parameter, ...]) -> tuple[Tensor | None, ...]:
    """`torch.autograd.grad` without its Python layers, which cost as much as a small network."""
    engine: Any = torch.autograd.Variable._execution_engine
    grads: tuple[Tensor | None, ...] = engine.run_backward(
        (loss,), (torch.ones_like(loss),), False, False, parameters, True, False
    )
    return grads


def _suits_kernels(weights: Tensor) -> bool:
    return weights.is_cpu and weights.dtype is torch.float32 and weights.is_contiguous()


class Adam:
    """The arithmetic of `torch.optim.Adam`; on the CPU, one compiled call for each parameter."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float,
        max_grad_norm: float | None = None,
        eps: float = 1e-8,
        fast: bool = True,
    ) -> None:
        self.parameters = tuple(parameters)
        self.lr, self.max_grad_norm, self.eps = lr, max_grad_norm, eps
        self.steps = 0
        self.moments = [weights.new_zeros((2, *weights.shape)) for weights in self.parameters]
        self._sizes = [weights.numel() for weights in self.parameters]
        self._fast = fast and all(map(_suits_kernels, self.parameters))

    def minimize(self, loss: Tensor) -> None:
        """One step down `loss`, for these parameters alone. No `.grad` is read or written."""
        found = _gradients(loss, self.parameters)
        grads = [
            torch.zeros_like(weights) if grad is None else grad.contiguous()
            for weights, grad in zip(self.parameters, found, strict=True)
        ]
        if self._fast:
            launch(self._compiled_step, *grads)
        else:
            self._torch_step(grads, *self._count_step())

    def _count_step(self) -> tuple[float, float]:
        """The step size and eps, with the bias corrections folded in."""
        self.steps += 1
        correction = math.sqrt(1 - BETA2**self.steps)
        return self.lr * correction / (1 - BETA1**self.steps), self.eps * correction

    def _compiled_step(self, *grads: int) -> None:
        (step_size, eps), scale = self._count_step(), 1.0
        if self.max_grad_norm is not None:
            squares = sum(map(optim_kernels.sum_of_squares, grads, self._sizes))
            scale = min(self.max_grad_norm / (math.sqrt(squares) + 1e-6), 1.0)
        parts = zip(self.parameters, grads, self.moments, self._sizes, strict=True)
        for weights, grad, moments, size in parts:
            optim_kernels.adam_step(
                weights.data_ptr(), grad, moments.data_ptr(), size, scale, step_size, eps
            )

    @torch.no_grad()
    def _torch_step(self, grads: Sequence[Tensor], step_size: float, eps: float) -> None:
        if self.max_grad_norm is not None:
            norm = torch.stack([grad.norm() for grad in grads]).norm()
            scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
            grads = [grad * scale for grad in grads]
        for weights, grad, (mean, square) in zip(self.parameters, grads, self.moments, strict=True):
            mean.lerp_(grad, 1 - BETA1)
            square.lerp_(grad.square(), 1 - BETA2)
            weights.addcdiv_(mean, square.sqrt().add_(eps), value=-step_size)

    def state(self) -> State:
        return {"steps": self.steps, "moments": [part.cpu().numpy() for part in self.moments]}

    def restore(self, state: State) -> None:
        self.steps = state["steps"]
        for moments, saved in zip(self.moments, state["moments"], strict=True):
            moments.copy_(torch.from_numpy(saved))


class Target(nn.Module):
    """A slowly following copy of a network. Make it once the network is on its device."""

    def __init__(self, source: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(source).requires_grad_(False)
        self._forward = self.network.forward
        self._pairs = list(zip(self.network.parameters(), source.parameters(), strict=True))

    def forward(self, *inputs: Any) -> Any:
        return self._forward(*inputs)

    def follow(self, tau: float) -> None:
        """Move this share of the way to the source."""
        for own, theirs in self._pairs:
            if _suits_kernels(own) and _suits_kernels(theirs):
                launch(optim_kernels.follow, own, theirs, own.numel(), float(tau))
            else:
                own.lerp_(theirs.detach(), tau)
