"""torch's operations in terms of the kernel's. Each takes the arguments of its aten namesake."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch

from rlbuf.buffers.data import Array

from . import table_kernel as k
from .program import Program, Unsupported, Value


class Operations:
    """A result needs the right values in the right order; the recorder gives it its shape."""

    def __init__(self, program: Program) -> None:
        self._program, self._each = program, program.each

    def _fresh(self, value: Value, shape: Sequence[int]) -> Array:
        return self._program.copy(self._program.new(shape), value)

    # Making and moving

    def new_empty(self, like: Array, size: Sequence[int], **_: object) -> Array:
        return self._program.new(size)

    def empty_like(self, like: Array, **_: object) -> Array:
        return self._program.new(like.shape)

    def new_zeros(self, like: Array, size: Sequence[int], **_: object) -> Array:
        return self._fresh(0.0, size)

    def zeros(self, size: Sequence[int], **_: object) -> Array:
        return self._fresh(0.0, size)

    def zeros_like(self, like: Array, **_: object) -> Array:
        return self._fresh(0.0, like.shape)

    def ones_like(self, like: Array, **_: object) -> Array:
        return self._fresh(1.0, like.shape)

    def scalar_tensor(self, value: float, **_: object) -> Array:
        return self._fresh(value, ())

    def clone(self, a: Array, **_: object) -> Array:
        return self._fresh(a, a.shape)

    def to_copy(self, a: Array, dtype: torch.dtype | None = None, **_: object) -> Array:
        if dtype not in (None, torch.float32, torch.int64):
            raise Unsupported(f"a cast to {dtype}")
        return self._each(k.TRUNCATE, a) if dtype is torch.int64 else self.clone(a)

    def cat(self, parts: Sequence[Array], dim: int = 0) -> Array:
        out = self._program.new(np.concatenate(parts, dim).shape)
        ends = np.cumsum([part.shape[dim] for part in parts])
        for place, part in zip(np.split(out, ends[:-1], dim), parts, strict=True):
            self._program.copy(place, part)
        return out

    def stack(self, parts: Sequence[Array], dim: int = 0) -> Array:
        return self.cat([np.expand_dims(part, dim) for part in parts], dim)

    def slice_backward(
        self, grad: Array, size: Sequence[int], dim: int, start: int, end: int, step: int
    ) -> Array:
        out = self.zeros(size)
        self._program.copy(
            out[(slice(None),) * (dim % len(size)) + (slice(start, end, step),)], grad
        )
        return out

    # Elementwise

    def _scaled(self, a: Value, factor: float) -> Value:
        return a if factor == 1 else self.mul(a, factor)

    def add(self, a: Value, b: Value, alpha: float = 1) -> Array:
        return self._each(k.ADD, a, self._scaled(b, alpha))

    def sub(self, a: Value, b: Value, alpha: float = 1) -> Array:
        return self._each(k.SUBTRACT, a, self._scaled(b, alpha))

    def rsub(self, a: Value, b: Value, alpha: float = 1) -> Array:
        return self.sub(b, a, alpha)

    def mul(self, a: Value, b: Value) -> Array:
        return self._each(k.MULTIPLY, a, b)

    def div(self, a: Value, b: Value) -> Array:
        return self._each(k.DIVIDE, a, b)

    def neg(self, a: Array) -> Array:
        return self.mul(a, -1.0)

    def abs(self, a: Array) -> Array:
        return self.maximum(a, self.neg(a))

    def addcmul(self, a: Value, b: Value, c: Value, value: float = 1) -> Array:
        return self.add(a, self.mul(b, c), value)

    def pow(self, a: Array, exponent: Value) -> Array:
        if not np.isscalar(exponent) or exponent not in (1, 2):
            raise Unsupported("this power")
        return self.mul(a, a) if exponent == 2 else self.clone(a)

    def minimum(self, a: Value, b: Value) -> Array:
        return self._each(k.LEAST, a, b)

    def maximum(self, a: Value, b: Value) -> Array:
        return self._each(k.MOST, a, b)

    def clamp(self, a: Array, min: Value | None = None, max: Value | None = None) -> Array:
        a = a if min is None else self.maximum(a, min)
        return a if max is None else self.minimum(a, max)

    def lt(self, a: Value, b: Value) -> Array:
        return self._each(k.BELOW, a, b)

    def gt(self, a: Value, b: Value) -> Array:
        return self.lt(b, a)

    def eq(self, a: Value, b: Value) -> Array:
        return self._each(k.EQUAL, a, b)

    def le(self, a: Value, b: Value) -> Array:
        return self.add(self.lt(a, b), self.eq(a, b))

    def ge(self, a: Value, b: Value) -> Array:
        return self.le(b, a)

    def logical_and(self, a: Array, b: Array) -> Array:
        return self.where(a, self.where(b, 1.0, 0.0), 0.0)

    def logical_or(self, a: Array, b: Array) -> Array:
        return self.where(a, 1.0, self.where(b, 1.0, 0.0))

    def where(self, test: Array, a: Value, b: Value) -> Array:
        return self._each(k.WHERE, test, a, b)

    def masked_fill(self, a: Array, mask: Array, value: Value) -> Array:
        return self.where(mask, value, a)

    def exp(self, a: Array) -> Array:
        return self._each(k.EXP, a)

    def log(self, a: Array) -> Array:
        return self._each(k.LOG, a)

    def tanh(self, a: Array) -> Array:
        return self._program.tanh(a)

    def tanh_backward(self, grad: Array, out: Array) -> Array:
        return self.mul(grad, self.sub(1.0, self.mul(out, out)))

    def softplus(self, a: Array, beta: float = 1, threshold: float = 20) -> Array:
        scaled = self.mul(a, beta)
        soft = self.div(self.log(self.add(self.exp(scaled), 1.0)), beta)
        return self.where(self.gt(scaled, threshold), a, soft)

    def softplus_backward(self, grad: Array, a: Array, beta: float, threshold: float) -> Array:
        return self.div(grad, self.add(self.exp(self.mul(a, -beta)), 1.0))

    def huber_loss(self, a: Array, target: Array, reduction: int = 1, delta: float = 1) -> Array:
        if reduction:
            raise Unsupported("a reduced Huber loss")
        size = self.abs(self.sub(a, target))
        capped = self.minimum(size, delta)
        return self.mul(capped, self.sub(size, capped, 0.5))

    def huber_loss_backward(
        self, grad: Array, a: Array, target: Array, reduction: int, delta: float
    ) -> Array:
        return self.mul(grad, self.clamp(self.sub(a, target), -delta, delta))

    # Along an axis

    def sum(self, a: Array, dim: Sequence[int] | None = None, keepdim: bool = False) -> Array:
        def along(value: Array, axis: int) -> Array:
            return self._program.along(k.SUM, value, axis)

        a = np.atleast_1d(a)
        return functools.reduce(along, dim or range(a.ndim), a)

    def mean(self, a: Array, dim: Sequence[int] | None = None, keepdim: bool = False) -> Array:
        total = self.sum(a, dim)
        return self.div(total, a.size / math.prod(total.shape))

    def dot(self, a: Array, b: Array) -> Array:
        return self.sum(self.mul(a, b))

    def mm(self, a: Array, b: Array) -> Array:
        if b.shape[1] != 1:
            raise Unsupported("a matrix product outside an MLP")
        return self.sum(self.mul(a, b.T), [1])

    def argmax(self, a: Array, dim: int, keepdim: bool = False) -> Array:
        return self._program.along(k.ARGMAX, a, dim)

    def gather(self, a: Array, dim: int, index: Array) -> Array:
        return self._program.along(k.TAKE, a, dim, index)

    def scatter_add(self, a: Array, dim: int, index: Array, values: Array) -> Array:
        return self.add(a, self._program.put(values, dim, index, a.shape[dim]))

    def log_softmax(self, a: Array, dim: int, half_to_float: bool) -> Array:
        shifted = self.sub(a, self.gather(a, dim, self.argmax(a, dim)))
        return self.sub(shifted, self.log(self.sum(self.exp(shifted), [dim])))

    def log_softmax_backward_data(
        self, grad: Array, out: Array, dim: int, dtype: torch.dtype
    ) -> Array:
        return self.sub(grad, self.mul(self.exp(out), self.sum(grad, [dim])))
