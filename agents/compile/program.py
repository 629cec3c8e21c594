"""Building a list of calls. Values are numpy views of the memory that the calls will fill.

All are float32: a truth value is 0 or 1, and an index is exact below 2^24.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from rlbuf.buffers.data import Array

from . import mlp_kernels as kernels
from . import table_kernel as kernel

Value: TypeAlias = Array | float
MAX_INDEX = 2**24


class Unsupported(Exception):
    """The update does something that a tape cannot, so torch goes on doing it."""


def _execute(table: Array) -> None:
    if not kernel.execute(table):
        raise IndexError("an action is outside the agent's choices")


class Program:
    def __init__(self) -> None:
        self._calls: list[Callable[[], object]] = []
        self._lines: list[list[int]] = []
        self.kept: list[object] = []
        """Whatever owns memory that a call uses."""

    def calls(self) -> list[Callable[[], object]]:
        if self._lines:
            self._calls.append(functools.partial(_execute, np.array(self._lines, np.int64)))
            self._lines = []
        return self._calls

    def call(self, function: Callable[..., object], *arguments: object) -> None:
        self.calls().append(functools.partial(function, *arguments))

    def new(self, shape: Sequence[int]) -> Array:
        """On a cache line's boundary, which wide vector loads need to be quick."""
        size = math.prod(shape)
        memory = np.zeros(size + 16, np.float32)
        self.kept.append(memory)
        return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)

    def _emit(self, code: int, arrays: Sequence[Array], *sizes: int) -> None:
        addresses = [array.ctypes.data for array in arrays]
        line = [code, *addresses, *[0] * (4 - len(addresses)), *sizes]
        self._lines.append(line + [0] * (kernel.COLUMNS - len(line)))

    def copy(self, target: Array, source: Value) -> Array:
        source = source if isinstance(source, np.ndarray) else self.dense(source, ())
        values = np.broadcast_to(source, target.shape)
        axes = sorted(
            a for a in zip(target.shape, target.strides, values.strides, strict=True) if a[0] != 1
        )
        if len(axes) > 3:
            raise Unsupported("over three axes")
        sizes, *strides = zip(*[(1, 0, 0)] * (3 - len(axes)), *axes, strict=True)
        self._emit(kernel.COPY, (target, values), *sizes, *(s // 4 for own in strides for s in own))
        return target

    def dense(self, value: Value, shape: Sequence[int]) -> Array:
        """The value in this shape, and contiguous."""
        if not isinstance(value, np.ndarray):
            constant = self.new(shape)
            constant[...] = value
            return constant
        if value.size == math.prod(shape) and value.flags.c_contiguous:
            return value.reshape(shape)
        return self.copy(self.new(shape), value)

    def each(self, code: int, *operands: Value) -> Array:
        out = self.new(np.broadcast_shapes(*map(np.shape, operands)))
        self._emit(code, [out, *(self.dense(operand, out.shape) for operand in operands)], out.size)
        return out

    def tanh(self, value: Array) -> Array:
        out = self.copy(self.new(value.shape), value)
        self.call(kernels.tanh, out.ctypes.data, out.size)
        return out

    def _rows(self, value: Array, axis: int) -> Array:
        if value.shape[axis] > MAX_INDEX:
            raise Unsupported("an axis too long to index")
        moved = np.moveaxis(value, axis, -1)
        return self.dense(moved, moved.shape)

    def along(self, code: int, value: Array, axis: int, index: Array | None = None) -> Array:
        """A sum, an argmax, or the values at `index`. The axis stays, with length 1."""
        rows = self._rows(value, axis)
        out = self.new((*rows.shape[:-1], 1))
        columns = [] if index is None else [self._indices(index, axis, out.shape)]
        self._emit(code, [out, rows, *columns], out.size, rows.shape[-1])
        return np.moveaxis(out, -1, axis)

    def put(self, value: Array, axis: int, index: Array, width: int) -> Array:
        """Zeros, with the values at `index` along the axis."""
        rows = self._rows(value, axis)
        out, columns = self.new((*rows.shape[:-1], width)), self._indices(index, axis, rows.shape)
        self._emit(kernel.PUT, [out, rows, columns], rows.size, width)
        return np.moveaxis(out, -1, axis)

    def _indices(self, index: Array, axis: int, shape: tuple[int, ...]) -> Array:
        columns = self._rows(index, axis)
        if columns.shape != shape or shape[-1] != 1:
            raise Unsupported("other than one index a row")
        return columns
