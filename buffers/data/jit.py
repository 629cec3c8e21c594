"""The decorator for compiled kernels, which `rlbuf.agents`, `buffers` and `envs` all use."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, with a disk cache where one can be written.

    Kernels check no bounds. Those that call each other belong in one file, because the cache does
    not notice an edit to a callee elsewhere.
    """
    try:
        return cast(F, numba.njit(cache=True, error_model="numpy")(function))
    except RuntimeError:
        return cast(F, numba.njit(error_model="numpy")(function))
