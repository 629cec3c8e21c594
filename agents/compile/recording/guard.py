"""Keeping out of a recording all that a replay would skip: above all, Python that is not ours."""

import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from rlbuf.core import notes
from rlbuf.core.data import Nested

from .. import trees
from .builder import Unsupported

T = TypeVar("T")
READS = "it reads a tensor's value in Python"
_LIBRARIES = {"rlbuf", "torch", "numpy", "pydantic", "sympy", "typing_extensions"}
_ASIDES = {"importlib._bootstrap", "_frozen_importlib", "warnings", notes.__name__}
"""What these call is no part of the update."""
_UNDISPATCHED = {"numpy", "tolist", "__array__", "__dlpack__", "apply_", "map_"}
_FROM_LISTS = {"tensor", "as_tensor", "asarray", "new_tensor"}


def is_library(module: Mapping[str, Any]) -> bool:
    """By its globals: whether it is ours, Python's own, or one of those that we build on."""
    package = str(module.get("__name__")).partition(".")[0]
    if package in _LIBRARIES or package.startswith("namedtuple_"):
        return True
    file = module.get("__file__") or os.__file__
    return package in sys.stdlib_module_names and file.startswith(os.path.dirname(os.__file__))


def asked(function: Callable[..., T], /, *arguments: object, **options: object) -> T:
    """Call code that has asked to be compiled. A recording follows it into all that it calls."""
    return function(*arguments, **options)


class Guard:
    """Ends a recording as a user's function is entered, before its first line, unless it `asked`.

    So it does not matter how the function got there: as an override, a hook, a property or a patch.
    """

    def __init__(self) -> None:
        self.codes: dict[CodeType, dict[str, Any]] = {}
        """The users' code that did run, each with its globals."""

    def run(self, function: Callable[..., T], arguments: Nested) -> T:
        profiler: Any = sys.getprofile()
        collects = gc.isenabled()
        gc.disable()  # which would call finalisers
        sys.setprofile(self._notice)
        try:
            return function(*arguments)
        finally:
            sys.setprofile(profiler if callable(profiler) else None)
            if hasattr(profiler, "enable"):  # cProfile's
                profiler.enable()
            if collects:
                gc.enable()

    def _notice(self, frame: FrameType, event: str, called: object) -> None:
        if event == "c_call" and type(getattr(called, "__self__", None)) is torch.Generator:
            raise Unsupported("it saves or sets a generator's state, as torch's checkpoint does")
        if event != "call" or is_library(frame.f_globals):
            return
        caller = frame.f_back
        while caller and caller.f_code is not Guard.run.__code__:
            module = caller.f_globals.get("__name__")
            if module in _ASIDES:
                return
            # The second is the backward of a Function, whose forward must have asked.
            if caller.f_code is asked.__code__ or module == "torch.autograd.function":
                self.codes[frame.f_code] = frame.f_globals
                return
            caller = caller.f_back
        raise Unsupported(f"it calls {frame.f_code.co_qualname}, which is not @compiled")


@contextlib.contextmanager
def unguarded() -> Iterator[None]:
    """For the recorder's own work, which is far quicker so."""
    guard = sys.getprofile()
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(guard)


class TensorGuard(TorchFunctionMode):
    """Against what users may do to a tensor with no operation being dispatched."""

    def __init__(self, visits: list[Any]) -> None:
        super().__init__()
        self._visits = visits

    def __torch_function__(
        self, func: Nested, types: Nested, args: Nested = (), kwargs: Nested = None
    ) -> Nested:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        lists = [x for x in (*args, *kwargs.values()) if isinstance(x, list | tuple)]
        if name in _UNDISPATCHED or (name in _FROM_LISTS and trees.tensors(lists)):
            raise Unsupported(READS)
        if name == "backward" or (name == "__set__" and func.__self__.__name__ != "requires_grad"):
            raise Unsupported("it calls backward, or assigns to a tensor's data or grad")
        if name == "grad" and self._visits:
            raise Unsupported("it calls autograd.grad, and its encoder is not @compiled")
        return func(*args, **kwargs)
