"""What kernels are made with: raw memory, and functions that a table can call by address.

Nothing here checks bounds.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc

from rlbuf.core.data.jit import cached, emitted, kernel

FLOAT, INT, LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)
WHOLE = 256
_ROUTINE = types.int64(types.int64, types.int64, types.int64)


class Routine:
    """A kernel `(arguments' address, low, high)`, which does that part of the `WHOLE` of its work.

    It is compiled on first use, and returns 1 if an index was out of range. No result may depend on
    how the work is shared out.
    """

    def __init__(self, function: Callable[[int, int, int], int], *liberties: str) -> None:
        self.name = function.__name__
        options = {"error_model": "numpy", "fastmath": set(liberties)}
        self._compiled = cached(
            CFunc(function, (_ROUTINE.args, types.int64), {}, options), function
        )

    @functools.cached_property
    def address(self) -> int:
        self._compiled.compile()
        return int(self._compiled.address)


def routine(*liberties: str) -> Callable[[Callable[[int, int, int], int]], Routine]:
    """`liberties` are LLVM's fast-math flags."""
    return lambda function: Routine(function, *liberties)


@emitted(types.CPointer(types.float32)(types.int64))
def floats(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """The float32 values from an address on, to index."""
    return builder.inttoptr(address, FLOAT.as_pointer())


@emitted(types.CPointer(types.float64)(types.int64))
def doubles(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, ir.DoubleType().as_pointer())


@emitted(types.CPointer(types.int64)(types.int64))
def longs(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, LONG.as_pointer())


@emitted(types.int64(types.int64, *_ROUTINE.args))
def call(builder: ir.IRBuilder, address: ir.Value, *arguments: ir.Value) -> ir.Value:
    """Call the routine at this address."""
    function = builder.inttoptr(address, ir.FunctionType(LONG, [LONG] * 3).as_pointer())
    return builder.call(function, arguments)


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
