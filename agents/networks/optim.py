"""Adam with gradient clipping, and target networks."""

import array
import copy
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.core.data import Nested, State
from rlbuf.core.data.calls import Calls
from rlbuf.core.notes import note

from ..attributes import parameters_of
from ..compile import (
    BrokenRule,
    Visit,
    active_recorder,
    is_recording,
    launch,
    operand,
    through_visits,
)
from ..compile import operations as ops
from ..compile.operations import BETA1, BETA2
from .encoders import Encoder

_SETTINGS = {"lr": ops.LR, "eps": ops.EPS, "max_grad_norm": ops.MAX_NORM, "weight_decay": ops.DECAY}
Grads = Sequence[Tensor | None]
FOR_TARGETS = "for_targets"


def _gradients(loss: Tensor, wanted: tuple[Tensor, ...], retain: bool) -> Grads:
    """Straight from the engine: a recording takes `torch.autograd.grad` to be a user's call."""
    engine: Any = torch.autograd.Variable._execution_engine
    ones = (torch.ones_like(loss),)
    return engine.run_backward((loss,), ones, retain, False, wanted, True, False) if wanted else ()


def _suit_kernels(weights: Tensor, other: Tensor, copies: int = 1) -> bool:
    """The kernels take each as one run of floats, and check no bounds."""
    return (
        weights.is_cpu and weights.dtype is other.dtype is torch.float32
        and weights.is_contiguous() and other.is_contiguous() and other.is_cpu
        and copies * weights.numel() == other.numel()
    )  # fmt: skip


class Adam:
    """The arithmetic of `torch.optim.Adam`; on the CPU, one compiled call for each parameter."""

    def __init__(
        self,
        parts: Iterable[nn.Module | Tensor],
        lr: float,
        max_grad_norm: float | None = None,
        eps: float = 1e-8,
        fast: bool = True,
        weight_decay: float = 0.0,
    ) -> None:
        self._numbers = array.array("d", [0.0] * ops.COUNT)
        self.lr = self.first_lr = lr
        self.max_grad_norm, self.eps, self.weight_decay = max_grad_norm, eps, weight_decay
        self.parts, self._fast = list(parts), fast
        self.start()

    def __setattr__(self, name: str, value: Nested) -> None:
        super().__setattr__(name, value)
        if name in _SETTINGS:
            self._numbers[_SETTINGS[name]] = value or 0

    @property
    def steps(self) -> int:
        if is_recording():
            raise BrokenRule("reads its optimiser's steps")
        return int(self._numbers[ops.STEPS])

    @steps.setter
    def steps(self, count: int) -> None:
        self._numbers[ops.STEPS] = count

    @property
    def grad_norm(self) -> float | None:
        """The latest that was measured, before clipping."""
        squares = self._numbers[ops.SQUARES]
        return None if math.isnan(squares) else math.sqrt(squares)

    def bind_rate(self, calls: Calls) -> None:
        calls.dial(lambda: self.lr, np.frombuffer(self._numbers)[ops.LR, ...])

    def start(self) -> None:
        """From no steps, on the parameters that its `parts` have now."""
        self.parameters, self.steps = tuple(parameters_of(self.parts)), 0
        self._numbers[ops.SQUARES] = math.nan
        self.moments = [weights.new_zeros((2, *weights.shape)) for weights in self.parameters]

    def minimize(self, loss: Tensor, unless: Tensor | None = None) -> None:
        """One step down `loss`, for these parameters alone. No `.grad` is read or written.

        As in torch, a parameter that gets no gradient is left alone.
        `unless` is a truth value that calls the step off: a compiled update has no `if`.
        """
        recorder = active_recorder()
        visits = [v for v in recorder.visits if v.leaf.requires_grad] if recorder else []
        wanted = [w for w in self.parameters if w.requires_grad] + [visit.leaf for visit in visits]
        # Every optimiser goes back to the encoders, so several may pass through one memory.
        reached = _gradients(loss, tuple(wanted), bool(visits))
        found = iter([None if grad is None else grad.contiguous() for grad in reached])
        grads = [next(found) if w.requires_grad else None for w in self.parameters]
        if recorder is None or (not recorder.visits and self._suits_kernels()):
            self._step(grads, unless)
        else:  # an encoder decides at each call which weights learn, and where they lie
            recorder.launches += 1
            recorder.note("a step", (id(self), grads, signals := list(found), unless))
            step = functools.partial(self._step_after, visits)
            recorder.leave_to_torch(step, (grads, signals, unless))

    def _suits_kernels(self) -> bool:
        pairs = zip(self.parameters, self.moments, strict=True)
        return self._fast and all(_suit_kernels(*pair, copies=2) for pair in pairs)

    def _step_after(
        self, visits: Sequence[Visit], grads: Grads, signals: Grads, unless: Tensor | None
    ) -> None:
        totals = list(grads)
        learning = [at for at, weights in enumerate(self.parameters) if weights.requires_grad]
        more = through_visits(visits, signals, [self.parameters[at] for at in learning])
        for at, grad in zip(learning, more, strict=True):
            if grad is not None:
                totals[at] = (grad if (own := totals[at]) is None else own + grad).contiguous()
        self._step(totals, unless)

    def _step(self, grads: Grads, unless: Tensor | None) -> None:
        parts = zip(self.parameters, grads, self.moments, strict=True)
        reached = [(w, grad, moments) for w, grad, moments in parts if grad is not None]
        if not reached and not self._numbers[ops.STEPS]:
            note(
                "An optimiser was given a loss that none of its weights affect, so they never "
                "learn."
            )
        if self._suits_kernels():
            self._compiled_step(reached, unless)
        elif unless is None or not unless:
            self._torch_step(reached)

    def _compiled_step(self, reached: Sequence[Sequence[Tensor]], unless: Tensor | None) -> None:
        state = operand(np.frombuffer(self._numbers), "adam")
        flag = None if unless is None else unless.float()
        parts = [(operand(w), operand(grad), operand(own, "moments")) for w, grad, own in reached]
        launch(
            ops.AdamBegin(state, None if flag is None else operand(flag)),
            *(ops.GradNorm(state, grad, adds=at > 0) for at, (_, grad, _) in enumerate(parts)),
            *(ops.AdamStep(weights, grad, moments, state) for weights, grad, moments in parts),
        )

    @torch.no_grad()
    def _torch_step(self, reached: Sequence[Sequence[Tensor]]) -> None:
        self.steps += 1
        correction = math.sqrt(1 - BETA2**self.steps)
        step_size, eps = self.lr * correction / (1 - BETA1**self.steps), self.eps * correction
        grads, is_due = [grad for _, grad, _ in reached], self.steps % ops.NORM_EVERY == 1
        if grads and (self.max_grad_norm is not None or is_due):
            norm = torch.stack([grad.norm() for grad in grads]).norm()
            if norm.is_cpu or is_due:  # reading it waits for a GPU
                self._numbers[ops.SQUARES] = float(norm) ** 2
            if self.max_grad_norm is not None:
                scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
                grads = [grad * scale for grad in grads]
        for (weights, _, (mean, square)), grad in zip(reached, grads, strict=True):
            if self.weight_decay:
                weights.mul_(1 - self.lr * self.weight_decay)
            mean.lerp_(grad, 1 - BETA1)
            square.lerp_(grad.square(), 1 - BETA2)
            weights.addcdiv_(mean, square.sqrt().add_(eps), value=-step_size)

    def state(self) -> State:
        moments = [part.cpu().numpy() for part in self.moments]
        rates = {name: getattr(self, name) for name in (*_SETTINGS, "first_lr")}
        rates = {name: value and float(value) for name, value in rates.items()}
        return {"steps": self.steps, "moments": moments, "grad_norm": self.grad_norm, **rates}

    def restore(self, state: State) -> None:
        self.steps, norm = state["steps"], state["grad_norm"]
        for name in state.keys() & {*_SETTINGS, "first_lr"}:  # which a callback may have set
            setattr(self, name, state[name])
        self._numbers[ops.SQUARES] = math.nan if norm is None else norm * norm
        for moments, saved in zip(self.moments, state["moments"], strict=True):
            moments.copy_(torch.from_numpy(saved))


