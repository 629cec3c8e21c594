"""Watching one update, and replaying it."""

import ctypes
import dataclasses
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from rlbuf.buffers.data import Array, Batch, Nested

from .operations import Operations
from .program import Program, Unsupported

MAX_TAPES = 16
_FIELDS = [field.name for field in dataclasses.fields(Batch) if field.name != "extras"]

Outcome = tuple[dict[str, Tensor], Tensor | None]
"""An update's losses, and its rows' errors."""

_Input = str | tuple[str] | int
"""A batch's field, one of its extras, or the place of an option."""


class _Report(Protocol):
    @property
    def losses(self) -> Mapping[str, Tensor]: ...

    @property
    def errors(self) -> Tensor | None: ...


class _Watch(threading.local):
    recorder: "_Recorder | None" = None


_watch = _Watch()


def launch(function: Callable[..., object], *arguments: object) -> None:
    """Call it with the addresses of contiguous tensors: now, or at each replay of a recording."""
    recorder = _watch.recorder
    if recorder is None:
        function(*[a.data_ptr() if isinstance(a, Tensor) else a for a in arguments])
    else:
        values = [recorder.value(a).ctypes.data if isinstance(a, Tensor) else a for a in arguments]
        recorder.program.call(function, *values)


def defer(fill: Callable[[Array], object], shape: Sequence[int]) -> Tensor:
    """A tensor that `fill` writes: now, or afresh at each replay of a recording."""
    recorder, array = _watch.recorder, np.zeros(shape, np.float32)
    tensor = torch.from_numpy(array)
    if recorder is None:
        fill(array)
    else:
        recorder.program.call(fill, recorder.value(tensor))
    return tensor


