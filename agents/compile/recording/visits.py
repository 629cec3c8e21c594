"""Users' encoders inside a tape. A recording never runs them, and each replay does, in torch.

On the tape an encoder's result is a leaf, like a weight. The tape works out that leaf's gradient,
and autograd takes it on from there.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.core.data import Nested

from .. import trees
from .builder import Unsupported
from .recorder import Recorder


class Visit:
    """One call of an encoder. `leaf` stands for its result for the rest of the recording."""

    def __init__(
        self, recorder: Recorder, encoder: nn.Module, obs: Nested, size: int, learns: bool
    ) -> None:
        given = trees.tensors(obs)
        if any(tensor.requires_grad for tensor in given):
            raise Unsupported("it needs a gradient for the input of an encoder")
        self._encoder, self._shape = encoder, (len(given[0]), size)
        self._has_grad, self._result = torch.is_grad_enabled(), torch.empty(0)
        self.leaf = torch.from_numpy(np.ones(self._shape, np.float32))
        recorder.leave_to_torch(self._encode, (obs,), self.leaf, given)
        self.leaf.requires_grad_(self._has_grad and learns)
        recorder.visits.append(self)
        recorder.in_torch.add(f"{type(encoder).__name__}.forward (it is not @compiled)")

    def _encode(self, obs: Nested) -> Tensor:
        """It may keep its input, so it gets a copy; and it may change it, so that is put back."""
        own = trees.changed(obs, torch.is_tensor, Tensor.clone)
        pairs = list(zip(trees.tensors(obs), trees.tensors(own), strict=True))
        with torch.set_grad_enabled(self._has_grad):
            result: Tensor = self._encoder(own)
        if result.shape != self._shape:
            name, shape = type(self._encoder).__name__, tuple(result.shape)
            raise ValueError(f"{name} gave {shape}, where its size makes {self._shape}")
        for theirs, ours in pairs:
            if theirs.shape == ours.shape and not theirs.equal(ours):
                theirs.copy_(ours.detach())
        self._result = result
        return result.detach()


def through_visits(
    visits: Sequence[Visit], grads: Sequence[Tensor | None], weights: Sequence[Tensor]
) -> Sequence[Tensor | None]:
    """During a replay: the weights' gradients, from those of these visits' leaves."""
    pairs = [
        (visit._result, grad)
        for visit, grad in zip(visits, grads, strict=True)
        if grad is not None and visit._result.requires_grad
    ]
    if not pairs or not weights:
        return [None] * len(weights)
    results, signals = zip(*pairs, strict=True)
    return torch.autograd.grad(results, weights, signals, allow_unused=True)
