"""From operations to tables of calls to the kernels, on fixed memory."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from rlbuf.core.data import Array

from .. import operations as ops
from ..native import Routine, address, aligned
from ..operations import Operation, Storage, View, merged_axes
from ..passes import place_temporaries
from . import array_kernels as kernels
from . import optim_kernels, product_kernels, tiles
from .threads import Table

_CODES = {None: tiles.PLAIN} | {name: code for code, name in enumerate(get_args(ops.Function))}
_SHARED_FROM = 400_000  # multiplications, or what takes as long: less is not worth a second thread
_SHORT = 16  # a row of fewer values costs more to start than to do


def _in_rows(op: Operation) -> Iterator[Operation]:
    """An elementwise kernel takes long rows, so what lies otherwise is copied first."""

    def fits(*views: View, most: int) -> bool:
        *outer, (width, _, *steps) = merged_axes(*views)
        return len(outer) < most and max(steps) <= 1 and (not outer or width >= _SHORT)

    if isinstance(op, ops.Elementwise):
        out, given = op.out, {n: x for n in "abc" if (x := getattr(op, n))}
        for name, view in () if fits(out, *given.values(), most=2) else given.items():
            if not fits(out, view, most=1):
                given[name] = out._replace(storage=Storage("temporary", out.size), offset=0)
                yield ops.Copy(given[name], view)
        op = replace(op, **given)
    yield op


class Linker:
    """Makes the lines of tables, and keeps alive all that they point to."""

    def __init__(self, homes: dict[Storage, Array]) -> None:
        self._homes = homes  # of the temporaries
        self._arrays: dict[object, Array] = {}

    def array(self, view: View) -> Array:
        memory, strides = self._homes.get(view.storage, view.storage.memory), view.strides
        return np.ndarray(view.shape, "f", memory, 4 * view.offset, [4 * n for n in strides])

    def _number(self, part: View | Array | int | None) -> int:
        if not isinstance(part, View):
            return address(part) if isinstance(part, np.ndarray) else part or 0
        return address(self._homes.get(part.storage, part.storage.memory)) + 4 * part.offset

    def _line(self, routine: Routine, work: int, **arguments: Any) -> list[int]:
        numbers = [self._number(arguments[name]) for name in routine.parameters]
        return [routine.address, work >= _SHARED_FROM, *numbers]

    def _full(self, size: int, value: float) -> Array:
        return self._arrays.setdefault((size, value), np.full(size, value, np.float32))

    def _offsets(self, lengths: Sequence[int], strides: Sequence[int]) -> Array:
        """Where each value along these axes is."""
        if (key := (tuple(lengths), tuple(strides))) not in self._arrays:
            lines = (np.arange(n) * step for n, step in zip(*key, strict=True))
            self._arrays[key] = np.ravel(sum(np.ix_(*lines), np.int64(0)))
        return self._arrays[key]

    def line(self, op: Operation) -> list[int]:
        match op:
            case ops.AdamStep(out):
                return self._line(optim_kernels.step, 24 * out.size, size=out.size, **vars(op))
            case ops.GradNorm(_, grad):
                return self._line(optim_kernels.measure, 0, size=grad.size, **vars(op))
            case ops.AdamBegin():
                return self._line(optim_kernels.begin, 0, **vars(op))
            case ops.Lerp(out, _, share):
                sizes = {"size": out.size, "share_at": self._full(1, share)}
                return self._line(optim_kernels.lerp, 8 * out.size, **vars(op), **sizes)
            case ops.Argmax(out, a):
                return self._line(kernels.argmax, 0, rows=out.size, width=a.shape[-1], **vars(op))
            case ops.Take(out, way, a, index):
                rows, choices, size = (a if way == "gather" else out).shape
                return self._line(
                    kernels.take, 0, rows=rows, picks=index.shape[1], choices=choices, size=size,
                    gathers=way == "gather", adds=way == "scatter_add", **vars(op),
                )  # fmt: skip
            case ops.Elementwise(out, function, a, b, c):
                return self._each(out, _CODES[function], a, b or out, c or out)  # which is not read
            case ops.Copy(out, source):
                return self._copy(out, source)
        assert isinstance(op, ops.MatMul)
        return self._product(op)

    def _each(self, out: View, code: int, a: View, b: View, c: View) -> list[int]:
        axes = [(1, 0, 0, 0, 0), *merged_axes(out, a, b, c)]
        (rows, _, a_row, b_row, c_row), (width, _, a_step, b_step, c_step) = axes[-2:]
        return self._line(
            kernels.each, 8 * out.size, out=out, code=code, rows=rows, width=width, a=a, b=b, c=c,
            a_row=a_row, b_row=b_row, c_row=c_row, a_step=a_step, b_step=b_step, c_step=c_step,
        )  # fmt: skip

    def _copy(self, out: View, a: View) -> list[int]:
        axes = merged_axes(out, a)
        if axes[-1][0] < _SHORT // 2:
            axes.sort()
        *outer, (rows, out_row, a_row), (width, out_step, a_step) = [(1, 0, 0), *axes]
        if (
            len(axes) == 2
            and out_step == a_row == 1
            and not rows % 8 + width % 8
            and a.size <= 1 << 14
        ):
            sizes = {"rows": rows, "width": width, "out_row": out_row, "a_row": a_step}
            return self._line(product_kernels.transpose, 0, out=out, a=a, **sizes)
        lengths, *strides = ([axis[own] for axis in outer] for own in range(3))
        out_planes, a_planes = (self._offsets(lengths, own) for own in strides)
        return self._line(
            kernels.copy, 16 * out.size * (len(axes) > 1), out=out, a=a, planes=len(a_planes),
            out_planes=out_planes, a_planes=a_planes, rows=rows, out_row=out_row, a_row=a_row,
            width=width, out_step=out_step, a_step=a_step,
        )  # fmt: skip

    def _product(self, op: ops.MatMul) -> list[int]:
        out, a, (depth, width), axes = op.out, op.a, op.b.shape, len(op.out.shape) - 1
        a_rows, c_rows = (self._offsets(x.shape[:axes], x.strides[:axes]) for x in (a, out))
        a_steps, b_row = self._offsets(a.shape[axes:], a.strides[axes:]), op.b.strides[0]
        routine, work = product_kernels.product, (depth + 8) * out.size
        fits = len(a_rows) >= 16 and b_row >= width and not depth % tiles.RUN + width % tiles.SPAN
        if not op.is_ordered:
            routine, work = product_kernels.dots, 8 * a.size * width
        elif op.is_sparse and fits and tiles.LANES >= 8:
            runs = a_steps.reshape(-1, tiles.RUN) if a_steps[1] == 1 else a_rows
            routine = product_kernels.sparse_product if (np.diff(runs) == 1).all() else routine
        return self._line(
            routine, work, c=out, a=a, b=op.b, start=op.bias or self._full(width, 0.0),
            by_row=op.bias == out, finish=_CODES[op.function], other=op.other, c_rows=c_rows,
            a_rows=a_rows, a_steps=a_steps, b_row=b_row, rows=len(a_rows), depth=depth, width=width,
        )  # fmt: skip


def link(operations: Sequence[Operation], rooms: list[Array]) -> list[Callable[[], object]]:
    """The calls that carry them out, which keep alive all the memory that they use.

    Programs that never run at once may share `rooms`, which holds the memory for temporaries.
    """
    fitted = [own for op in operations for own in _in_rows(op)]
    offsets, total = place_temporaries(fitted)
    if not rooms or len(rooms[0]) < total:
        rooms[:] = [aligned(2 * total)]  # whose second half costs nothing until a tape uses it
    linker = Linker({storage: rooms[0][start:] for storage, start in offsets.items()})
    calls: list[Callable[[], object]] = []
    for _, run in itertools.groupby(fitted, lambda op: isinstance(op, ops.Call) and op):
        first, *rest = run
        if isinstance(first, ops.Call):
            operands = (*first.inputs, *first.outputs)
            calls.append(first.bind(*(linker.array(x) if type(x) is View else x for x in operands)))
        else:
            calls.append(Table(list(map(linker.line, (first, *rest))), linker))
    return calls