class _Recorder(TorchDispatchMode):
    """Each tensor's storage has a twin in the program. A view of the one is a view of the other.

    Nothing is changed while recording, so the first update is a replay like all the rest. That is
    why a resumed run, which records at another step, still gives the same bits.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.program = Program()
        self._operations = Operations(self.program)
        self._twins: dict[int, Array] = {}
        self._alive: list[Tensor] = []  # so that no address is used twice
        self.read: set[int] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would take over a second to import it

    def bind(self, tensor: Tensor, value: Array) -> None:
        """A tensor with new storage holds this."""
        storage, shape = tensor.untyped_storage(), tuple(tensor.shape)
        if tensor.dtype not in (torch.float32, torch.int64, torch.bool) or not tensor.numel():
            raise Unsupported(f"a tensor of {tensor.dtype}, or an empty one")
        self._alive.append(tensor)
        if tensor.is_contiguous():
            self._twins[storage.data_ptr()] = self.program.dense(value, value.shape).reshape(-1)
        else:
            self._twins[storage.data_ptr()] = self.program.new([tensor.numel()])
            self.program.copy(self.value(tensor), value.reshape(shape))

    def value(self, tensor: Tensor) -> Array:
        storage = tensor.untyped_storage()
        address = storage.data_ptr()
        if address not in self._twins:  # older than the recording, as weights are: its own twin
            if tensor.dtype is not torch.float32 or not address:
                raise Unsupported(f"a constant of {tensor.dtype}")
            self.program.kept.append(storage)
            memory = (ctypes.c_float * (storage.nbytes() // 4)).from_address(address)
            self._twins[address] = np.ctypeslib.as_array(memory)
        self.read.add(address)
        steps = [4 * step for step in tensor.stride()]
        start = 4 * int(tensor.storage_offset())
        return np.ndarray(tuple(tensor.shape), np.float32, self._twins[address], start, steps)

    def _convert(self, argument: Nested) -> Nested:
        if isinstance(argument, list | tuple):
            return [self._convert(part) for part in argument]
        return self.value(argument) if isinstance(argument, Tensor) else argument

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if func.is_view or name == "_unsafe_view":
            return func(*args, **kwargs)
        operation = getattr(self._operations, name.strip("_"), None)
        arguments = self._convert(args)
        options = {key: self._convert(value) for key, value in kwargs.items()}
        try:
            inspect.signature(operation).bind(*arguments, **options)  # type: ignore[arg-type]
        except TypeError:
            raise Unsupported(str(func)) from None
        assert operation is not None
        value = operation(*arguments, **options)
        if name.endswith("_"):
            self.program.copy(arguments[0], value)
            return args[0]
        result = func(*args, **kwargs)
        self.bind(result, value)
        return result


class _Tape:
    def __init__(
        self, update: Callable[..., _Report], batch: Batch, options: Sequence[bool | float]
    ) -> None:
        recorder = _Recorder()
        program = recorder.program
        given: dict[_Input, Tensor] = {}

        def stand_in(key: _Input, like: Nested) -> Nested:
            if isinstance(like, bool | tuple | dict) or not np.prod(np.shape(like)):
                return like  # a switch, or nothing that a tape reads
            given[key] = torch.zeros(tuple(np.shape(like)), dtype=torch.float32)
            recorder.bind(given[key], program.new(np.shape(like)))
            return given[key]

        fields = {name: stand_in(name, getattr(batch, name)) for name in _FIELDS}
        extras = {name: stand_in((name,), part) for name, part in batch.extras.items()}
        numbers = [stand_in(index, option) for index, option in enumerate(options)]
        _watch.recorder = recorder
        try:
            with recorder:
                report = update(Batch(**fields, extras=extras), *numbers)
        finally:
            _watch.recorder = None

        losses, errors = report.losses, report.errors
        results = [recorder.value(part) for part in (*losses.values(), errors) if part is not None]
        self._results = Operations(program).cat(
            [program.dense(x, x.shape).ravel() for x in results]
        )
        self._names, self._has_errors = list(losses), errors is not None
        used = {k: recorder.value(t) for k, t in given.items() if t.data_ptr() in recorder.read}
        self._fields = [(key, twin) for key, twin in used.items() if isinstance(key, str)]
        self._extras = [(key[0], twin) for key, twin in used.items() if isinstance(key, tuple)]
        self._numbers = [(key, twin) for key, twin in used.items() if isinstance(key, int)]
        self._calls, self._kept = program.calls(), program.kept

    def replay(self, batch: Batch, options: Sequence[bool | float]) -> Outcome:
        for name, twin in self._fields:
            twin[...] = getattr(batch, name)
        for name, twin in self._extras:
            twin[...] = batch.extras[name]
        for index, twin in self._numbers:
            twin[...] = options[index]
        for call in self._calls:
            call()
        results, count = self._results.copy(), len(self._names)
        losses = {name: torch.from_numpy(results[i, ...]) for i, name in enumerate(self._names)}
        return losses, torch.from_numpy(results[count:]) if self._has_errors else None


class Tapes:
    """An agent's tapes: one for each size of batch, and each setting of the update's switches."""

    def __init__(self, obstacle: str | None = None) -> None:
        self.is_off, self.obstacle = obstacle is not None, obstacle
        """Why there are to be none; or else, why an update turned out to have none."""
        self._weights: list[Tensor] = []
        self._made_for: tuple[object, ...] = ()
        self._tapes: dict[tuple[int, ...], _Tape | None] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Tapes, (
            self.obstacle if self.is_off else None,
        )  # a copy of the agent has its weights elsewhere

    def keep_current(self, settings: object, weights: Callable[[], list[Tensor]]) -> None:
        """Drop the tapes if the settings were replaced, or a weight's memory has moved."""
        if self._made_for != (settings, *map(Tensor.data_ptr, self._weights)):
            self._tapes, self._weights = {}, weights()
            self._made_for = (settings, *map(Tensor.data_ptr, self._weights))

    def run(
        self, update: Callable[..., _Report], batch: Batch, options: Sequence[bool | float]
    ) -> Outcome | None:
        """`update(batch, *options)` for an encoded batch, or None if it cannot be taped."""
        key = (len(batch.weight), *[option for option in options if type(option) is bool])
        if key not in self._tapes:
            if len(self._tapes) >= MAX_TAPES:
                del self._tapes[next(iter(self._tapes))]
            try:
                self._tapes[key] = _Tape(update, batch, options)
            except Unsupported as error:
                self._tapes[key] = None
                self.obstacle = f"the compiler lacks an operation that the update uses ({error})"
        tape = self._tapes[key]
        return None if tape is None else tape.replay(batch, options)
