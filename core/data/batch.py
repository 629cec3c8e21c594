"""What goes into a buffer (`Steps`) and what comes out (`Batch`)."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .nest import Array, Nested, concatenated, leaves, map_leaves

if TYPE_CHECKING:
    import torch


MASK, OBSERVATION = "action_mask", "observation"
"""The parts of an observation that has a mask of the allowed actions. A dict keeps its own."""


@dataclass(slots=True)
class Steps:
    """Real transitions, one a row, in the order they happened within each stream."""

    obs: Nested
    action: Nested
    reward: Array
    next_obs: Nested
    terminated: Array
    truncated: Array
    stream: Array
    extras: dict[str, Nested] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.reward)


@dataclass(slots=True)
class Batch:
    """Rows ready to learn from: the target is `reward + discount * value(next_obs)`.

    `reward` sums the row's n-step window. `next_obs`, `terminated` and `truncated` are those of the
    window's last step, and `discount` is gamma to the window's length, or 0 after termination.
    Fields are numpy arrays, or tensors after `to_torch`.
    """

    obs: Nested
    action: Nested
    reward: Any
    discount: Any
    next_obs: Nested
    terminated: Any
    truncated: Any
    weight: Any
    ids: Any
    extras: dict[str, Nested]

    def __len__(self) -> int:
        return len(self.ids)

    def to_torch(self, device: str | torch.device = "cpu") -> Batch:
        """The same batch as tensors: shared memory on the CPU, one transfer to anywhere else."""
        import torch

        def convert(array: Array | torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(array) if isinstance(array, np.ndarray) else array

        tensors = map_leaves(convert, _COLUMNS[Batch](self))
        if torch.device(device).type != "cpu":
            tensors = move_together(tensors, device)
        elif isinstance(self.ids, torch.Tensor):
            tensors = map_leaves(torch.Tensor.cpu, tensors)
        return Batch(*tensors)


Rows = TypeVar("Rows", Steps, Batch)
_COLUMNS = {
    kind: operator.attrgetter(*(part.name for part in fields(kind))) for kind in (Steps, Batch)
}


def pieces(batch: Batch, rows: int) -> list[Batch]:
    """Views of so many rows each."""
    spans = [slice(start, start + rows) for start in range(0, len(batch), rows)]

    def cut(value: Nested) -> list[Nested]:
        if type(value) is np.ndarray:
            return list(map(value.__getitem__, spans))
        parts = [cut(part) for part in (value.values() if type(value) is dict else value)]
        rows = zip(*parts, strict=True) if parts else [()] * len(spans)
        return [dict(zip(value, own, strict=True)) if type(value) is dict else own for own in rows]

    return [Batch(*own) for own in cut(_COLUMNS[Batch](batch))]


def rows_of(whole: Rows, rows: Array | slice) -> Rows:
    return type(whole)(*map_leaves(lambda array: array[rows], _COLUMNS[type(whole)](whole)))


def joined(parts: Sequence[Rows]) -> Rows:
    kind = type(parts[0])
    return kind(*concatenated(list(map(_COLUMNS[kind], parts))))


def move_together(tensors: Nested, device: str | torch.device) -> Nested:
    """Pack nested tensors into one block of bytes, move it, and cut it up again."""
    import torch

    if torch.device(device).type == "mps":  # which has no float64
        tensors = map_leaves(lambda t: t.float() if t.dtype == torch.float64 else t, tensors)
    spans, size = [], 0
    for _, tensor in leaves(tensors):
        spans.append(slice(size, size + tensor.nbytes))
        size += -(-tensor.nbytes // 16) * 16

    def cut(block: torch.Tensor) -> Nested:
        span = iter(spans)
        return map_leaves(lambda t: block[next(span)].view(t.dtype).view(t.shape), tensors)

    block = torch.empty(size, dtype=torch.uint8)
    map_leaves(torch.Tensor.copy_, cut(block), tensors)
    # CUDA copies pageable memory aside before it returns, so there is no need to wait for it.
    return cut(block.to(device, non_blocking=torch.device(device).type == "cuda"))
