"""The memory primitives that the buffer's kernels share."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTES = ir.IntType(8).as_pointer()


def _copy_bytes(context: Any, target: Any, source: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, of = (builder.inttoptr(address, _BYTES) for address in arguments[:2])
        cgutils.raw_memcpy(builder, to, of, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


def _same_bytes(context: Any, first: Any, second: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [_BYTES, _BYTES, ir.IntType(64)])
        memcmp = cgutils.get_or_insert_function(builder.module, kind, "memcmp")
        pointers = [builder.inttoptr(address, _BYTES) for address in arguments[:2]]
        order = builder.call(memcmp, [*pointers, arguments[2]])
        return builder.icmp_signed("==", order, order.type(0))

    return types.boolean(types.int64, types.int64, types.int64), generate


def _prefetch(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], _BYTES), word(0), word(3), word(1)])

    return types.void(types.int64), generate


# For use inside kernels, on addresses.
copy_bytes: Any = intrinsic(_copy_bytes)
same_bytes: Any = intrinsic(_same_bytes)
prefetch: Any = intrinsic(_prefetch)
