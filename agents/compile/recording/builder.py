"""Writing down operations. Values are numpy views, for numpy's arithmetic of shapes and strides.

It chooses how each result lies in memory, so that the operations run over long rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from rlbuf.core.data import Array

from ..cpu.tiles import LANES
from ..native import address
from ..operations import Copy, Elementwise, Function, MatMul, Operation, Role, Storage, View

Value: TypeAlias = Array | float
MAX_INTEGER = 2**24


class Unsupported(BaseException):
    """We cannot do this operation, or this tape, so torch does. Users' code must not catch it."""


def require(condition: object, otherwise: str = "") -> None:
    if not condition:
        raise Unsupported(otherwise)


def _root(array: Any) -> Any:
    while (base := getattr(array, "base", None)) is not None:
        array = base
    return array


class Builder:
    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.temporaries: list[Array] = []
        """They stand for storages, and their memory is never touched."""
        self._storages: dict[int, tuple[Storage, int]] = {}  # by root; each with its address
        self._copies: dict[object, Array] = {}

    # Memory

    def declare(self, memory: Array, role: Role, name: str = "") -> Array:
        """This flat array is a storage. Any other that operations use is a constant."""
        storage = Storage(role, memory.size, None if role == "temporary" else memory, name)
        self._storages[id(_root(memory))] = storage, address(memory)
        return memory

    def view(self, array: Array) -> View:
        if id(root := _root(array)) not in self._storages:
            self.declare(root.reshape(-1), "constant")
        (storage, start), size = self._storages[id(root)], array.itemsize
        strides = tuple([step // size for step in array.strides])
        return View(storage, (address(array) - start) // size, array.shape, strides)

    def new(self, shape: Sequence[int], like: Array | None = None) -> Array:
        """With `like`, its axes lie in memory in the same order."""
        self.temporaries.append(self.declare(np.empty(math.prod(shape) or 1, "f"), "temporary"))
        steps = range(0, -len(shape), -1) if like is None else like.strides
        order = sorted(range(len(shape)), key=lambda axis: -steps[axis])
        memory = self.temporaries[-1][: math.prod(shape)].reshape([shape[a] for a in order])
        return memory.transpose(np.argsort(order).tolist())

    def constant(self, value: Value, shape: Sequence[int] = ()) -> Array:
        if isinstance(value, np.ndarray):
            return value
        with np.errstate(over="ignore"):
            return np.full(shape, float(value), np.float32)

    def once(self, key: object, of: Array, make: Callable[[], Array]) -> Array:
        """A rearrangement, such as a weight's transpose, which serves until anything is changed."""
        key = (key, address(of), of.shape, of.strides)
        if key not in self._copies:
            self._copies[key] = make()
        return self._copies[key]

    def change(self, *arrays: Array) -> None:
        for array in arrays:
            self.view(array).storage.is_changed = True
        self._copies.clear()

    # Operations

    def emit(self, kind: Callable[..., Operation], out: Array, **operands: object) -> Array:
        if out.size:
            named = {n: self.view(x) if type(x) is np.ndarray else x for n, x in operands.items()}
            self.operations.append(kind(out=self.view(out), **named))
        return out

    def copy(self, target: Array, source: Value) -> Array:
        return self.emit(Copy, target, source=np.broadcast_to(self.constant(source), target.shape))

    def dense(self, value: Array) -> Array:
        if value.flags.c_contiguous:
            return value
        return self.once("dense", value, lambda: self.copy(self.new(value.shape), value))

    def reshape(self, value: Array, shape: Sequence[int]) -> Array:
        view = value.reshape(shape)  # which may be a copy, of what is not there yet
        return view if np.may_share_memory(view, value) else self.dense(value).reshape(shape)

    def each(self, function: Function, *operands: Value) -> Array:
        """The result lies as the first whole operand does, so an image stays channels-last."""
        shape = np.broadcast_shapes(*map(np.shape, operands))
        arrays = [np.broadcast_to(self.constant(operand), shape) for operand in operands]
        long = [axis for axis, length in enumerate(shape) if length != 1]
        out = self.new(shape, next((a for a in arrays if all(a.strides[n] for n in long)), None))
        named = dict(zip("abc", arrays, strict=False))
        return self.emit(Elementwise, out, function=function, **named)

    def product(self, a: Array, b: Array, bias: Array | None = None, axes: int = 1) -> Array:
        """A B + bias, where A's first `axes` are its rows and the rest its columns."""
        require(a.size and b.size)
        (depth, width), rows = b.shape, math.prod(a.shape[:axes])
        bias, is_narrow = None if bias is None else self.dense(bias), 2 * width <= LANES
        if is_narrow and a[(0,) * axes].flags.c_contiguous:
            out, b = self.new((*a.shape[:axes], width)), self.dense(b.T).T
            return self.emit(MatMul, out, a=a, b=b, bias=bias, is_ordered=False)

        # B's rows must be contiguous. Where that is dearer, or B is narrow, C's transpose is made.
        is_turned = width > 1 and b.strides[1] != 4
        is_cheaper = is_turned and 4 * rows * (depth + width) < depth * width
        if axes == 1 and a.ndim == 2 and (is_cheaper or (is_narrow and rows > width)):
            out = self.new((width, rows))
            begun = None if bias is None else self.copy(out, bias[:, None])
            return self.product_into(out, b.T, a.T, begun).T
        return self.product_into(self.new((*a.shape[:axes], width)), a, b, bias)

    def product_into(self, out: Array, a: Array, b: Array, bias: Array | None) -> Array:
        """`out`'s last axis must be contiguous. To add to it, give it as the `bias` too."""
        self.view(out).storage.is_changed |= bias is out
        return self.emit(MatMul, out, a=a, b=b if b.strides[1] == 4 else self.dense(b), bias=bias)
