"""Batches of sequences: encoding them, and running a memory over them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rlbuf.buffers.data import Array, Batch, Nested, leaves, map_leaves

from .nn.memory import Memory
from .nn.optim import Target


def by_step(encode: Callable[[Nested], Nested], is_real: Array) -> Callable[[Nested], Nested]:
    """For sequences. Their padding may be outside the space, and stays zeros."""

    def padded(steps: Array) -> Array:
        whole = np.zeros((*is_real.shape, *steps.shape[1:]), steps.dtype)
        whole[is_real] = steps
        return whole

    return lambda values: map_leaves(padded, encode(map_leaves(lambda x: x[is_real], values)))


def unroll(
    windows: Batch,
    memory: Memory,
    target: Target | None,
    encode: Callable[[Nested], Nested],
    tensors: Callable[[Batch], Batch],
) -> tuple[Batch, Tensor]:
    """The steps to learn from, as plain transitions whose observations are the memory's features.

    The target memory's are in `extras["target_obs"]`. Also returns each window's own place.
    """
    extras = dict(windows.extras)
    real, learns, own, ahead = (extras.pop(name) for name in ("mask", "learns", "own", "ahead"))
    seen = map_leaves(
        lambda now, then: np.concatenate([now[:, :1], then], 1), windows.obs, windows.next_obs
    )
    row, now = np.nonzero(learns)
    then = now + ahead[row, now]

    def at(values: Nested, steps: Array = now) -> Nested:
        return map_leaves(lambda x: x[row, steps], values)

    steps = tensors(Batch(
        at(seen), at(windows.action), at(windows.reward), at(windows.discount), at(seen, then),
        at(windows.terminated, then - 1), at(windows.truncated, then - 1), windows.weight[row],
        windows.ids[row], at(extras),
    ))  # fmt: skip
    device, span = steps.weight.device, np.s_[:, : then.max() + 1]
    is_seen = np.concatenate([real[:, :1], real], 1)[span]
    obs = by_step(encode, is_seen)(map_leaves(lambda x: x[span], seen))
    for _, part in leaves(obs):  # an encoder may divide by zero on padding, so it gets a real step
        part[~is_seen] = part[0, 0]
    carry = (
        extras["memory"][:, 0]
        if "memory" in extras
        else np.zeros((len(own), memory.carry_size), np.float32)
    )
    places = np.flatnonzero(now == own[row])
    obs, carry, row, now, then, places = map_leaves(
        lambda x: torch.tensor(x, device=device), (obs, carry, row, now, then, places)
    )
    found = memory(obs, carry)
    if target is not None:
        steps.extras["target_obs"] = target(obs, carry)[row, then]
    return replace(steps, obs=found[row, now], next_obs=found.detach()[row, then]), places
