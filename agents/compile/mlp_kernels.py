"""Compiled arithmetic for small networks: a whole MLP pass in one call.

Tensors arrive as addresses of contiguous float32 memory, and nothing here checks bounds: `mlp.py`
and the tapes are the only callers. The kernels share this file because numba's cache does not
notice an edit to a callee in another file.

The matrix product is a register tile rather than a BLAS call. At these sizes BLAS spends much of
its time packing, and a tile can add the bias and apply ReLU before the result leaves the registers.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from numpy.typing import NDArray

from rlbuf.buffers.data import kernel
from rlbuf.buffers.data.jit import Definition

from .addresses import floats

Int: TypeAlias = Any
"""An int64. Constants are passed as `np.int64`, or numba would compile a copy for each."""

RELU, TANH = 0, 1

# What a tile does with its sums.
STORE, STORE_RELU, TIMES_RELU_SLOPE, TIMES_TANH_SLOPE = 0, 1, 2, 3


def _registers() -> tuple[int, int]:
    """Floats in a vector register, and registers across a tile, for the target processor."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512f" in features:
        return 16, 4
    if "+avx" in features:
        return 8, 2
    return (4, 4) if triple.startswith(("aarch64", "arm64")) else (4, 2)


LANES, VECTORS = _registers()
TILE_ROWS = 6
TILE_COLUMNS = LANES * VECTORS
EDGE_ROWS = 8

_FLOAT, _INT, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_ZERO = ir.Constant(_VECTOR, None)


class _Vectors:
    """Emits vector instructions. With `columns`, loads and stores touch only that many lanes."""

    def __init__(self, builder: ir.IRBuilder, columns: ir.Value | None) -> None:
        self.builder = builder
        self.mask = None
        if columns is not None:
            lanes = ir.Constant(ir.VectorType(_INT, LANES), list(range(LANES)))
            self.mask = builder.icmp_signed("<", lanes, self.splat(builder.trunc(columns, _INT)))

    def call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def splat(self, value: ir.Value) -> ir.Value:
        empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
        first = self.builder.insert_element(empty, value, _INT(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_INT, LANES)(None))

    def pointer(self, address: ir.Value, index: ir.Value, to: ir.Type) -> ir.Value:
        floats = self.builder.inttoptr(address, _FLOAT.as_pointer())
        return self.builder.bitcast(self.builder.gep(floats, [index]), to.as_pointer())

    def load(self, address: ir.Value, index: ir.Value) -> ir.Value:
        pointer = self.pointer(address, index, _VECTOR)
        if self.mask is None:
            return self.builder.load(pointer, align=4)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        return self.call(name, _VECTOR, pointer, _INT(4), self.mask, _ZERO)

    def store(self, value: ir.Value, address: ir.Value, index: ir.Value) -> None:
        pointer = self.pointer(address, index, _VECTOR)
        if self.mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            name = f"llvm.masked.store.v{LANES}f32.p0"
            self.call(name, ir.VoidType(), value, pointer, _INT(4), self.mask)

    def multiply_add(self, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return self.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, a, b, c)

    def finish(
        self, mode: int, total: ir.Value, activations: ir.Value, index: ir.Value
    ) -> ir.Value:
        builder = self.builder
        if mode == STORE:
            return total
        if mode == STORE_RELU:  # NaN fails the comparison and so survives, as it does in torch
            return builder.select(builder.fcmp_ordered("<", total, _ZERO), _ZERO, total)
        output = self.load(activations, index)
        if mode == TIMES_RELU_SLOPE:
            return builder.select(builder.fcmp_ordered(">", output, _ZERO), total, _ZERO)
        slope = builder.fsub(self.splat(_FLOAT(1.0)), builder.fmul(output, output))
        return builder.fmul(total, slope)


