"""A user's plain functions as compiled ones, which check every index."""

import dis
import functools
import hashlib
import inspect
import pickle
import random
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, NumbaWarning, UnsupportedBytecodeError

from rlbuf.core.data.jit import cached, watched
from rlbuf.core.errors import EnvError

Function = Callable[..., Any]
_UNCHECKED = "flat ctypes as_strided carray take take_along_axis put put_along_axis".split()  # noqa: SIM905
_GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
_PREAMBLES = ("Failed in", "- Resolution failure")
_LIBRARIES = ("numpy", "numba", "math", "cmath", "operator", "scipy", "builtins")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _codes(constant) if isinstance(constant, CodeType) else ()


@functools.lru_cache(256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _is_library(name: str | None) -> bool:
    return (name or "").partition(".")[0] in _LIBRARIES


def _fault(value: Any, name: str, is_attribute: bool) -> str | None:
    """Of what numba compiles, though it checks no index, follows no seed or hides its code."""
    if value is None and not is_attribute:
        return None
    is_numpys = (getattr(value, "__module__", None) or "").startswith(("numpy", "numba"))
    if (value is None and is_attribute and name in _UNCHECKED) or (
        is_numpys and getattr(value, "__name__", "") in _UNCHECKED
    ):
        return "checks no index. Use plain indexing"
    if isinstance(value, _GENERATORS) or isinstance(getattr(value, "__self__", None), _GENERATORS):
        return "follows no seed. Take rng as an argument, and draw from that"
    is_opaque = any(hasattr(value, own) for own in ("_dispatcher", "gufunc_builder", "class_type"))
    return "is compiled apart. Make it a plain function" if is_opaque else None


def _refuse_unsafe(plain: FunctionType, changes: str) -> None:
    """`changes` names the argument that it is to change in place."""
    for code in _codes(plain.__code__):
        value, before = None, ""
        for own in _instructions(code):
            if is_attribute := own.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                value = getattr(value, own.argval, None) if isinstance(value, ModuleType) else None
            else:
                value = plain.__globals__.get(own.argval) if own.opname == "LOAD_GLOBAL" else None
            fault, is_in_place, before = (
                _fault(value, own.argval, is_attribute),
                before.endswith("="),
                own.argrepr,
            )
            if (
                own.opname in ("STORE_FAST", "STORE_DEREF")
                and own.argval == changes
                and not is_in_place
            ):
                fault = f"is replaced, which changes nothing. Write {changes}[:] = ..."
            if fault:
                place = (
                    f"{Path(code.co_filename).name}, line {own.positions and own.positions.lineno}"
                )
                raise EnvError(f"{own.argval} in {plain.__name__} ({place}) {fault}")


class Compiler:
    """Copies functions with all that they read, so `digest` changes whenever their meaning does."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256(repr(list(watched(Path(__file__).parent).values())).encode())
        self._copies: dict[FunctionType, Any] = {}
        self._open: list[FunctionType] = []

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:24]

    def _value(self, value: Any, names: list[str], seen: tuple[ModuleType, ...] = ()) -> Any:
        plain = getattr(value, "py_func", value)
        if isinstance(plain, FunctionType) and not _is_library(plain.__module__):
            return self.function(plain)
        if isinstance(value, ModuleType) and not _is_library(value.__name__) and value not in seen:
            own = ModuleType(value.__name__)
            for name in filter(vars(value).__contains__, names):
                setattr(own, name, self._value(vars(value)[name], names, (*seen, value)))
            return own
        if fault := _fault(value, "", False):
            raise EnvError(f"{self._open[-1].__name__} reads {value!r}, which {fault}")
        if isinstance(value, tuple):
            self._hash.update(repr((type(value), getattr(value, "_fields", len(value)))).encode())
            return getattr(type(value), "_make", tuple)(
                [self._value(x, names, seen) for x in value]
            )
        if isinstance(value, np.ndarray):
            value = value.copy()
        is_data = isinstance(value, np.ndarray | np.generic)
        members = getattr(value, "__members__", None) or getattr(value, "_fields", None)
        text = repr(
            (getattr(value, "__name__", value), members, getattr(value, "_field_defaults", 0))
        )
        self._hash.update(pickle.dumps(value) if is_data else text.encode())
        return value

    def function(self, plain: Function, changes: str = "") -> Any:
        plain = getattr(plain, "py_func", plain)
        if not isinstance(plain, FunctionType):
            raise EnvError(f"a compiled env takes plain functions, and not {plain!r}")
        if plain in self._open:
            raise EnvError(
                f"{plain.__name__} calls itself, which could overflow the stack. Use a loop"
            )
        if plain.__kwdefaults__:
            raise EnvError(f"numba cannot compile the keyword-only defaults of {plain.__name__}")
        if plain not in self._copies:
            _refuse_unsafe(plain, changes)
            self._open.append(plain)
            codes, space = list(_codes(plain.__code__)), {"__name__": __name__}
            names = sorted({name for code in codes for name in code.co_names})
            for code in codes:
                constants = [own for own in code.co_consts if not isinstance(own, CodeType)]
                self._hash.update(
                    repr((code.co_code, code.co_names, code.co_varnames, constants)).encode()
                )
            cells = tuple(CellType() for _ in plain.__closure__ or ())
            defaults = tuple(self._value(own, names) for own in plain.__defaults__ or ())
            own = FunctionType(plain.__code__, space, plain.__name__, defaults or None, cells)
            self._copies[plain] = numba.njit(
                boundscheck=True, error_model="numpy", no_cpython_wrapper=True, forceinline=True
            )(own)
            for cell, theirs in zip(cells, plain.__closure__ or (), strict=True):
                cell.cell_contents = self._value(theirs.cell_contents, names)
            read = {
                x.argval for code in codes for x in _instructions(code) if x.opname == "LOAD_GLOBAL"
            }
            for name in sorted(read & plain.__globals__.keys()):
                space[name] = self._value(plain.__globals__[name], names)
            self._open.pop()
        self._hash.update(str(list(self._copies).index(plain)).encode())
        return self._copies[plain]

    def kernel(self, source: str, space: dict[str, Any], beside: Function) -> Any:
        """The function `play` of the source. It is cached beside the user's file."""
        self._hash.update(source.encode())
        for place, own in enumerate(self._copies.values()):  # numba finds machine code by name
            own.py_func.__qualname__ += f"_{self.digest}_{place}"
        space = space | {"__name__": __name__}
        exec(compile(source, inspect.getfile(getattr(beside, "py_func", beside)), "exec"), space)
        (play := space["play"]).__qualname__ = f"play_{self.digest}"
        return cached(numba.njit(nogil=True, no_cfunc_wrapper=True)(play), play, self.digest)

    def compile(self, kernel: Any, arguments: tuple[Any, ...]) -> None:
        try:
            with warnings.catch_warnings(action="ignore", category=NumbaWarning):
                kernel.compile(tuple(map(numba.typeof, arguments)))
        except KeyError as error:
            raise EnvError(
                f"step writes info[{error}], which the env's info does not list"
            ) from error
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise EnvError(self._explained(re.sub(r"\x1b\[\d+m", "", str(error)))) from error

    def _explained(self, text: str) -> str:
        """numba's first cause, and the first line that it names in one of the functions."""
        causes = (line.strip() for line in text.splitlines() if not line.startswith(_PREAMBLES))
        cause = " ".join([*filter(None, causes)][: 2 if "No implementation" in text else 1])
        cause = re.sub(r"Function\(<(?:built-in )?function (\w+).*?>\)", r"\1", cause)
        cause += ". Give it both low and high" * ("_integers" in cause)
        for match in re.finditer(r'File "(.+?)", line (\d+)|(?:at|from) (.+?) \((\d+)\)', text):
            file, line = Path(match[1] or match[3]).name, int(match[2] or match[4])
            for code in (own.__code__ for own in self._copies):
                lines = {own for part in _codes(code) for *_, own in part.co_lines()}
                if Path(code.co_filename).name == file and line in lines:
                    return f"numba cannot compile {code.co_name} ({file}, line {line}): {cause}"
        return f"numba cannot compile it: {cause}"
