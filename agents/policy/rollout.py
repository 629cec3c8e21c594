"""Exploring with the least overhead, for a Gaussian policy that stands still during a rollout."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeGuard

import numba
import numpy as np

from rlbuf.core.data import Array, Nested, kernel
from rlbuf.core.data.extras import RAW_ACTION

from ..compile.inference import Bound
from ..compile.native import doubles, floats
from ..spaces.actions import Actions, rescale
from .distributions import Chooser, Gaussian, spread

Decision: TypeAlias = tuple[Nested, Nested, dict[str, Nested]]
"""The next carry, the actions, and the extras to store with them."""
Explore: TypeAlias = Callable[[Nested, Nested], Decision]
"""From a carry and observations."""
_TICKS = 32  # whose noise is drawn together


@kernel
def _act(means: int, log_std: int, table: int, rows: int, size: int, tick: int) -> None:
    """`Gaussian.draw` and `Actions.decode`. `tick` has noise, to become codes, and then actions."""
    codes, actions = numba.carray(floats(tick), (2, rows, size))
    spread(numba.carray(floats(means), (rows, size)), log_std, codes)
    rescale(codes, numba.carray(doubles(table), (4, size)), actions)


def is_plain(chooser: Chooser, actions: Actions) -> TypeGuard[Gaussian]:
    space = actions.space
    is_vector = space.shape == (actions.size,) and space.dtype == np.float32
    return is_vector and type(chooser) is Gaussian


@contextlib.contextmanager
def exploring(
    bound: Bound,
    policy: Gaussian,
    actions: Actions,
    encode: Callable[[Nested], Nested],
    rng: np.random.Generator,
) -> Iterator[Explore]:
    """A step needs neither torch nor the generator. The bits are those of the usual way."""
    inputs, run, means = bound
    fixed = (means.ctypes.data, policy.log_std.data_ptr(), actions.table.ctypes.data)
    act = functools.partial(_act, *fixed, len(means), policy.size)
    ready: list[tuple[int, Array, dict[str, Array]]] = []
    before = rng.bit_generator.state

    def explore(carry: Nested, obs: Nested) -> Decision:
        nonlocal before
        if not ready:
            before, block = rng.bit_generator.state, np.empty((_TICKS, 2, *means.shape), "f")
            block[:, 0] = rng.standard_normal((_TICKS, *means.shape), np.float32)
            starts = range(block.ctypes.data, block.ctypes.data + block.nbytes, block.strides[0])
            extras = ({RAW_ACTION: codes} for codes in block[:, 0])
            ready.extend(reversed(list(zip(starts, block[:, 1], extras, strict=True))))
        start, chosen, own = ready.pop()
        inputs[...] = encode(obs)
        run()
        act(start)
        return carry, chosen, own

    try:
        yield explore
    finally:
        if ready:  # as if only what was used had been drawn
            rng.bit_generator.state = before
            rng.standard_normal((_TICKS - len(ready), *means.shape), np.float32)
