"""A program as C99 that is C++ too: plain loops over constant arrays and one of working memory."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..operations import (
    Argmax,
    Copy,
    Elementwise,
    MatMul,
    Operation,
    Storage,
    Take,
    View,
    merged_axes,
)
from ..passes import place_temporaries
from ..program import Program

MOST_STACK_BYTES = 16_384
# These keep a NaN, so that a broken sensor does not come out as a plausible amount.
_FORMS = {
    "add": "{0} + {1}", "subtract": "{0} - {1}", "multiply": "{0} * {1}", "divide": "{0} / {1}",
    "minimum": "{0} > {1} ? {1} : {0}", "maximum": "{0} < {1} ? {1} : {0}",
    "less": "{0} < {1} ? 1.0f : 0.0f", "equal": "{0} <= {1} && {0} >= {1} ? 1.0f : 0.0f",
    "where": "fabsf({0}) > 0.0f ? {1} : {2}", "relu": "{0} < 0.0f ? 0.0f : {0}",
    # In a third of tanhf's time. Near 0 it takes the series, as the difference would lose digits.
    "tanh": "fabsf({0}) < 0.03f ? {0} - {0} * {0} * {0} / 3.0f : "
            "1.0f - 2.0f / (expf(2.0f * {0}) + 1.0f)",
}  # fmt: skip


def _literal(value: float) -> str:
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
    is_tiny = abs(value) < np.finfo(np.float32).tiny  # which compilers warn of, and chips trap
    return f"{np.float32(0 if is_tiny else value)!s}f"


def _loops(names: str, lengths: Sequence[int], body: Sequence[str]) -> list[str]:
    """The variable of axis k is `names` and k. An axis of length 1 has none."""
    lines = list(body)
    for at, length in reversed(list(enumerate(lengths))):
        if length != 1:
            name = f"{names}{at}"
            lines = _block(f"for (long {name} = 0; {name} < {length}; ++{name}) ", lines)
    return lines


def _block(head: str, body: Sequence[str]) -> list[str]:
    return [head + "{", *(f"    {line}" for line in body), "}"]


def _terms(names: str, lengths: Sequence[int], strides: Sequence[int]) -> list[str]:
    pairs = enumerate(zip(lengths, strides, strict=False))
    return [f"{names}{at}" + f" * {n}" * (n != 1) for at, (size, n) in pairs if n and size != 1]


class Source:
    """`places` has the array and the offset of each of the program's inputs and outputs."""

    def __init__(
        self, program: Program, places: Mapping[Storage, tuple[str, int]], prefix: str
    ) -> None:
        offsets, size = place_temporaries(program.operations, stagger=0)
        self._places = {own: ("work", at) for own, at in offsets.items()} | dict(places)
        self._prefix, self._constants = prefix, list[Storage]()
        self.work_bytes = 4 * size
        self.is_on_stack = self.work_bytes <= MOST_STACK_BYTES
        work = f"float work[{size}] = {{0}};" if self.is_on_stack else f"static float work[{size}];"
        self.body = [work] * bool(size) + [x for op in program.operations for x in self._lines(op)]
        self.constant_bytes = 4 * sum(own.size for own in self._constants)

    def constants(self) -> Iterator[str]:
        for storage in self._constants:
            yield f"static const float {self._places[storage][0]}[{storage.size}] = {{"
            texts = list(map(_literal, storage.memory.tolist()))
            yield from (f"    {', '.join(texts[at : at + 6])}," for at in range(0, len(texts), 6))
            yield "};"

    def _at(self, view: View, *terms: str) -> str:
        storage = view.storage
        if storage not in self._places:
            if (storage.memory == storage.memory[0]).all():
                return f"({_literal(storage.memory[0])})"
            self._places[storage] = f"{self._prefix}_w{len(self._constants)}", 0
            self._constants.append(storage)
        name, offset = self._places[storage]
        start = [str(offset + view.offset)] * bool(offset + view.offset or not terms)
        return f"{name}[{' + '.join([*start, *terms])}]"

    def _each(self, form: str, *views: View) -> list[str]:
        lengths, *strides = zip(*merged_axes(*views), strict=True)
        pairs = zip(views, strides, strict=True)
        out, *values = (self._at(view, *_terms("i", lengths, own)) for view, own in pairs)
        return _loops("i", lengths, [f"{out} = {form.format(*values)};"])

    def _product(self, op: MatMul) -> list[str]:
        (*rows, width), a = op.out.shape, op.a
        depth = a.shape[len(rows) :]
        steps = [op.b.strides[0] * math.prod(depth[at + 1 :]) for at in range(len(depth))]

        def along(view: View, *terms: str) -> str:
            return self._at(view, *terms, *_terms("j", [width], view.strides[-1:]))

        def in_row(view: View) -> str:
            return along(view, *_terms("i", rows, view.strides[:-1]))

        x = self._at(a, *_terms("i", rows, a.strides), *_terms("k", depth, a.strides[len(rows) :]))
        total, b = "sum[j0]" if width > 1 else "sum[0]", along(op.b, *_terms("k", depth, steps))
        body = [
            f"float sum[{width}];",
            *_loops("j", [width], [f"{total} = {in_row(op.bias) if op.bias else '0.0f'};"]),
            *_loops("k", depth, _loops("j", [width], [f"{total} += {x} * {b};"])),
            *_loops("j", [width], [f"{in_row(op.out)} = {total};"]),
        ]
        return _loops("i", rows, body) if math.prod(rows) > 1 else _block("", body)

    def _argmax(self, op: Argmax) -> list[str]:
        *rows, count = op.a.shape
        row, step = _terms("i", rows, op.a.strides), op.a.strides[-1]
        now, best = (self._at(op.a, *row, f"{name} * {step}") for name in ("k", "best"))
        body = [
            "long best = 0;",
            f"for (long k = 1; k < {count}; ++k) best = {now} > {best} ? k : best;",
            f"{self._at(op.out, *_terms('i', rows, op.out.strides))} = (float)best;",
        ]
        return _block("", _loops("i", rows, body))

    def _take(self, op: Take) -> list[str]:
        """An index that is out of range goes to the nearest end, and never outside the array."""
        plain, indexed = (op.out, op.a) if op.way == "gather" else (op.a, op.out)
        shape, last, (outer, step, inner) = plain.shape, indexed.shape[1] - 1, indexed.strides
        index = self._at(op.index, *_terms("i", shape, op.index.strides))
        one = self._at(plain, *_terms("i", shape, plain.strides))
        other = self._at(indexed, *_terms("i", shape, [outer, 0, inner]), f"k * {step}")
        move = {"gather": "{} = {};", "scatter": "{1} = {0};", "scatter_add": "{1} += {0};"}[op.way]
        body = [
            f"const long k = {index} > {last}.0f ? {last} : {index} > 0.0f ? (long){index} : 0;",
            "(void)k;",
            move.format(one, other),
        ]
        return _block("", _loops("i", shape, body))

    def _lines(self, op: Operation) -> list[str]:
        match op:
            case Copy(out, source):
                return self._each("{}", out, source)
            case Elementwise(out, name, a, b, c):
                views = [view for view in (a, b, c) if view]
                call = f"{name}f({', '.join(['{}'] * len(views))})"
                return self._each(_FORMS.get(name, call), out, *views)
            case MatMul():
                return self._product(op)
            case Argmax():
                return self._argmax(op)
        assert isinstance(op, Take)
        return self._take(op)
