"""The decorator for compiled kernels, which `rlbuf.agents`, `buffers` and `envs` all use."""

import contextlib
import functools
import inspect
import os
import zlib
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.typing import Signature
from numba.extending import intrinsic

from .notes import note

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


@functools.cache
def _checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., object]) -> None:
        """numba watches only a kernel's own file. This also watches those that it imports from."""
        super().__init__(function)
        imported = {
            inspect.getmodule(part)
            for part in function.__globals__.values()
            if callable(part) or inspect.ismodule(part)
        }
        files = sorted(str(m.__file__) for m in imported if m and m.__name__.startswith("rlbuf."))
        self._cache_file._source_stamp = (self._cache_file._source_stamp, *map(_checksum, files))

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
