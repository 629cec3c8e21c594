"""Batches of sequences: encoding them, and running a memory over them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from rlbuf.core.data import Array, Batch, Nested, map_leaves
from rlbuf.core.data.extras import AHEAD, CARRY, IS_REAL, LEARNS, OWN_STEP, WINDOWS

from .memory import Memory
from .optim import FOR_TARGETS, Target


def by_step(encode: Callable[[Nested], Nested], is_real: Array) -> Callable[[Nested], Nested]:
    """For sequences. Their padding may be outside the space, and stays zeros."""

    def padded(steps: Array) -> Array:
        whole = np.zeros((*is_real.shape, *steps.shape[1:]), steps.dtype)
        whole[is_real] = steps
        return whole

    return lambda values: map_leaves(padded, encode(map_leaves(lambda x: x[is_real], values)))


def as_steps(
    windows: Batch,
    memory: Memory,
    encode_obs: Callable[[Nested], Nested],
    encode: Callable[[Batch], Batch],
) -> Batch:
    """The steps to learn from, as plain transitions: always `length` a window, as a tape needs.

    A window with fewer repeats them, at a share of their weight. Past an episode's end the memory
    is shown its steps again, so an encoder never meets padding.
    """
    extras, length = dict(windows.extras), memory.length
    real, learns, own, ahead = map(extras.pop, (IS_REAL, LEARNS, OWN_STEP, AHEAD))
    count, rows = learns.sum(1)[:, None], np.arange(len(own))
    first, turn = learns.argmax(1), np.arange(length) % count
    row, now = rows.repeat(length), (first[:, None] + turn).ravel()
    then, repeats = now + ahead[row, now], (length - 1 - turn) // count + 1
    weight = windows.weight[:, None] * (turn.size / count.sum()) / repeats
    seen = map_leaves(
        lambda now, then: np.concatenate([now[:, :1], then], 1), windows.obs, windows.next_obs
    )

    def at(values: Nested, steps: Array = now, rows: Array = row) -> Nested:
        return map_leaves(
            lambda x: x.reshape(-1, *x.shape[2:]).take(rows * x.shape[1] + steps, 0), values
        )

    carry = extras.pop(CARRY)[:, 0] if CARRY in extras else memory.start(len(own))
    steps = encode(Batch(
        at(seen), at(windows.action), at(windows.reward), at(windows.discount), at(seen, then),
        at(windows.terminated, then - 1), at(windows.truncated, then - 1),
        weight.astype(np.float32).ravel(), windows.ids[row], at(extras),
    ))  # fmt: skip
    shown = np.arange(real.shape[1] + 1)[:, None] % (real.sum(1) + 1)
    obs = encode_obs(at(seen, shown.ravel(), np.tile(rows, len(shown))))
    places = np.stack([now, then]) * len(own) + row
    return replace(steps, obs=obs, next_obs=(), extras=steps.extras | {WINDOWS: (carry, places)})


def remembered(steps: Batch, memory: Memory, target: Target | None) -> Batch:
    """Those steps as tensors, with the memory's features for observations.

    A `Target` that is given the next ones reads the target memory's in their place.
    """
    extras = dict(steps.extras)
    carry, (now, then) = extras.pop(WINDOWS)
    found = memory(steps.obs, carry)
    obs, next_obs = found.index_select(0, now), found.detach().index_select(0, then)
    if target is not None:
        vars(next_obs)[FOR_TARGETS] = target(steps.obs, carry).index_select(0, then)
    return replace(steps, obs=obs, next_obs=next_obs, extras=extras)


def own_errors(batch: Batch, errors: Tensor) -> Tensor:
    """An update on windows has an error for each step. A row's is that of its own."""
    if LEARNS not in batch.extras:
        return errors
    own = batch.extras[OWN_STEP] - batch.extras[LEARNS].argmax(1)
    return errors.reshape(len(own), -1)[np.arange(len(own)), own]
