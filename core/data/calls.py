"""Calls of kernels on fixed memory, which compiled code makes again and again without Python.

A part of the training loop `bind`s the kernels that it would call from Python, so the two ways give
the same bits. Each call is a line of whole numbers: an address, and the arguments as numba passes
them. A 0-d array is a *cell*, and stands for the number that it holds at the time of the call.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import emitted, kernel, kernel_without_lock
from .nest import Array

MOST_TURNS = 1024
"""Of a loop that has dials, in one call."""
_LONG, _DOUBLE, _BYTES = ir.IntType(64), ir.DoubleType(), ir.IntType(8).as_pointer()
_WIDTHS, _MOST_FLOATS, _MOST_CELLS = (16, 64, 256), 8, 8
# A line: the function, where its result goes, its width, its cells as (place, address), arguments.
_FUNCTION, _RESULT, _WIDTH, _CELLS = range(4)
_FLOATS = _CELLS + 2 * _MOST_CELLS + 1
_WORDS = _FLOATS + _MOST_FLOATS
_IS_WINDOWS = sys.platform == "win32"  # where floats take their turn among the other arguments
_CLOCK = ctypes.cdll.ucrtbase._timespec64_get if _IS_WINDOWS else ctypes.CDLL(None).timespec_get


class Unbound(Exception):
    """This needs Python, so the steps are taken one at a time."""


def needs(condition: object) -> None:
    if not condition:
        raise Unbound


def pointer(kind: types.Type, own: ir.Type) -> Callable[..., Any]:
    """An intrinsic that gives the values from an address on, to index."""
    signature = types.CPointer(kind)(types.int64)
    return emitted(signature)(lambda builder, at: builder.inttoptr(at, own.as_pointer()))


words_at, floats_at = pointer(types.int64, _LONG), pointer(types.float32, ir.FloatType())


@emitted(types.void(types.int64, types.int64, types.int64))
def copy_bytes(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, count: ir.Value) -> None:
    to, of = builder.inttoptr(target, _BYTES), builder.inttoptr(source, _BYTES)
    cgutils.raw_memcpy(builder, to, of, count, 1)


@emitted(types.int64(types.int64))
def _nanoseconds(builder: ir.IRBuilder, clock: ir.Value) -> ir.Value:
    """As `time.time_ns`."""
    time = cgutils.alloca_once_value(builder, ir.LiteralStructType([_LONG, _LONG])(None))
    kind = ir.FunctionType(ir.IntType(32), [time.type, ir.IntType(32)])
    builder.call(builder.inttoptr(clock, kind.as_pointer()), [time, ir.IntType(32)(1)])
    seconds, rest = cgutils.unpack_tuple(builder, builder.load(time), 2)
    return builder.add(builder.mul(seconds, _LONG(10**9)), rest)


@intrinsic  # type: ignore[untyped-decorator]
def _call(typing: Any, line: Any) -> Any:
    """C's calling conventions ignore extra arguments. What the kernel raises, its caller raises."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> None:
        words = builder.inttoptr(given[0], _LONG.as_pointer())

        def word(place: int) -> ir.Value:
            return builder.load(builder.gep(words, [_LONG(place)]))

        for width in _WIDTHS:
            with builder.if_then(builder.icmp_signed("==", word(_WIDTH), _LONG(width))):
                arguments = [word(_RESULT), builder.function.args[1]]
                arguments += map(word, range(_WORDS, _WORDS + width))
                arguments += (builder.bitcast(word(at), _DOUBLE) for at in range(_FLOATS, _WORDS))
                kind = ir.FunctionType(ir.IntType(32), [own.type for own in arguments])
                code = builder.call(builder.inttoptr(word(_FUNCTION), kind.as_pointer()), arguments)
                is_fine = [builder.icmp_signed("==", code, code.type(own)) for own in (0, -2)]
                with builder.if_then(builder.not_(builder.or_(*is_fine))):
                    builder.ret(code)

    return types.void(types.int64), emit