def _tile(height: int, vectors: int, masked: bool) -> Callable[[tuple[Int, ...]], None]:
    """An intrinsic that computes `height` rows by `vectors` registers of `_product`."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> None:
        c, a, a_row, a_step, b, width, depth, rows, columns, bias, mode, activations = arguments
        emit = _Vectors(builder, columns if masked else None)
        # Past the last row a tile repeats that row, which spares a kernel for the remainder.
        last = builder.sub(rows, _LONG(1))
        row_at = [
            builder.select(builder.icmp_signed("<", _LONG(r), last), _LONG(r), last)
            for r in range(height)
        ]
        lane_at = [_LONG(v * LANES) for v in range(vectors)]
        sums = [[cgutils.alloca_once_value(builder, _ZERO) for _ in lane_at] for _ in row_at]

        with builder.if_then(builder.icmp_signed("!=", bias, _LONG(0))):
            for row_sums in sums:
                for total, lane in zip(row_sums, lane_at, strict=True):
                    builder.store(emit.load(bias, lane), total)

        with cgutils.for_range(builder, depth) as loop:
            b_start = builder.mul(loop.index, width)
            b_row = [emit.load(b, builder.add(b_start, lane)) for lane in lane_at]
            for row, row_sums in zip(row_at, sums, strict=True):
                index = builder.add(builder.mul(row, a_row), builder.mul(loop.index, a_step))
                factor = emit.splat(builder.load(emit.pointer(a, index, _FLOAT)))
                for total, vector in zip(row_sums, b_row, strict=True):
                    builder.store(emit.multiply_add(factor, vector, builder.load(total)), total)

        for case in (STORE, STORE_RELU, TIMES_RELU_SLOPE, TIMES_TANH_SLOPE):
            with builder.if_then(builder.icmp_signed("==", mode, _LONG(case))):
                for row, row_sums in zip(row_at, sums, strict=True):
                    for total, lane in zip(row_sums, lane_at, strict=True):
                        index = builder.add(builder.mul(row, width), lane)
                        value = emit.finish(case, builder.load(total), activations, index)
                        emit.store(value, c, index)

    def declare(context: Context, arguments: types.Type) -> Definition:
        def unpack(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            values: Sequence[ir.Value],
        ) -> None:
            generate(context, builder, signature, cgutils.unpack_tuple(builder, values[0]))

        return types.void(types.UniTuple(types.int64, 12)), unpack

    tile: Callable[[tuple[Int, ...]], None] = intrinsic(declare)
    return tile


_wide_tile = _tile(TILE_ROWS, VECTORS, masked=False)
_row_tile = _tile(1, VECTORS, masked=False)
_edge_tile = _tile(EDGE_ROWS, 1, masked=True)


def _declare_dot(context: Context, a: types.Type, b: types.Type, vectors: types.Type) -> Definition:
    """The dot product of so many whole registers of floats."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        emit, total = _Vectors(builder, None), cgutils.alloca_once_value(builder, _ZERO)
        with cgutils.for_range(builder, arguments[2]) as loop:
            index = builder.mul(loop.index, _LONG(LANES))
            a, b = (emit.load(address, index) for address in arguments[:2])
            builder.store(emit.multiply_add(a, b, builder.load(total)), total)
        value, lanes = builder.load(total), LANES
        while lanes := lanes // 2:
            picks = (ir.VectorType(_INT, lanes)(list(range(n, n + lanes))) for n in (0, lanes))
            value = builder.fadd(*(builder.shuffle_vector(value, value, pick) for pick in picks))
        return builder.extract_element(value, _INT(0))

    return types.float32(types.int64, types.int64, types.int64), generate


_dot: Callable[[Int, Int, Int], np.float32] = intrinsic(_declare_dot)


@kernel
def _is_narrow(depth: int, width: int) -> bool:
    """A tile would leave most of its lanes empty, as it does for a critic's one output."""
    return 4 * width <= LANES and depth % LANES == 0


