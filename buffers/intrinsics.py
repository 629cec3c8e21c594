"""The primitives that the buffer's kernels share. Those for memory take addresses."""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rlbuf.core.data.jit import emitted

_BYTES, _INT, _LONG = ir.IntType(8).as_pointer(), ir.IntType(32), ir.IntType(64)


@emitted(types.boolean(types.int64, types.int64, types.int64))
def same_bytes(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, count: ir.Value) -> ir.Value:
    kind = ir.FunctionType(_INT, [_BYTES, _BYTES, _LONG])
    memcmp = cgutils.get_or_insert_function(builder.module, kind, "memcmp")
    order = builder.call(memcmp, [builder.inttoptr(a, _BYTES), builder.inttoptr(b, _BYTES), count])
    return builder.icmp_signed("==", order, _INT(0))


@emitted(types.void(types.int64))
def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, _BYTES), _INT(0), _INT(3), _INT(1)])


@emitted(types.int64(types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")))
def random_word(builder: ir.IRBuilder, rng: ir.Value) -> ir.Value:
    """Its next 32 bits."""
    state, draw = (builder.extract_value(rng, [0, place]) for place in (2, 4))
    kind = ir.FunctionType(_INT, [_LONG]).as_pointer()
    return builder.zext(builder.call(builder.inttoptr(draw, kind), [state]), _LONG)
