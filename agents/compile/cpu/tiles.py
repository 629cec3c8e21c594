"""Register tiles: the innermost loops of matrix products, written as LLVM's vector instructions."""

import contextlib
from collections.abc import Callable, Iterator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from rlbuf.core.data.jit import emitted

from ..native import FLOAT, INT, LONG
from .array_kernels import ADD, RELU, RELU_SLOPE, TANH_SLOPE

PLAIN = -1
FINISHES = (ADD, RELU, RELU_SLOPE, TANH_SLOPE)
"""The elementwise operations that a product can apply to its sums."""


def _registers() -> tuple[int, int]:
    """Floats in a vector register, and registers across a tile, for the target processor."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512f" in features:
        return 16, 4
    if "+avx" in features:
        return 8, 2
    return (4, 4) if triple.startswith(("aarch64", "arm64")) else (4, 2)


LANES, VECTORS = _registers()
ROWS, COLUMNS = 6, LANES * VECTORS
RUN, SPAN = 64, 8 * LANES
"""The depth and the width of `sparse_product` are multiples of these."""

_VECTOR = ir.VectorType(FLOAT, LANES)
_ZERO = ir.Constant(_VECTOR, None)


class _Vectors:
    """Emits vector instructions. With `columns`, loads and stores touch only that many lanes."""

    def __init__(self, builder: ir.IRBuilder, columns: ir.Value | None) -> None:
        self.builder = builder
        self.mask = None
        if columns is not None:
            lanes = ir.Constant(ir.VectorType(INT, LANES), list(range(LANES)))
            self.mask = builder.icmp_signed("<", lanes, self.splat(builder.trunc(columns, INT)))

    def call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def splat(self, value: ir.Value) -> ir.Value:
        empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
        first = self.builder.insert_element(empty, value, INT(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(INT, LANES)(None))

    def pointer(self, address: ir.Value, kind: ir.Type, *offsets: ir.Value) -> ir.Value:
        pointer = self.builder.inttoptr(address, kind.as_pointer())
        for offset in offsets:
            pointer = self.builder.gep(pointer, [offset])
        return pointer

    def load(self, address: ir.Value, *offsets: ir.Value) -> ir.Value:
        pointer = self.builder.bitcast(self.pointer(address, FLOAT, *offsets), _VECTOR.as_pointer())
        if self.mask is None:
            return self.builder.load(pointer, align=4)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        return self.call(name, _VECTOR, pointer, INT(4), self.mask, _ZERO)

    def store(self, value: ir.Value, address: ir.Value, *offsets: ir.Value) -> None:
        pointer = self.builder.bitcast(self.pointer(address, FLOAT, *offsets), _VECTOR.as_pointer())
        if self.mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            name = f"llvm.masked.store.v{LANES}f32.p0"
            self.call(name, ir.VoidType(), value, pointer, INT(4), self.mask)

    def finish(self, code: int, total: ir.Value, *other: ir.Value) -> ir.Value:
        builder = self.builder
        if code == PLAIN:
            return total
        if code == RELU:  # NaN fails the comparison and so survives, as it does in torch
            return builder.select(builder.fcmp_ordered("<", total, _ZERO), _ZERO, total)
        value = self.load(*other)
        if code == ADD:
            return builder.fadd(total, value)
        if code == RELU_SLOPE:
            return builder.select(builder.fcmp_ordered("<=", value, _ZERO), _ZERO, total)
        return builder.fmul(total, builder.fsub(self.splat(FLOAT(1.0)), builder.fmul(value, value)))


@contextlib.contextmanager
def _each(builder: ir.IRBuilder, depth: ir.Value) -> Iterator[ir.Value]:
    """A loop over the terms of a sum, which gives each one's number."""
    with cgutils.for_range(builder, depth) as loop:
        yield loop.index
        body = builder.block
    # Unrolled, it would need more registers than there are.
    hint = ir.MDValue(builder.module, [], str(len(builder.module.metadata)))
    hint.operands = (hint, builder.module.add_metadata(["llvm.loop.unroll.disable"]))
    body.terminator.set_metadata("llvm.loop", hint)


@contextlib.contextmanager
def _each_marked(builder: ir.IRBuilder, bits: ir.Value) -> Iterator[ir.Value]:
    """The same for the terms whose bits are set."""
    left = cgutils.alloca_once_value(builder, bits)
    body, end = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_signed("!=", bits, LONG(0)), body, end)
    builder.position_at_end(body)
    bits = builder.load(left)
    yield builder.cttz(bits, cgutils.true_bit)
    builder.store(bits := builder.and_(bits, builder.sub(bits, LONG(1))), left)
    builder.cbranch(builder.icmp_signed("!=", bits, LONG(0)), body, end)
    builder.position_at_end(end)