@kernel
def _narrow_product(c: Int, a: Int, b_t: Int, rows: Int, depth: Int, width: Int, bias: Int) -> None:
    """C = A B + bias by dot products, given B's transpose."""
    out, vectors = floats(c), depth // LANES
    for column in range(width):
        start, b = floats(bias)[column] if bias else np.float32(0), b_t + 4 * column * depth
        for row in range(rows):
            out[row * width + column] = start + _dot(a + 4 * row * depth, b, vectors)


@kernel
def _product(
    c: Int,
    a: Int,
    a_row: Int,
    a_step: Int,
    b: Int,
    rows: Int,
    depth: Int,
    width: Int,
    bias: Int,
    mode: Int,
    activations: Int,
) -> None:
    """C = finish(A B + bias), where A[i, k] is at i * a_row + k * a_step and bias 0 means none.

    B is (depth, width); C and the activations are (rows, width).
    """
    column = 0
    while column < width:
        wide = width - column >= TILE_COLUMNS
        for row in range(0, rows, TILE_ROWS if wide else EDGE_ROWS):
            corner = 4 * (row * width + column)
            arguments = (
                c + corner,
                a + 4 * row * a_row,
                a_row,
                a_step,
                b + 4 * column,
                width,
                depth,
                rows - row,
                width - column,
                bias + 4 * column if bias else 0,
                mode,
                activations + corner,
            )
            if wide and rows - row == 1:
                _row_tile(arguments)
            elif wide:
                _wide_tile(arguments)
            else:
                _edge_tile(arguments)
        column += TILE_COLUMNS if wide else LANES


def _declare_multiply_add(
    context: Context, a: types.Type, b: types.Type, c: types.Type
) -> Definition:
    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return _Vectors(builder, None).call("llvm.fmuladd.f32", _FLOAT, *arguments)

    return types.float32(types.float32, types.float32, types.float32), generate


_multiply_add: Callable[..., np.float32] = intrinsic(_declare_multiply_add)


def _lambert(terms: int) -> tuple[tuple[np.float32, ...], tuple[np.float32, ...]]:
    """Coefficients in x^2, highest first, of P and Q in Lambert's fraction tanh x = x P / Q."""
    top, bottom = np.ones(1), np.array([2.0 * terms - 1])
    for odd in range(2 * terms - 3, 0, -2):
        top, bottom = bottom, np.polyadd(odd * bottom, np.append(top, 0.0))
    return tuple(np.float32(c) for c in top / top[-1]), tuple(
        np.float32(c) for c in bottom / bottom[-1]
    )


_TANH_P, _TANH_Q = _lambert(14)
_TANH_LIMIT = np.float32(8.5)  # tanh is 1 to float32's precision from here on


@kernel
def tanh(address: int, count: int) -> None:
    """In place, to within 1e-6. Unlike a call to the C library, this loop vectorises."""
    values = floats(address)
    one = np.float32(1)
    for i in range(count):
        x = values[i]
        x = _TANH_LIMIT if x > _TANH_LIMIT else x
        x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
        square = x * x
        p, q = _TANH_P[0], _TANH_Q[0]
        for k in range(1, len(_TANH_P)):
            p = _multiply_add(p, square, _TANH_P[k])
        for k in range(1, len(_TANH_Q)):
            q = _multiply_add(q, square, _TANH_Q[k])
        y = x * p / q
        y = one if y > one else y
        values[i] = -one if y < -one else y


