"""Adam with gradient clipping, and target networks."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlbuf.buffers.data import State
from rlbuf.buffers.data.notes import note

from ..compile import launch, optim_kernels
from ..compile.optim_kernels import BETA1, BETA2

_NORM_EVERY = 16  # steps between measurements of the gradient's norm, where no clipping needs it


def _gradients(loss: Tensor, parameters: tuple[Tensor, ...]) -> tuple[Tensor | None, ...]:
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
        parameters: Iterable[Tensor],
        lr: float,
        max_grad_norm: float | None = None,
        eps: float = 1e-8,
        fast: bool = True,
        weight_decay: float = 0.0,
    ) -> None:
        self.lr, self.max_grad_norm, self.eps, self._may_compile = lr, max_grad_norm, eps, fast
        self.weight_decay = weight_decay
        self.start(parameters)

    def start(self, parameters: Iterable[Tensor]) -> None:
        """From no steps, on these parameters."""
        self.parameters, self.steps = tuple(parameters), 0
        self.grad_norm: float | Tensor | None = None
        """The latest that was measured, before clipping."""
        self.moments = [weights.new_zeros((2, *weights.shape)) for weights in self.parameters]
        self._sizes = [weights.numel() for weights in self.parameters]
        self._fast = self._may_compile and all(map(_suits_kernels, self.parameters))

    def minimize(self, loss: Tensor) -> None:
        """One step down `loss`, for these parameters alone. No `.grad` is read or written."""
        reached = _gradients(loss, tuple(w for w in self.parameters if w.requires_grad))
        if not self.steps and all(grad is None for grad in reached):
            note(
                "An optimiser was given a loss that none of its weights affect, so they never "
                "learn."
            )
        found = iter(reached)
        grads = [
            torch.zeros_like(w)
            if not w.requires_grad or (g := next(found)) is None
            else g.contiguous()
            for w in self.parameters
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
        if self.max_grad_norm is not None or self.steps % _NORM_EVERY == 1:
            squares = sum(map(optim_kernels.sum_of_squares, grads, self._sizes))
            self.grad_norm = norm = math.sqrt(squares)
        if self.max_grad_norm is not None:
            scale = min(self.max_grad_norm / (norm + 1e-6), 1.0)
        parts = zip(self.parameters, grads, self.moments, self._sizes, strict=True)
        for weights, grad, moments, size in parts:
            if self.weight_decay and weights.requires_grad:
                optim_kernels.shrink(weights.data_ptr(), size, 1 - self.lr * self.weight_decay)
            optim_kernels.adam_step(
                weights.data_ptr(), grad, moments.data_ptr(), size, scale, step_size, eps
            )

    @torch.no_grad()
    def _torch_step(self, grads: Sequence[Tensor], step_size: float, eps: float) -> None:
        if self.max_grad_norm is not None or self.steps % _NORM_EVERY == 1:
            self.grad_norm = norm = torch.stack([grad.norm() for grad in grads]).norm()
        if self.max_grad_norm is not None:
            scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
            grads = [grad * scale for grad in grads]
        for weights, grad, (mean, square) in zip(self.parameters, grads, self.moments, strict=True):
            if self.weight_decay and weights.requires_grad:
                weights.mul_(1 - self.lr * self.weight_decay)
            mean.lerp_(grad, 1 - BETA1)
            square.lerp_(grad.square(), 1 - BETA2)
            weights.addcdiv_(mean, square.sqrt().add_(eps), value=-step_size)

    def state(self) -> State:
        return {
            "steps": self.steps,
            "moments": [part.cpu().numpy() for part in self.moments],
            "grad_norm": None if self.grad_norm is None else float(self.grad_norm),
        }

    def restore(self, state: State) -> None:
        self.steps, self.grad_norm = state["steps"], state.get("grad_norm")
        for moments, saved in zip(self.moments, state["moments"], strict=True):
            moments.copy_(torch.from_numpy(saved))


class Target(nn.Module):
    """A slowly following copy of a network. Make it once the network is on its device.

    It is in evaluation mode: it drops nothing out, and its running statistics only follow.
    """

    def __init__(self, source: nn.Module) -> None:
        super().__init__()
        self.start(source)

    def start(self, source: nn.Module) -> None:
        self.network = copy.deepcopy(source).requires_grad_(False).eval()
        self.sources = (source,)  # in a tuple, or its weights would be ours too
        self._pairs = list(zip(self.network.parameters(), source.parameters(), strict=True))
        self._has_buffers = any(True for _ in source.buffers())

    def is_copy_of(self, source: nn.Module) -> bool:
        return [id(theirs) for _, theirs in self._pairs] == list(map(id, source.parameters()))

    def forward(self, *inputs: Any, **options: Any) -> Any:
        return self.network(*inputs, **options)

    def follow(self, tau: float) -> None:
        """Move this share of the way to the source. Buffers that hold counts go all the way."""
        for own, theirs in self._pairs:
            if _suits_kernels(own) and _suits_kernels(theirs):
                launch(optim_kernels.follow, own, theirs, own.numel(), float(tau))
            else:
                own.lerp_(theirs.detach(), tau)
        if self._has_buffers:
            for mine, other in zip(self.network.buffers(), self.sources[0].buffers(), strict=True):
                new = other.detach()
                if mine.is_floating_point():
                    new = torch.where(mine.isfinite(), mine.lerp(new, tau), new)
                mine.copy_(new)