def _tile(
    height: int, vectors: int, masked: bool = False, sparse: bool = False
) -> Callable[[tuple[int, ...]], None]:
    """An intrinsic that computes `height` rows by `vectors` registers of a product.

    If it is `sparse`, its depth is a bit for each term of a run.
    """

    def generate(builder: ir.IRBuilder, arguments: ir.Value) -> None:
        c, c_rows, a, a_rows, a_steps, b, b_row, *rest = cgutils.unpack_tuple(builder, arguments)
        start, by_row, other, finish, rows, depth, columns = rest
        emit = _Vectors(builder, columns if masked else None)
        # Past the last row a tile repeats that row, which spares a kernel for the remainder.
        last = builder.sub(rows, LONG(1))
        numbers = map(LONG, range(height))
        picks = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in numbers]

        def offsets(table: ir.Value) -> list[ir.Value]:
            return [builder.load(emit.pointer(table, LONG, pick)) for pick in picks]

        lanes = [LONG(v * LANES) for v in range(vectors)]
        starts = [builder.mul(row, by_row) for row in offsets(c_rows)]
        sums = [
            [cgutils.alloca_once_value(builder, emit.load(start, row, lane)) for lane in lanes]
            for row in starts
        ]
        a_starts = [emit.pointer(a, FLOAT, row) for row in offsets(a_rows)]
        with (_each_marked if sparse else _each)(builder, depth) as index:
            step = builder.load(emit.pointer(a_steps, LONG, index))
            b_vectors = [emit.load(b, builder.mul(index, b_row), lane) for lane in lanes]
            for a_start, row_sums in zip(a_starts, sums, strict=True):
                factor = emit.splat(builder.load(builder.gep(a_start, [step])))
                for total, vector in zip(row_sums, b_vectors, strict=True):
                    terms = (factor, vector, builder.load(total))
                    builder.store(emit.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, *terms), total)

        for code in (PLAIN, *FINISHES):
            with builder.if_then(builder.icmp_signed("==", finish, LONG(code))):
                for row, row_sums in zip(offsets(c_rows), sums, strict=True):
                    for total, lane in zip(row_sums, lanes, strict=True):
                        value = emit.finish(code, builder.load(total), other, row, lane)
                        emit.store(value, c, row, lane)

    return emitted(types.void(types.UniTuple(types.int64, 14)))(generate)


wide_tile, half_tile = _tile(ROWS, VECTORS), _tile(ROWS, 2)
row_tile, edge_tile = _tile(1, 8), _tile(8, 1, masked=True)
low_tile, sparse_tile = _tile(2, VECTORS), _tile(1, 8, sparse=True)


@emitted(types.void(*[types.int64] * 4))
def turn(builder: ir.IRBuilder, *given: ir.Value) -> None:
    """Transposes a block of 8 by 8, from the second address and stride to the first."""
    emit, eight = _Vectors(builder, None), ir.VectorType(FLOAT, 8).as_pointer()

    def rows(address: ir.Value, stride: ir.Value) -> list[ir.Value]:
        starts = (emit.pointer(address, FLOAT, builder.mul(stride, LONG(n))) for n in range(8))
        return [builder.bitcast(start, eight) for start in starts]

    values = [builder.load(row, align=4) for row in rows(*given[2:])]
    halves = [ir.VectorType(INT, 8)([at + n // 2 + 8 * (n % 2) for n in range(8)]) for at in (0, 4)]
    for _ in range(3):  # perfect shuffles
        values = [
            builder.shuffle_vector(values[n], values[n + 4], x) for n in range(4) for x in halves
        ]
    for value, row in zip(values, rows(*given[:2]), strict=True):
        builder.store(value, row, align=4)


@emitted(types.void(types.int64, types.int64))
def copy_panel_row(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
    emit = _Vectors(builder, None)
    for lane in range(0, COLUMNS, LANES):
        emit.store(emit.load(source, LONG(lane)), target, LONG(lane))


@emitted(types.int64(types.int64))
def nonzeros(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """A bit for each value of a run."""
    run = ir.VectorType(FLOAT, RUN)
    values = builder.load(builder.inttoptr(address, run.as_pointer()), align=4)
    return builder.bitcast(builder.fcmp_unordered("!=", values, ir.Constant(run, None)), LONG)