@kernel
def mlp_forward(
    sizes: NDArray[np.int64],
    activation: int,
    weights: int,
    rows: int,
    inputs: int,
    hidden: int,
    outputs: int,
) -> None:
    """Run the layers, leaving each hidden layer's activations in `hidden`, one after another.

    `weights` holds, for each layer, an (inputs, outputs) matrix and then its bias. After the
    activations, `hidden` must have room for the last matrix.
    """
    layers = len(sizes) - 1
    for layer in range(layers):
        fan_in, fan_out = sizes[layer], sizes[layer + 1]
        last = layer == layers - 1
        result = outputs if last else hidden
        bias = weights + 4 * fan_in * fan_out
        mode = np.int64(STORE_RELU if activation == RELU and not last else STORE)
        if last and _is_narrow(fan_in, fan_out):  # `hidden` has room for one more matrix
            _transpose(hidden, weights, fan_in, fan_out)
            _narrow_product(result, inputs, hidden, rows, fan_in, fan_out, bias)
        else:
            one = np.int64(1)
            _product(
                result, inputs, fan_in, one, weights, rows, fan_in, fan_out, bias, mode, result
            )
        if activation == TANH and not last:
            tanh(result, rows * fan_out)
        inputs, hidden, weights = result, hidden + 4 * rows * fan_out, bias + 4 * fan_out


@kernel
def mlp_infer(
    sizes: NDArray[np.int64],
    activation: int,
    weights: int,
    inputs: NDArray[np.float32],
    hidden: int,
    outputs: NDArray[np.float32],
) -> None:
    """`mlp_forward` on arrays, whose addresses are slow to get from Python."""
    source: Int = np.int64(inputs.ctypes.data)
    target: Int = np.int64(outputs.ctypes.data)
    mlp_forward(sizes, activation, weights, len(inputs), source, hidden, target)


@kernel
def _transpose(target: int, source: int, rows: int, columns: int) -> None:
    to, of = floats(target), floats(source)
    for start in range(0, rows, 8):
        stop = min(start + 8, rows)
        for column in range(columns):
            for row in range(start, stop):
                to[column * rows + row] = of[row * columns + column]


@kernel
def mlp_backward(
    sizes: NDArray[np.int64],
    activation: int,
    weights: int,
    rows: int,
    inputs: int,
    hidden: int,
    output_grads: int,
    weight_grads: int,
    input_grads: int,
    scratch: int,
) -> None:
    """Write the gradients of the weights and of the inputs; address 0 skips either.

    `scratch` has room for two batches of the widest hidden layer and for the largest matrix.
    """
    layers = len(sizes) - 1
    offset, widest = 0, 0
    for layer in range(layers):
        offset += 4 * (sizes[layer] + 1) * sizes[layer + 1]
        if layer:
            hidden += 4 * rows * sizes[layer]
            widest = max(widest, sizes[layer])
    spare = scratch + 8 * rows * widest
    zero, one, store = np.int64(0), np.int64(1), np.int64(STORE)
    slope = np.int64(TIMES_RELU_SLOPE if activation == RELU else TIMES_TANH_SLOPE)

    grads = output_grads
    for layer in range(layers - 1, -1, -1):
        fan_in, fan_out = sizes[layer], sizes[layer + 1]
        offset -= 4 * (fan_in + 1) * fan_out
        hidden -= 4 * rows * fan_in
        below = hidden if layer else inputs
        if weight_grads:
            matrix = weight_grads + offset
            if _is_narrow(fan_in, fan_out):  # its transpose is wide
                _product(
                    spare, grads, one, fan_out, below, fan_out, rows, fan_in, zero, store, zero
                )
                _transpose(matrix, spare, fan_out, fan_in)
            else:
                _product(
                    matrix, below, one, fan_in, grads, fan_in, rows, fan_out, zero, store, zero
                )
            # The bias is a weight on an input that is always 1.
            floats(spare)[0] = 1.0
            bias = matrix + 4 * fan_in * fan_out
            _product(bias, spare, zero, zero, grads, one, rows, fan_out, zero, store, zero)
        result = scratch + 4 * rows * widest * (layer % 2) if layer else input_grads
        if result and not layer and _is_narrow(fan_out, fan_in):
            _narrow_product(result, grads, weights, rows, fan_out, fan_in, zero)
        elif result:
            _transpose(spare, weights + offset, fan_in, fan_out)
            mode = slope if layer else store
            _product(result, grads, fan_out, one, spare, rows, fan_out, fan_in, zero, mode, below)
            grads = result
