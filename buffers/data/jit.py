"""The decorator for compiled kernels, which `rlbuf.agents`, `buffers` and `envs` all use."""

import contextlib
import os
from collections.abc import Callable
from typing import TypeAlias, TypeVar, cast

import numba
from numba.core import caching
from numba.core.typing import Signature

from .notes import note

F = TypeVar("F", bound=Callable[..., object])

Definition: TypeAlias = tuple[Signature, Callable[..., object]]
"""Of an intrinsic: its signature, and the function that emits its code."""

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


class _Cache(caching.FunctionCache):  # type: ignore[misc]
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


def kernel(function: F) -> F:
    """Compile on first use, with a disk cache where one can be written.

    Kernels check no bounds. Those that call each other belong in one file, because the cache does
    not notice an edit to a callee elsewhere.
    """
    compiled = numba.njit(error_model="numpy")(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:
        compiled._cache = _NoCache()
    return cast(F, compiled)
