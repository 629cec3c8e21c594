"""Raw memory, for kernels."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from rlbuf.buffers.data.jit import Definition


def _declare(context: Context, address: types.Type) -> Definition:
    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.inttoptr(arguments[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(types.int64), generate


floats: Any = intrinsic(_declare)
"""The float32 values from an address on, to index."""
