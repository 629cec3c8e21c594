"""A reward that is worked out from a row's columns. It is parsed, and never run as code."""

import ast
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda x: abs(x), "sqrt": lambda x: np.sqrt(x), "exp": lambda x: np.exp(x),
    "log": lambda x: np.log(x), "clip": lambda x, low, high: np.clip(x, low, high),
    "min": lambda x, y, *more: functools.reduce(np.minimum, (x, y, *more)),
    "max": lambda x, y, *more: functools.reduce(np.maximum, (x, y, *more)),
}  # fmt: skip
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive, ast.Lt: np.less,
    ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal, ast.Eq: np.equal,
}  # fmt: skip


def evaluate(text: str, header: Sequence[str], read: Callable[[str, bool], Array]) -> Array:
    """`read(name, is_next)` gives a column. Any name may stand bare as it is in the `header`."""
    names: dict[str, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        names[key := f"_{len(names)}_"] = found[2] or found[0]
        return key

    def value(node: ast.AST, is_next: bool = False) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return np.float64(number)
            case ast.Name() | ast.Attribute():
                return read(names.get(name := ast.unparse(node), name), is_next)
            case ast.Call(ast.Name("next"), [inner], []) if not is_next:
                return value(inner, True)
            case ast.Call(ast.Name(name), parts, []):
                apply = _FUNCTIONS[name]
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                apply, parts = _OPERATORS[type(operator)], [left, right]
            case ast.UnaryOp(operator, inner):
                apply, parts = _OPERATORS[type(operator)], [inner]
            case _:
                raise SyntaxError
        values = [value(part, is_next) for part in parts]
        return apply(*values) + 0 * sum(values)  # so that a comparison keeps a NaN

    odd = [name for name in header if re.search(r"[^\W\d]", name) and name not in _FUNCTIONS]
    bare = "".join(rf"|(?<![\w.]){re.escape(n)}(?![\w.(])" for n in sorted(odd, key=len)[::-1])
    plain = re.sub(rf"""([`"'])(.+?)\1{bare}""", stand_in, text.strip())
    plain = plain.replace("^", "**").replace("−", "-").replace("\n", " ")
    try:
        with np.errstate(all="ignore"):
            return np.asarray(value(ast.parse(plain, mode="eval").body))
    except (SyntaxError, KeyError, TypeError, OverflowError, RecursionError, MemoryError):
        raise FormatError(
            f"the reward's formula {text!r} cannot be read. It may hold numbers, columns, "
            f"+ - * / ^ < > ==, next(column) and {', '.join(_FUNCTIONS)}. Write an odd name in "
            "backticks, as in `Flow (l/s)`."
        ) from None
