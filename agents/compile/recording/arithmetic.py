"""torch's operations in terms of ours. Each takes the arguments of its aten namesake.

A result needs the right values in the right order, and may be an argument itself: the recorder
gives it its shape and its own memory. What is missing, or fails a `require`, runs in torch.
"""

import math
from collections.abc import Callable, Sequence
from functools import partialmethod, reduce, wraps
from typing import TypeAlias

import numpy as np
import torch

from rlbuf.core.data import Array

from ..operations import Argmax, Function, Take
from .builder import MAX_INTEGER, Builder, Value, require

Axes: TypeAlias = Sequence[int] | None

EXACT = {"clone", "to_copy", "cat", "stack", "where", "masked_fill", "gather", "index_select"}
EXACT |= {"argmax", "argmin", "max", "min", "lt", "gt", "le", "ge", "eq", "ne"}
EXACT |= {"logical_and", "logical_or", "logical_not"}
"""Those whose results are right for whole numbers and truth values too."""


def elementwise(function: Function) -> Callable[..., Array]:
    return lambda self, *operands: self._each(function, *operands)


def swapped(method: Callable[..., Array]) -> Callable[..., Array]:
    return wraps(method)(lambda self, a, b, *rest, **named: method(self, b, a, *rest, **named))


class Arithmetic:
    def __init__(self, builder: Builder) -> None:
        self._builder, self._each = builder, builder.each

    # Making and moving

    def _filled(self, shape: Sequence[int], value: Value = 0.0) -> Array:
        return self._builder.copy(self._builder.new(shape), value)

    def clone(self, a: Array, **_: object) -> Array:
        return a

    def copy(self, a: Array, source: Value, non_blocking: bool = False) -> Array:
        return self._filled(a.shape, source)

    fill, zero = copy, partialmethod(copy, source=0.0)

    def to_copy(self, a: Array, dtype: torch.dtype | None = None, **_: object) -> Array:
        require(dtype in (None, torch.float32, torch.int64, torch.bool))
        if dtype is torch.bool:
            return self.ne(a, 0.0)
        return self._each("trunc", a) if dtype is torch.int64 else a

    def cat(self, parts: Sequence[Array], dim: int = 0) -> Array:
        parts = [part for part in parts if part.size] or parts[:1]
        ends = np.cumsum([part.shape[dim] for part in parts])
        shape = list(parts[0].shape)
        shape[dim] = ends[-1]
        out = self._builder.new(shape)
        for place, part in zip(np.split(out, ends[:-1], dim), parts, strict=True):
            self._builder.copy(place, part)
        return out

    def stack(self, parts: Sequence[Array], dim: int = 0) -> Array:
        return self.cat([np.expand_dims(part, dim) for part in parts], dim)

    def slice_backward(
        self, grad: Array, size: Sequence[int], dim: int, start: int, end: int, step: int
    ) -> Array:
        out = self._filled(size)
        self._builder.change(out)
        self._builder.copy(out.swapaxes(0, dim)[start:end:step], grad.swapaxes(0, dim))
        return out

    def select_backward(self, grad: Array, size: Sequence[int], dim: int, index: int) -> Array:
        start = index % size[dim]
        return self.slice_backward(np.expand_dims(grad, dim), size, dim, start, start + 1, 1)

    # Arithmetic

    mul, div = elementwise("multiply"), elementwise("divide")
    minimum, maximum = elementwise("minimum"), elementwise("maximum")
    exp, log, sqrt = elementwise("exp"), elementwise("log"), elementwise("sqrt")
    lgamma, digamma = elementwise("lgamma"), elementwise("digamma")
    clamp_min, clamp_max = maximum, minimum
    neg, reciprocal = partialmethod[Array](mul, -1.0), partialmethod[Array](div, 1.0)

    def _scaled(self, a: Value, factor: float) -> Value:
        return a if factor == 1 else self.mul(a, factor)

    def add(self, a: Value, b: Value, alpha: float = 1) -> Array:
        return self._each("add", a, self._scaled(b, alpha))

    def sub(self, a: Value, b: Value, alpha: float = 1) -> Array:
        return self._each("subtract", a, self._scaled(b, alpha))

    rsub = swapped(sub)

    def abs(self, a: Array) -> Array:
        return self.maximum(a, self.neg(a))

    def sgn(self, a: Array) -> Array:
        return self.sub(self.gt(a, 0.0), self.lt(a, 0.0))

    sign = sgn

    def rsqrt(self, a: Array) -> Array:
        return self.reciprocal(self.sqrt(a))

    def addcmul(self, a: Value, b: Value, c: Value, value: float = 1) -> Array:
        return self.add(a, self.mul(b, c), value)

    def lerp(self, a: Array, end: Array, weight: Value) -> Array:
        return self.addcmul(a, self.sub(end, a), weight)

    def pow(self, a: Array, exponent: Value) -> Array:
        require(not isinstance(exponent, np.ndarray) and exponent in (1, 2, 3))
        return reduce(self.mul, [a] * int(exponent))

    def polygamma(self, n: int, a: Array) -> Array:
        require(n == 1)
        return self._each("trigamma", a)

    def clamp(self, a: Array, min: Value | None = None, max: Value | None = None) -> Array:
        a = a if min is None else self.maximum(a, min)
        return a if max is None else self.minimum(a, max)

    # Truth

    lt, eq, where = elementwise("less"), elementwise("equal"), elementwise("where")

    def le(self, a: Value, b: Value) -> Array:
        return self.add(self.lt(a, b), self.eq(a, b))

    gt, ge, logical_not = swapped(lt), swapped(le), partialmethod[Array](eq, 0.0)

    def ne(self, a: Value, b: Value) -> Array:
        return self.logical_not(self.eq(a, b))

    def logical_and(self, a: Array, b: Array) -> Array:
        return self.where(a, self.where(b, 1.0, 0.0), 0.0)

    def logical_or(self, a: Array, b: Array) -> Array:
        return self.where(a, 1.0, self.where(b, 1.0, 0.0))

    def masked_fill(self, a: Array, mask: Array, value: Value) -> Array:
        return self.where(mask, value, a)

    # Along axes

    def sum(self, a: Array, dim: Axes = None, keepdim: bool = False) -> Array:
        """A product with ones. The axes stay, with length 1."""
        a = np.atleast_1d(a)
        axes = {axis % a.ndim for axis in dim or range(a.ndim)}
        summed = sorted(axes, key=lambda axis: -a.strides[axis])
        kept = [axis for axis in range(a.ndim) if axis not in summed]
        shape = [length if axis in kept else 1 for axis, length in enumerate(a.shape)]
        rows = self._builder.reshape(a.transpose(*kept, *summed), (math.prod(shape), -1))
        ones = self._builder.constant(1.0, [rows.shape[1]])[:, None]
        return self._builder.reshape(self._builder.product(rows, ones), shape)

    def mean(self, a: Array, dim: Axes = None, keepdim: bool = False) -> Array:
        total = self.sum(a, dim)
        return self.div(total, a.size / total.size)

    def var(self, a: Array, dim: Axes = None, correction: float | None = None, **_: bool) -> Array:
        total = self.sum(self.pow(self.sub(a, self.mean(a, dim)), 2), dim)
        count = a.size / total.size - (1 if correction is None else correction)
        return self.div(total, max(count, 0))

    def std(self, a: Array, dim: Axes = None, correction: float | None = None, **_: bool) -> Array:
        return self.sqrt(self.var(a, dim, correction))

    def dot(self, a: Array, b: Array) -> Array:
        return self._builder.product(a[None], b[:, None])

    def _rows(self, a: Array, dim: int) -> Array:
        require(isinstance(dim, int) and a.ndim and 0 < a.shape[dim] <= MAX_INTEGER)
        return self._builder.dense(np.moveaxis(a, dim, -1))

    def argmax(self, a: Array, dim: int, keepdim: bool = False) -> Array:
        rows = self._rows(a, dim)
        out = self._builder.new((*rows.shape[:-1], 1))
        return np.moveaxis(self._builder.emit(Argmax, out, a=rows), -1, dim)

    def argmin(self, a: Array, dim: int, keepdim: bool = False) -> Array:
        return self.argmax(self.neg(a), dim)

    def max(self, a: Array, dim: int, keepdim: bool = False, sign: int = 1) -> tuple[Array, Array]:
        index = self.argmax(a, dim) if sign > 0 else self.argmin(a, dim)
        return self.gather(a, dim, index), index

    min = partialmethod(max, sign=-1)

    def amax(self, a: Array, dim: Axes = None, keepdim: bool = False) -> Array:
        return reduce(lambda own, n: self.max(own, n)[0], dim or range(a.ndim), a)

    def amin(self, a: Array, dim: Axes = None, keepdim: bool = False) -> Array:
        return self.neg(self.amax(self.neg(a), dim))

    def logsumexp(self, a: Array, dim: Axes, keepdim: bool = False) -> Array:
        top = self.amax(a, dim)
        top = self.where(self.eq(self.abs(top), math.inf), 0.0, top)
        return self.add(top, self.log(self.sum(self.exp(self.sub(a, top)), dim)))

    # Indexing

    def _take(self, way: str, a: Array, index: Array, onto: Array | None) -> Array:
        """Along the second of three axes."""
        if onto is None:
            out = self._builder.new((*index.shape, a.shape[2]))
        else:
            self._builder.change(out := self._filled(onto.shape, onto))
        self._builder.emit(Take, out.reshape(len(a), -1, a.shape[2]), way=way, a=a, index=index)
        return out

    def _along(self, way: str, a: Array, dim: int, index: Array, values: Array | None) -> Array:
        """With an index for each value."""
        rows, picks = self._rows(a if values is None else values, dim), self._rows(index, dim)
        require(a.ndim and (values is None or picks.shape == rows.shape))
        require(picks.shape[:-1] == (a := np.moveaxis(a, dim, -1)).shape[:-1])
        rows, index = rows.reshape(-1, rows.shape[-1], 1), picks.reshape(-1, picks.shape[-1])
        out = self._take(way, rows, index, None if values is None else a)
        return np.moveaxis(out.reshape(*picks.shape[:-1], -1), -1, dim)

    gather = partialmethod(_along, "gather", values=None)
    scatter_add = partialmethod(_along, "scatter_add")

    def scatter(self, a: Array, dim: int, index: Array, values: Value) -> Array:
        values = values if isinstance(values, np.ndarray) else self._filled(index.shape, values)
        return self._along("scatter", a, dim, index, values)

    def _slices(self, way: str, a: Array, dim: int, index: Array, values: Array | None) -> Array:
        """With an index for each slice."""
        require(a.size and a.ndim)
        a, picks = np.moveaxis(a, dim, 0), self._builder.dense(index).reshape(1, -1)
        rows = self._builder.dense(a if values is None else np.moveaxis(values, dim, 0))
        out = self._take(way, rows.reshape(1, -1, a[:1].size), picks, None if values is None else a)
        return np.moveaxis(out.reshape(-1, *a.shape[1:]), 0, dim)

    index_select = partialmethod(_slices, "gather", values=None)
    index_add = partialmethod(_slices, "scatter_add")
