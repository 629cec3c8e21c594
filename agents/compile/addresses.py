"""Raw memory, for kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _declare(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(types.int64), generate


floats: Any = intrinsic(_declare)
"""The float32 values from an address on, to index."""
