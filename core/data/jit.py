"""The decorator for compiled kernels, which `rlbuf.agents`, `buffers` and `envs` all use."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, codegen, registry, runtime
from numba.core.compiler import Compiler, Flags
from numba.core.typing import Signature
from numba.cpython import hashing  # noqa: F401 (it has the only other symbols)
from numba.extending import intrinsic

from ..digests import present_digest
from ..notes import note

F = TypeVar("F", bound=Callable[..., object])

if numba.config.DISABLE_JIT:
    raise OSError(
        "NUMBA_DISABLE_JIT is set, and rlbuf's kernels work only when compiled. Unset it."
    )

_ROOT = Path(__file__).parents[2]
_SHARED = (
    "core/data/jit.py",
    "core/data/calls.py",
    "buffers/intrinsics.py",
    "agents/compile/native.py",
    "agents/compile/operations.py",
)
"""The files whose code or constants reach kernels in other folders."""


@functools.cache
def _warn_once(cause: str) -> None:
    note(
        f"Kernels are not cached ({cause}), so every run compiles them again. "
        "Set NUMBA_CACHE_DIR to a writable folder with room."
    )


@functools.cache
def watched(folder: Path) -> dict[Path, str | None]:
    """The digests of the files that a kernel in this folder may take code and constants from."""
    files = [*sorted(folder.glob("*.py")), *(_ROOT / name for name in _SHARED)]
    return {file: present_digest(file) for file in files}


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., object], stamp: str | None) -> None:
        """numba itself watches only the kernel's own file."""
        super().__init__(function)
        folder = Path(function.__code__.co_filename).parent
        self._cache_file._source_stamp = stamp or list(watched(folder).values())

    def load_overload(self, sig: object, target_context: Any) -> Any:
        """numba would first import all that its compiler knows. Machine code needs only symbols."""
        runtime.rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: object, data: object) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            # The index is written first, and may now lead to the code of an older source.
            with contextlib.suppress(OSError):
                os.unlink(self._cache_file._index_path)
            _warn_once(error.strerror)


class _NoCache(caching.NullCache):  # type: ignore[misc]
    def save_overload(self, sig: object, cres: object) -> None:
        _warn_once("no folder for them can be written")


def cached(compiled: Any, function: Callable[..., object], stamp: str | None = None) -> Any:
    """Give what numba made of the function a disk cache, where one can be written.

    It holds for as long as the `stamp`, which by default is that of the files that are `watched`.
    """
    try:
        compiled._cache = _Cache(function, stamp)
    except RuntimeError:
        compiled._cache = _NoCache()
    return compiled


class _Part(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Of a function that a kernel takes in. It is optimised there, and needs no machine code."""

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        """Its Python environment is left behind, as loading that would import its module."""
        for own in filter(lambda own: "NumbaEnv" in own.name, self._final_module.global_variables):
            self._codegen._engine.add_module(codegen.ll.parse_assembly(str(own)))
            own.name, own.linkage = "unused", "internal"
        self._finalized = True


class Lean(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., object]) -> Any:
        """numba is patched meanwhile, under its lock. It compares its flags very often."""
        maker, defaults = self.state.targetctx.codegen(), Flags().values()
        self.state.library = maker.create_library(function.__qualname__)
        self.state.library.enable_object_caching()
        before = maker._library_class, Flags.values
        maker._library_class, Flags.values = _Part, lambda own: defaults | own._values
        try:
            return super().compile_extra(function)
        finally:
            maker._library_class, Flags.values = before


class _Kernel(registry.CPUDispatcher):  # type: ignore[misc]
    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Other kernels take in a copy that has no entry for Python."""
        self._inner = _Kernel(self.py_func, {}, self.targetoptions | {"no_cpython_wrapper": True})
        return self._inner._type

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """numba would compile it again for each constant that it is given."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def kernel(function: F, **options: object) -> F:
    """Compile on first use. Kernels check no bounds."""
    options |= {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(F, cached(_Kernel(function, {}, options, Lean), function))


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
