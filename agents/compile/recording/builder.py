"""Building a list of steps. Values are numpy views of the memory that the steps will fill.

All are float32: a truth value is 0 or 1, and a whole number is here only if that holds it exactly.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rlbuf.core.data import Array

from ..cpu import array_kernels, product_kernels, tiles
from ..native import Routine

Value: TypeAlias = Array | float
MAX_INTEGER = 2**24
_SHARED_FROM = 400_000  # multiplications, or what takes as long: less is not worth a second thread
_SHORT = 16  # a row of fewer values costs more to start than to do


class Unsupported(BaseException):
    """A step, or a whole tape, cannot do this, so torch does it. Users' code must not catch it."""


@dataclass(eq=False)
class Step:
    does: Routine | Callable[..., Callable[[], object]]
    """A routine, which writes its first argument; or what makes a Python call of the arguments."""
    arguments: list[Any]
    is_shared: bool = False


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def as_number(argument: Array | float) -> int:
    """As a routine gets it."""
    if isinstance(argument, np.ndarray):
        return address(argument)
    return int(np.float64(argument).view(np.int64) if isinstance(argument, float) else argument)


def aligned(size: int) -> Array:
    """Zeros from a cache line's boundary, which wide vector loads need to be quick."""
    memory = np.zeros(size + 16, np.float32)
    return memory[-address(memory) % 64 // 4 :][:size]


def _axes(*arrays: Array) -> list[tuple[int, ...]]:
    """Each axis as its length and its step in each array: in the first's order, and merged."""
    axes = zip(arrays[0].shape, *([step // 4 for step in a.strides] for a in arrays), strict=True)
    merged: list[tuple[int, ...]] = []
    for length, *steps in sorted((a for a in axes if a[0] != 1), key=lambda axis: -axis[1]):
        if merged and list(merged[-1][1:]) == [length * step for step in steps]:
            length *= merged.pop()[0]
        merged.append((length, *steps))
    return merged or [(1, *[1] * len(arrays))]


class Program:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.temporaries: list[Array] = []
        """Their memory is never touched: linking gives them other, and shares it among them."""
        self.changed: list[Array] = []
        """What is written after it has been made."""
        self._fixed: dict[object, Array] = {}
        self._copies: dict[object, Array] = {}

    # Memory

    def new(self, shape: Sequence[int], like: Array | None = None) -> Array:
        """With `like`, its axes lie in memory in the same order."""
        self.temporaries.append(np.empty(math.prod(shape) or 1, np.float32))
        steps = range(0, -len(shape), -1) if like is None else like.strides
        order = sorted(range(len(shape)), key=lambda axis: -steps[axis])
        memory = self.temporaries[-1][: math.prod(shape)].reshape([shape[a] for a in order])
        return memory.transpose(np.argsort(order).tolist())

    def constant(self, value: Value, size: int = 1) -> Array:
        if isinstance(value, np.ndarray):
            return value
        with np.errstate(over="ignore"):
            return self._fixed.setdefault(
                (repr(value), size), np.full(size, float(value), np.float32)
            )

    def _offsets(self, array: Array, axes: slice) -> Array:
        """Where each value along these axes is."""
        return self._table(array.shape[axes], array.strides[axes])

    def _table(self, lengths: Sequence[int], strides: Sequence[int]) -> Array:
        key = (tuple(lengths), tuple(strides))
        if key not in self._fixed:
            lines = (np.arange(n) * (step // 4) for n, step in zip(*key, strict=True))
            self._fixed[key] = np.ravel(sum(np.ix_(*lines), np.int64(0)))
        return self._fixed[key]

    def once(self, key: object, of: Array, make: Callable[[], Array]) -> Array:
        """A rearrangement, such as a weight's transpose, which serves until anything is changed."""
        key = (key, address(of), of.shape, of.strides)
        if key not in self._copies:
            self._copies[key] = make()
        return self._copies[key]

    def change(self, *arrays: Array) -> None:
        self.changed += arrays
        self._copies.clear()

    # Steps

    def call(self, make: Callable[..., Callable[[], object]], *arguments: object) -> None:
        """At each replay, call what `make` returns when it is given the linked arguments."""
        self.change()
        self.steps.append(Step(make, list(arguments)))

    def emit(self, routine: Routine, out: Array, *arguments: Array | int, work: int = 0) -> Array:
        if out.size:
            self.steps.append(Step(routine, [out, *arguments], work >= _SHARED_FROM))
        return out

    def copy(self, target: Array, source: Value) -> Array:
        values = np.broadcast_to(self._scalar(source), target.shape)
        axes = _axes(target, values)
        if axes[-1][0] < _SHORT // 2:
            axes.sort()
        *outer, rows, columns = [(1, 0, 0), *axes]
        lengths = [axis[0] for axis in outer]
        planes = [self._table(lengths, [4 * axis[own] for axis in outer]) for own in (1, 2)]
        work = 16 * target.size * (len(axes) > 1)
        return self.emit(
            array_kernels.copy, target, values, *planes, len(planes[0]), *rows, *columns, work=work
        )

    def _scalar(self, value: Value) -> Array:
        return value if isinstance(value, np.ndarray) else self.constant(value).reshape(())

    def dense(self, value: Array) -> Array:
        if value.flags.c_contiguous:
            return value
        return self.once("dense", value, lambda: self.copy(self.new(value.shape), value))

    def reshape(self, value: Array, shape: Sequence[int]) -> Array:
        view = value.reshape(shape)  # which may be a copy, of what is not there yet
        return view if np.may_share_memory(view, value) else self.dense(value).reshape(shape)

    def each(self, code: int, *operands: Value) -> Array:
        """The result lies as the first whole operand does, so an image stays channels-last."""
        shape = np.broadcast_shapes(*map(np.shape, operands))
        arrays = [np.broadcast_to(self._scalar(operand), shape) for operand in operands]
        whole = (
            a for a in arrays if all(n == 1 or s for n, s in zip(shape, a.strides, strict=True))
        )
        out = self.new(shape, next(whole, None))

        def fits(*own: Array, most: int) -> bool:
            *outer, (width, _, *steps) = _axes(out, *own)
            return len(outer) < most and max(steps) <= 1 and (not outer or width >= _SHORT)

        if not fits(*arrays, most=2):
            arrays = [a if fits(a, most=1) else self.copy(self.new(shape, out), a) for a in arrays]
        arrays += [out] * (len(arrays) == 1)  # which is not read
        (rows, _, *row_steps), (width, _, *steps) = [(1, 0, 0, 0, 0), *_axes(out, *arrays)][-2:]
        parts = [part for own in zip(arrays, row_steps, steps, strict=False) for part in own]
        return self.emit(array_kernels.each, out, code, rows, width, *parts, work=8 * out.size)

    def product(
        self,
        a: Array,
        b: Array,
        bias: Array | None = None,
        axes: int = 1,
        onto: Array | None = None,
    ) -> Array:
        """A B + bias, where A's first `axes` are its rows and the rest its columns.

        With `onto`, whose last axis must be contiguous, it is added to that.
        """
        (depth, width), rows = b.shape, math.prod(a.shape[:axes])
        if not a.size or not b.size:
            raise Unsupported
        a_rows, a_steps = self._offsets(a, np.s_[:axes]), self._offsets(a, np.s_[axes:])
        start = self.constant(0.0, width) if bias is None else self.dense(bias)
        is_narrow = 2 * width <= tiles.LANES and onto is None
        if is_narrow and np.array_equal(a_steps, np.arange(depth)):
            out, arguments = self.new((*a.shape[:axes], width)), (a, self.dense(b.T), start, a_rows)
            work = 8 * a.size * width
            return self.emit(product_kernels.dots, out, *arguments, rows, depth, width, work=work)

        # B's rows must be contiguous. Where that is dearer, or B is narrow, C's transpose is made.
        is_turned = width > 1 and b.strides[1] != 4
        is_cheaper = is_turned and 4 * rows * (depth + width) < depth * width
        if (
            onto is None
            and axes == 1
            and a.ndim == 2
            and (is_cheaper or (is_narrow and rows > width))
        ):
            begun = None if bias is None else self.copy(self.new((width, rows)), bias[:, None])
            return self._tiled(b.T, a.T, self.constant(0.0, rows), 1, begun).T
        return self._tiled(a, b, start, axes, onto)

    def _tiled(self, a: Array, b: Array, start: Array, axes: int, onto: Array | None) -> Array:
        (depth, width), rows = b.shape, np.s_[:axes]
        b = b if b.strides[1] == 4 else self.dense(b)
        out = self.new((*a.shape[rows], width)) if onto is None else onto
        self.changed += [out] * (onto is not None)
        return self.emit(
            product_kernels.product, out, a, b, start if onto is None else onto,
            0, tiles.PLAIN, onto is not None,
            self._offsets(out, rows), self._offsets(a, rows), self._offsets(a, np.s_[axes:]),
            b.strides[0] // 4, out.size // width, depth, width, work=(depth + 8) * out.size,
        )  # fmt: skip
