"""The memory primitives that the buffer's kernels share."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from .data.jit import Definition

_BYTES = ir.IntType(8).as_pointer()


def _copy_bytes(
    context: Context, target: types.Type, source: types.Type, count: types.Type
) -> Definition:
    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> None:
        to, of = (builder.inttoptr(address, _BYTES) for address in arguments[:2])
        cgutils.raw_memcpy(builder, to, of, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


def _same_bytes(
    context: Context, first: types.Type, second: types.Type, count: types.Type
) -> Definition:
    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        kind = ir.FunctionType(ir.IntType(32), [_BYTES, _BYTES, ir.IntType(64)])
        memcmp = cgutils.get_or_insert_function(builder.module, kind, "memcmp")
        pointers = [builder.inttoptr(address, _BYTES) for address in arguments[:2]]
        order = builder.call(memcmp, [*pointers, arguments[2]])
        return builder.icmp_signed("==", order, order.type(0))

    return types.boolean(types.int64, types.int64, types.int64), generate


def _prefetch(context: Context, address: types.Type) -> Definition:
    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], _BYTES), word(0), word(3), word(1)])

    return types.void(types.int64), generate


# For use inside kernels, on addresses.
copy_bytes: Callable[[int, int, int], None] = intrinsic(_copy_bytes)
same_bytes: Callable[[int, int, int], bool] = intrinsic(_same_bytes)
prefetch: Callable[[int], None] = intrinsic(_prefetch)