@kernel_without_lock
def _each(lines: Array) -> None:
    for address in lines:
        line, cell = words_at(address), _CELLS
        while line[cell]:
            line[line[cell]] = words_at(line[cell + 1])[0]
            cell += 2
        _call(address)


@kernel_without_lock
def _repeat(lines: Array, times: int, turn: Array, deadline: Array, clock: int) -> None:
    for _ in range(times):
        _call(lines[turn[0] % len(lines)])
        turn[0] += 1
        if deadline[0] and _nanoseconds(clock) > deadline[0]:
            break


@kernel
def _copy(plan: Array) -> None:
    for at in range(len(plan)):
        turn, nbytes = words_at(plan[at, 2])[0], plan[at, 5]
        target, source = plan[at, 0] + turn * plan[at, 3], plan[at, 1] + turn * plan[at, 4]
        for row in range(plan[at, 6]):
            copy_bytes(target + row * plan[at, 7], source + row * nbytes, nbytes)


@kernel
def _convert(target: Array, source: Array) -> None:
    for row in range(target.shape[0]):
        for column in range(target.shape[1]):
            target[row, column] = source[row, column]


@kernel
def _normals(rng: np.random.Generator, out: Array) -> None:
    for at in range(len(out)):
        out[at] = rng.standard_normal(dtype=np.float32)


@kernel
def _uniforms(rng: np.random.Generator, out: Array) -> None:
    for at in range(len(out)):
        out[at] = rng.random()


def _address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def words_of(rng: np.random.Generator) -> list[int]:
    """A generator as numba holds one. It draws from the same stream, as long as `rng` lives."""
    own: Any = rng.bit_generator.ctypes
    pointers = own.state, own.next_uint64, own.next_uint32, own.next_double, own.bit_generator
    return [0, own.state_address, *map(_address, pointers), 0, 0]


def _line(function: Any, arguments: tuple[Any, ...], result: Array) -> Array:
    head, floats, words = list[int](), list[float](), list[int]()
    for value in (x for own in arguments for x in (own if type(own) is tuple else [own])):
        if isinstance(value, np.ndarray) and value.ndim:
            words += 0, 0, value.size, value.itemsize, value.ctypes.data
            words += *value.shape, *value.strides
        elif isinstance(value, np.random.Generator):
            words += words_of(value)
        else:
            number = np.asarray(0 if value is None else value)
            assert number.dtype in (np.int64, np.float64), "others are packed otherwise on a stack"
            own: Any = floats if number.dtype.kind == "f" and not _IS_WINDOWS else words
            if number is value:
                head += (_FLOATS if own is floats else _WORDS) + len(own), value.ctypes.data
            own.append(int(number.view(np.int64)))
    needs(len(words) <= _WIDTHS[-1])
    assert len(floats) <= _MOST_FLOATS and len(head) <= 2 * _MOST_CELLS
    kinds = tuple(
        numba.typeof(x[()] if np.shape(x) == () and type(x) is np.ndarray else x) for x in arguments
    )
    if kinds not in function.overloads:
        function.compile(kinds)
    compiled, width = function.overloads[kinds], next(n for n in _WIDTHS if n >= len(words))
    start = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    line = np.zeros(_WORDS + width, np.int64)
    for place, part in (
        (0, [start, result.ctypes.data, width, *head]),
        (_FLOATS, floats),
        (_WORDS, words),
    ):
        line[place : place + len(part)] = part
    return line


