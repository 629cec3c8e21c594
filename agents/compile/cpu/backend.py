"""From operations to tables of calls to the kernels, on fixed memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
from torch import Tensor

from rlbuf.core.data import Array

from .. import operations as ops
from ..native import Routine, address, aligned
from ..operations import Operation, Storage, View, merged_axes
from ..passes import place_temporaries
from . import array_kernels, optim_kernels, product_kernels, tiles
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


class Lines:
    """Makes the lines of tables, and keeps alive the arrays that it makes for them."""

    def __init__(
        self, room: Array | None = None, offsets: dict[Storage, int] | None = None
    ) -> None:
        self._room, self._starts = room, offsets or {}
        self._arrays: dict[object, Array] = {}
        self._addresses: dict[Storage, int] = {}

    def array(self, view: View) -> Array:
        storage, start, shape, strides = view
        memory = self._room if storage.memory is None else storage.memory
        start += self._starts.get(storage, 0)
        return np.ndarray(shape, np.float32, memory, 4 * start, [4 * n for n in strides])

    def _number(self, part: View | Array | int | None) -> int:
        if not isinstance(part, View):
            return address(part) if isinstance(part, np.ndarray) else part or 0
        if (start := self._addresses.get(storage := part.storage)) is None:
            memory = self._room if storage.memory is None else storage.memory
            start = memory.data_ptr() if isinstance(memory, Tensor) else address(memory)
            self._addresses[storage] = start = start + 4 * self._starts.get(storage, 0)
        return start + 4 * part.offset

    def _line(
        self, routine: Routine, work: int, **arguments: View | Array | int | None
    ) -> list[int]:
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

    def of(self, op: Operation) -> list[int]:
        match op:
            case ops.AdamStep(out):
                return self._line(optim_kernels.step, 24 * out.size, size=out.size, **vars(op))
            case ops.GradNorm(_, grad):
                return self._line(optim_kernels.measure, 0, size=grad.size, **vars(op))
            case ops.AdamBegin():
                return self._line(optim_kernels.begin, 0, **vars(op))
            case ops.Lerp(out, _, share):
                named = vars(op) | {"size": out.size, "share_at": self._full(1, share)}
                return self._line(optim_kernels.lerp, 8 * out.size, **named)
            case ops.Argmax(out, a):
                return self._line(
                    array_kernels.argmax, 0, rows=out.size, width=a.shape[-1], **vars(op)
                )
            case ops.Take(out, way, a, index):
                (rows, picks), (_, choices, size) = (
                    index.shape,
                    (a if way == "gather" else out).shape,
                )
                return self._line(
                    array_kernels.take, 0, out=out, a=a, index=index, rows=rows, picks=picks,
                    choices=choices, size=size, gathers=way == "gather", adds=way == "scatter_add",
                )  # fmt: skip
            case ops.Elementwise(out, function, a, b, c):
                named = {"a": a, "b": b or out, "c": c or out}  # `out` is not read
                rows, columns = [(1, 0, 0, 0, 0), *merged_axes(out, *named.values())][-2:]
                for name, row, step in zip("abc", rows[2:], columns[2:], strict=True):
                    named |= {f"{name}_row": row, f"{name}_step": step}
                named |= {"code": _CODES[function], "rows": rows[0], "width": columns[0]}
                return self._line(array_kernels.each, 8 * out.size, out=out, **named)
            case ops.Copy(out, source):
                return self._copy(out, source)
            case ops.MatMul():
                return self._product(op)
        raise TypeError(f"no kernel does {op}")

    def _copy(self, out: View, a: View) -> list[int]:
        axes = merged_axes(out, a)
        if axes[-1][0] < _SHORT // 2:
            axes.sort()
        *outer, (rows, out_row, a_row), (width, out_step, a_step) = [(1, 0, 0), *axes]
        lengths, *strides = ([axis[own] for axis in outer] for own in range(3))
        out_planes, a_planes = (self._offsets(lengths, own) for own in strides)
        return self._line(
            array_kernels.copy, 16 * out.size * (len(axes) > 1), out=out, a=a, planes=len(a_planes),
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
            by_row=op.bias == out, finish=_CODES[op.then], other=op.other, c_rows=c_rows,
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
    lines, calls = Lines(rooms[0], offsets), list[Callable[[], object]]()
    table: list[list[int]] = []
    for op in [*fitted, None]:
        if op is not None and not isinstance(op, ops.Call):
            table.append(lines.of(op))
            continue
        calls, table = calls + ([Table(table, lines).execute] if table else []), []
        if op is not None:
            operands = (*op.inputs, *op.outputs)
            calls.append(op.bind(*(lines.array(x) if isinstance(x, View) else x for x in operands)))
    return calls
