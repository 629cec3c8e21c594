"""The operations in numpy: to work out constants beforehand, and to check a program with no C."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from rlbuf.core.data import Array

from ..operations import Argmax, Copy, Elementwise, MatMul, Operation, Storage, Take, View
from ..program import Program

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "relu": lambda a: a.clip(0),
    "erf": np.vectorize(math.erf),
    "lgamma": np.vectorize(math.lgamma),
}


class _Memory(dict[Storage, Array]):
    def __missing__(self, storage: Storage) -> Array:
        is_given = storage.role in ("state", "constant")
        return self.setdefault(storage, storage.memory if is_given else np.zeros(storage.size, "f"))

    def array(self, view: View) -> Array:
        return as_strided(
            self[view.storage][view.offset :], view.shape, [4 * n for n in view.strides]
        )

    @np.errstate(all="ignore")
    def run(self, op: Operation) -> None:
        array = self.array
        match op:
            case Copy(out, source):
                array(out)[...] = array(source)
            case Elementwise(out, name, a, b, c):
                function = _FUNCTIONS.get(name) or getattr(np, name)
                array(out)[...] = function(*(array(view) for view in (a, b, c) if view))
            case MatMul(out, a, b, bias):
                total = array(a).reshape(*out.shape[:-1], -1) @ array(b)
                array(out)[...] = total + array(bias) if bias else total
            case Argmax(out, a):
                array(out)[...] = array(a).argmax(-1, keepdims=True)
            case Take(out, "gather", a, index):
                picks = array(index).astype(int).clip(0, a.shape[1] - 1)
                array(out)[...] = np.take_along_axis(array(a), picks[..., None], 1)
            case Take(out, way, a, index):
                for row, at in np.ndindex(index.shape):
                    place = array(out)[row, int(array(index)[row, at].clip(0, out.shape[1] - 1))]
                    place[...] = array(a)[row, at] + (place if way == "scatter_add" else 0)


def views_of(op: Operation) -> list[View]:
    """The one that it writes comes first."""
    return [part for part in vars(op).values() if type(part) is View]


def folded(operations: list[Operation]) -> list[Operation]:
    """Without those that no input affects. What they wrote has become constant."""
    used = [[view.storage for view in views_of(op)] for op in operations]
    varying = {own for storages in used for own in storages if own.role in ("input", "output")}
    while more := {own[0] for own in used if varying.intersection(own)} - varying:
        varying |= more
    memory = _Memory()
    for op, (out, *_) in zip(operations, used, strict=True):
        if out not in varying:
            memory.run(op)
    for storage in {own for storages in used for own in storages} - varying:
        storage.memory, storage.role = memory[storage], "constant"
    return [op for op, (out, *_) in zip(operations, used, strict=True) if out in varying]


def interpret(program: Program, inputs: Sequence[Array]) -> list[Array]:
    memory = _Memory()
    for view, values in zip(program.inputs, inputs, strict=True):
        memory.array(view)[...] = np.ravel(values)
    for op in program.operations:
        memory.run(op)
    return list(map(memory.array, program.outputs))