class Target(nn.Module):
    """A slowly following copy of a network. Make it once the network is on its device.

    It is in evaluation mode: it drops nothing out, and its running statistics only follow.
    """

    companions: tuple["Target", ...] = ()
    """What follows whenever it does: the target of a memory beneath its source."""

    def __init__(self, source: nn.Module) -> None:
        super().__init__()
        self.start(source)

    def start(self, source: nn.Module) -> None:
        self.network = copy.deepcopy(source).requires_grad_(False).eval()
        for layer in self.network.modules():
            if isinstance(layer, nn.RNNBase):
                layer.flatten_parameters()  # which a copy's are not, and cuDNN wants
            if isinstance(layer, Encoder):
                layer._is_a_target = True
        self.sources = (source,)  # in a tuple, or its weights would be ours too
        self._pairs = list(zip(self.network.parameters(), source.parameters(), strict=True))
        self._has_buffers = any(True for _ in source.buffers())

    def is_copy_of(self, source: nn.Module) -> bool:
        return [id(theirs) for _, theirs in self._pairs] == list(map(id, source.parameters()))

    def forward(self, *inputs: Any, **options: Any) -> Any:
        if inputs and type(inputs[0]) is Tensor:  # a memory's features have twins for targets
            inputs = (vars(inputs[0]).get(FOR_TARGETS, inputs[0]), *inputs[1:])
        return self.network(*inputs, **options)

    def follow(self, tau: float | Tensor) -> None:
        """Move this share of the way to the source. Buffers that hold counts go all the way."""
        if (recorder := active_recorder()) and recorder.visits:  # whose tensors may be rebound
            recorder.note("a move of a target", (id(self), tau))
            recorder.leave_to_torch(self.follow, (tau,))
            return
        for companion in self.companions:
            companion.follow(tau)
        for own, theirs in self._pairs:
            if not isinstance(tau, Tensor) and _suit_kernels(own, theirs):
                launch(ops.Lerp(operand(own), operand(theirs), float(tau)))
            else:
                own.lerp_(theirs.detach(), tau)
        if self._has_buffers:
            for mine, other in zip(self.network.buffers(), self.sources[0].buffers(), strict=True):
                new = other.detach()
                if mine.is_floating_point():
                    new = torch.where(mine.isfinite(), mine.lerp(new, tau), new)
                mine.copy_(new)
