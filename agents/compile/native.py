"""What kernels are made with: raw memory, and functions that a table can call by address.

Nothing here checks bounds.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from torch import Tensor

from rlbuf.core.data import Array
from rlbuf.core.data.calls import floats_at, pointer, words_at
from rlbuf.core.data.jit import Lean, cached, emitted, kernel

FLOAT, INT, LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)
WHOLE = 256
MOST_ARGUMENTS = 14


def address(array: Array | Tensor) -> int:
    return array.data_ptr() if isinstance(array, Tensor) else array.ctypes.data


def aligned(size: int) -> Array:
    """Zeros from a cache line's boundary, which wide vector loads need to be quick."""
    memory = np.zeros(size + 16, np.float32)
    return memory[-address(memory) % 64 // 4 :][:size]


class Routine:
    """A kernel of whole numbers: `low`, `high`, and then `parameters`, such as addresses and sizes.

    It does that part of the `WHOLE` of its work, and no result may depend on the sharing.
    It is compiled on first use, and returns 1 if an index was out of range.
    """

    def __init__(self, function: Callable[..., int], *liberties: str) -> None:
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        self.parameters, signature = names[2:], ((types.int64,) * len(names), types.int64)
        options = {"error_model": "numpy", "fastmath": set(liberties)}
        self._compiled = cached(CFunc(function, signature, {}, options, Lean), function)

    @functools.cached_property
    def address(self) -> int:
        self._compiled.compile()
        return int(self._compiled.address)


def routine(*liberties: str) -> Callable[[Callable[..., int]], Routine]:
    """`liberties` are LLVM's fast-math flags."""
    return lambda function: Routine(function, *liberties)


floats, longs, doubles = floats_at, words_at, pointer(types.float64, ir.DoubleType())


@emitted(types.int64(*[types.int64] * 4))
def call(builder: ir.IRBuilder, at: ir.Value, line: ir.Value, *part: ir.Value) -> ir.Value:
    """Call a routine with the numbers from `line` on. C's calling conventions ignore any extra."""
    line = builder.inttoptr(line, LONG.as_pointer())
    given = [*part, *(builder.load(builder.gep(line, [LONG(n)])) for n in range(MOST_ARGUMENTS))]
    kind = ir.FunctionType(LONG, [LONG] * len(given))
    return builder.call(builder.inttoptr(at, kind.as_pointer()), given)


def scratch(size: int) -> Any:
    """An intrinsic that gives the address of so many floats on the stack."""

    def reserve(builder: ir.IRBuilder) -> ir.Value:
        memory = cgutils.alloca_once(builder, FLOAT, size)
        memory.align = 64
        return builder.ptrtoint(memory, LONG)

    return emitted(types.int64())(reserve)


@kernel
def share(count: int, unit: int, low: int, high: int) -> tuple[int, int]:
    """The start and the end of a part's range, which is made of whole units."""
    units = (count + unit - 1) // unit
    start, end = (units * low + WHOLE // 2) // WHOLE, (units * high + WHOLE // 2) // WHOLE
    return min(start * unit, count), min(end * unit, count)
