"""A list of operations with named inputs and outputs, and how it prints."""

from collections import Counter
from dataclasses import dataclass

from pydantic.alias_generators import to_snake
from torch import Tensor

from .operations import Call, Copy, Elementwise, MatMul, Operation, Storage, Take, View, merged_axes

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "equal": "=="}


@dataclass
class Program:
    inputs: list[View]
    operations: list[Operation]
    outputs: list[View]

    def __str__(self) -> str:
        printer = _Printer()
        inputs = [f"input {printer.target(view)}" for view in self.inputs]
        lines = list(map(printer.line, self.operations))
        return "\n".join([*inputs, *lines, f"return {printer.values(*self.outputs)}"])


class _Printer:
    """A view prints as its storage's name, however it is reshaped or broadcast."""

    def __init__(self) -> None:
        self._names: dict[Storage, str] = {}
        self._counts: Counter[str] = Counter()

    def _name(self, storage: Storage) -> str:
        if storage not in self._names:
            self._counts[stem := storage.name or storage.role[0]] += 1
            is_unique = storage.name and self._counts[stem] == 1
            self._names[storage] = stem if is_unique else f"{stem}{self._counts[stem]}"
        return self._names[storage]

    def value(self, view: View | Tensor) -> str:
        if isinstance(view, Tensor):
            return f"<{view.dtype}{list(view.shape)}>"
        storage, start, shape, strides = view
        if storage.role == "constant" and len(values := set(storage.memory.tolist())) == 1:
            return f"{values.pop():g}"
        name = self._name(storage)
        match [axis for axis in merged_axes(view) if axis[1]] or [(1, 1)]:
            case [(size, 1)]:
                is_turned = len(shape) == 2 and min(shape) > 1 and 0 < strides[0] < strides[1]
                part = "" if size == storage.size else f"[{start}:{start + size}]"
                return name + part + ".T" * is_turned
        return f"strided({name}[{start}:], {list(shape)}, {list(strides)})"

    def values(self, *views: View | Tensor | None) -> str:
        return ", ".join(self.value(view) for view in views if view is not None)

    def target(self, view: View) -> str:
        return f"{self.value(view)}: {list(view.shape)}"

    def line(self, operation: Operation) -> str:
        match operation:
            case Call(name, _, inputs, outputs):
                call = f"python.{name}({self.values(*inputs)})"
                return f"{self.values(*outputs)} = {call}" if outputs else call
            case Copy(_, source):
                text = self.value(source)
            case Elementwise(_, function, a, b) if function in _SIGNS:
                text = f"{self.value(a)} {_SIGNS[function]} {self.values(b)}"
            case Elementwise(_, function, a, b, c):
                text = f"{function}({self.values(a, b, c)})"
            case MatMul(_, a, b, bias, function=then, other=other):
                terms = [text for text in map(self.value, (a, b)) if text != "1"]
                text = " @ ".join(terms) if len(terms) == 2 else f"sum({''.join(terms) or 1})"
                text += f" + {self.value(bias)}" if bias else ""
                text = f"{then}({text}{', ' * bool(other)}{self.values(other)})" if then else text
            case Take(_, way, a, index):
                text = f"{way}({self.values(a, index)})"
            case _:
                _, *fields = (own for own in vars(operation).items() if own[1] is not None)
                named = (f"{n}={self.value(x) if type(x) is View else x}" for n, x in fields)
                text = f"{to_snake(type(operation).__name__)}({', '.join(named)})"
        return f"{self.target(operation.out)} = {text}"