class Calls:
    """A list of them, which keeps alive all that it uses. Its `part`s share what varies."""

    def __init__(self, whole: "Calls | None" = None) -> None:
        self._lines: list[Array] = []
        self._copies: list[list[int]] = []
        self._held: list[object] = []
        self._cells: dict[tuple[int, tuple[str, ...]], tuple[object, Array]] = (
            whole._cells if whole else {}
        )
        self._conditions: list[Callable[[], object]] = whole._conditions if whole else []
        self.dials: list[tuple[Array, Callable[[], float]]] = whole.dials if whole else []
        """Cells that follow the run's progress, and what gives each its value."""

    def part(self) -> "Calls":
        return Calls(self)

    def add(
        self, function: Callable[..., object], *arguments: Any, into: Array | None = None
    ) -> None:
        """`into` takes the result, which is a number or a tuple of them."""
        result = np.zeros(4, np.int64) if into is None else into
        self._lines_so_far().append(_line(function, arguments, result))
        self._held += function, arguments, result

    def hold(self, memory: object) -> None:
        self._held.append(memory)

    def extend(self, other: "Calls") -> None:
        self._lines_so_far().extend(other._lines_so_far())
        self.hold(other)

    def copy(self, target: Array, source: Array, turn: Array | None = None) -> None:
        """With a `turn`, the one that has a further leading axis is indexed by that cell."""
        self.hold((target, source))
        steps = [
            a.strides[0] if a.ndim > b.ndim else 0 for a, b in ((target, source), (source, target))
        ]
        target, source = (
            a[0, ...] if step else a for a, step in zip((target, source), steps, strict=True)
        )
        if target.dtype != source.dtype:
            needs(source.dtype.char not in "eg")  # which numba lacks
            return self.add(_convert, *(own.reshape(len(own), -1) for own in (target, source)))
        assert source.flags.c_contiguous and source.size == target.size
        rows, row = (1, 0) if target.flags.c_contiguous else (len(target), target.strides[0])
        self.hold(turn := np.zeros((), np.int64) if turn is None else turn)
        addresses = [own.ctypes.data for own in (target, source, turn)]
        self._copies.append([*addresses, *steps, source.nbytes // rows, rows, row])

    def _lines_so_far(self) -> list[Array]:
        """Copies that follow each other are one call."""
        if self._copies:
            plan, self._copies = np.array(self._copies), []
            self.add(_copy, plan)
        return self._lines

    def draw(self, rng: np.random.Generator, out: Array) -> Array:
        """Standard normal values if `out` is float32, and else uniform ones."""
        self.add(_normals if out.dtype == np.float32 else _uniforms, rng, out.reshape(-1))
        return out

    def repeat(
        self, parts: "list[Calls]", times: Array, turn: Array, deadline: Array | None = None
    ) -> None:
        """The parts take turns, which `turn[0]` counts, up to the `time.time_ns` in `deadline`."""
        each, deadline = self.part(), np.zeros(1, np.int64) if deadline is None else deadline
        for part in parts:
            each.add(_each, part._addresses)
        self.hold((each, parts))
        self.add(_repeat, each._addresses, times, turn, deadline, _address(_CLOCK))

    def cells(self, owner: object, *names: str) -> Array:
        """Numbers that stand for these attributes, between `load` and `unload`."""
        numbers = np.array([getattr(owner, name) for name in names])
        return self._cells.setdefault((id(owner), names), (owner, numbers))[1]

    def dial(self, read: Callable[[], float], cell: Array | None = None) -> Array:
        self.dials.append((cell := np.zeros(()) if cell is None else cell, read))
        return cell

    def while_true(self, condition: Callable[[], object]) -> None:
        """The calls are right only for as long."""
        self._conditions.append(condition)

    def are_valid(self) -> bool:
        return all(condition() for condition in self._conditions)

    def load(self) -> None:
        for (_, names), (owner, numbers) in self._cells.items():
            numbers[:] = [getattr(owner, name) for name in names]

    def unload(self) -> None:
        for (_, names), (owner, numbers) in self._cells.items():
            vars(owner).update(zip(names, numbers.tolist(), strict=True))

    @functools.cached_property
    def _addresses(self) -> Array:
        return np.array([line.ctypes.data for line in self._lines_so_far()], np.int64)

    def __call__(self) -> None:
        """Nothing may be added afterwards."""
        _each(self._addresses)
