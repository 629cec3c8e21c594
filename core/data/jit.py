"""The decorator for compiled kernels, which `rlbuf.agents`, `buffers` and `envs` all use."""

import contextlib
import functools
import inspect
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from inspect import Parameter
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching
from numba.core.typing import Signature
from numba.extending import intrinsic

from ..notes import note

F = TypeVar("F", bound=Callable[..., object])

if numba.config.DISABLE_JIT:
    raise OSError(
        "NUMBA_DISABLE_JIT is set, and rlbuf's kernels work only when compiled. Unset it."
    )

_has_warned = False


def _warn_once(cause: str) -> None:
    global _has_warned
    if not _has_warned:
        _has_warned = True
        note(
            f"Kernels are not cached ({cause}), so every run compiles them again. "
            "Set NUMBA_CACHE_DIR to a writable folder with room."
        )


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _is_fixed(part: object) -> bool:
    """Whether it is of Python or of a library that kernels are made with."""
    name = part.__name__ if isinstance(part, ModuleType) else str(part.__module__)
    return name.partition(".")[0] in {"numba", "llvmlite", "numpy", *sys.stdlib_module_names}


def _reached(function: Callable[..., object]) -> Iterator[object]:
    """The code and the constants that it names, and that those name, in whatever file."""
    unread: list[Any] = [function]
    seen: dict[int, object] = {}
    while unread:
        part = unread.pop()
        part = getattr(part, "py_func", None) or getattr(part, "_defn", part)  # kernel or intrinsic
        if isinstance(part, int | float | str | np.generic | np.ndarray):
            yield (part.dtype.str, part.tobytes()) if isinstance(part, np.ndarray) else part
        elif id(part) in seen:
            continue
        seen[id(part)] = part
        if isinstance(part, tuple):
            unread += part
        elif isinstance(part, type) and not _is_fixed(part):
            unread += (x for x in vars(part).values() if callable(x))
        elif isinstance(part, FunctionType):
            unread.append(getattr(part, "__wrapped__", None))
            if _is_fixed(part):
                continue
            codes = list(_codes(part.__code__))
            names = [name for code in codes for name in code.co_names]
            yield [code.co_code for code in codes], names
            named = [part.__globals__.get(name) for name in names]
            modules = [x for x in named if isinstance(x, ModuleType) and not _is_fixed(x)]
            unread += (*named, *(vars(module).get(name) for module in modules for name in names))
            unread += (part.__defaults__, *(code.co_consts for code in codes))
            unread += (cell.cell_contents for cell in part.__closure__ or ())


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: object, target_context: object) -> object:
        """numba watches only a kernel's own file. By its first call, all that it names is there."""
        self._cache_file._source_stamp = self._stamp
        return super().load_overload(sig, target_context)

    @functools.cached_property
    def _stamp(self) -> object:
        reached = repr(list(_reached(self._py_func))).encode()
        return self._cache_file._source_stamp, zlib.crc32(reached)

    def save_overload(self, sig: object, data: object) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            # The index is written first, and may now lead to the code of an older source.
            with contextlib.suppress(OSError):
                os.unlink(self._cache_file._index_path)
            _warn_once(f"{self.cache_path}: {error.strerror}")


class _NoCache(caching.NullCache):  # type: ignore[misc]
    def save_overload(self, sig: object, cres: object) -> None:
        _warn_once("no folder for them can be written")


def cached(compiled: Any, function: Callable[..., object]) -> Any:
    """Give what numba made of the function a disk cache, where one can be written."""
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:
        compiled._cache = _NoCache()
    return compiled


def kernel(function: F, **options: object) -> F:
    """Compile on first use. Kernels check no bounds."""
    return cast(F, cached(numba.njit(error_model="numpy", **options)(function), function))


def kernel_without_lock(function: F) -> F:
    """Other Python threads go on while it runs."""
    return kernel(function, nogil=True)


def emitted(signature: Signature) -> Callable[[Callable[..., object]], Callable[..., Any]]:
    """Makes an intrinsic, for kernels to call, of a function `(LLVM builder, *arguments)`."""

    def decorate(emit: Callable[..., object]) -> Callable[..., Any]:
        def declare(*_: object) -> tuple[Signature, Callable[..., object]]:
            return signature, lambda context, builder, own, values: emit(builder, *values)

        declare.__module__ = emit.__module__
        names = (f"x{place}" for place in range(1 + len(signature.args)))
        parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        declare.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return cast(Callable[..., Any], intrinsic(declare))

    return decorate
