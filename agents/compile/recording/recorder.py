"""Watching torch's operations as they run, and writing a program that does the same."""

import contextlib
import ctypes
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from rlbuf.core.data import Array, Nested

from .. import trees
from ..cpu.backend import Linker
from ..cpu.threads import Table
from ..native import address
from ..operations import Call, Operation, Storage, View
from .arithmetic import EXACT
from .builder import MAX_INTEGER, Builder, Unsupported, require
from .guard import READS, TensorGuard, unguarded
from .layers import Layers

_NARROW = (torch.float32, torch.bool, torch.uint8, torch.int8, torch.int16)
"""float32 holds each of their values."""
WIDE = (torch.int32, torch.int64)
_VIEWS = {"unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
_CONSTANTS = {"zeros", "ones", "full", "empty", "empty_strided", "arange", "linspace", "eye"}
_SHAPED = {*(f"{n}_like" for n in _CONSTANTS), *(f"new_{n}" for n in _CONSTANTS)}
"""Constants that take their form from a tensor."""
_CONSTANTS |= {"scalar_tensor", *_SHAPED}
_WITH_EMPTIES = ("cat", "clone", "to_copy", "native_batch_norm")
_BY_NUMBERS = {"lt", "gt", "le", "ge", "eq", "ne", "masked_fill"}
_READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_one_at_a_time = threading.RLock()
_active: ContextVar["Recorder | None"] = ContextVar("recorder", default=None)
active_recorder = _active.get


def is_recording() -> bool:
    return _active.get() is not None


def operand(values: Tensor | Array, name: str = "") -> View:
    """Contiguous memory, for `launch`. An array is state that outlasts the recording."""
    size = values.numel() if isinstance(values, Tensor) else values.size
    if (recorder := _active.get()) is None:
        return View(Storage("state", size, values), 0, (size,), (1,))
    recorder.hold(trees.tensors(values))
    recorder.note(name, values if isinstance(values, Tensor) else address(values))
    builder = recorder.builder
    twin = recorder.twin(values) if isinstance(values, Tensor) else builder.declare(values, "state")
    view = builder.view(twin)
    view.storage.name = name or view.storage.name
    return view


def launch(*operations: Operation) -> None:
    """Carry them out: now, or at each replay."""
    if (recorder := _active.get()) is None:
        return Table(list(map((linker := Linker({})).line, operations)), linker)()
    recorder.launches += 1
    for op in operations:
        recorder.note(type(op).__name__, [x for x in vars(op).values() if type(x) is not View])
    recorder.builder.change()
    return recorder.builder.operations.extend(operations)


def defer(fill: Callable[[Array], object], shape: Sequence[int]) -> Tensor:
    """A tensor that `fill` writes: now, or afresh before each replay of a recording."""
    array = np.zeros(shape, np.float32)
    if (recorder := _active.get()) is None:
        fill(array)
        return torch.from_numpy(array)
    recorder.builder.declare(array.reshape(-1), "state", "noise")
    bind = functools.partial(functools.partial, fill)
    recorder.draws.append(Call("draw", bind, [], [recorder.builder.view(array)]))
    return recorder.own(torch.from_numpy(array), array)


@contextlib.contextmanager
def unfused() -> Iterator[None]:
    """Without oneDNN, which would hide an LSTM's cells."""
    fuses = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(fuses)


def are_exact(values: Array) -> bool:
    """Whether float32 holds these whole numbers."""
    return not values.size or bool(-MAX_INTEGER <= values.min() <= values.max() <= MAX_INTEGER)


def _with(change: Callable[[Tensor], object], value: Nested) -> Nested:
    return trees.changed(value, torch.is_tensor, change)


def _are_alike(numbers: Sequence[object], dtype: torch.dtype) -> bool:
    """Whether they mean in float32 what they do beside a tensor of this type."""
    if dtype is torch.float32:
        return True
    low, high = (-MAX_INTEGER, MAX_INTEGER) if dtype in WIDE else (0, 1)
    return all(low <= x <= high and x == int(x) for x in numbers if isinstance(x, int | float))


def _place(tensor: Tensor) -> tuple[int, tuple[int, ...], tuple[int, ...], int]:
    storage = tensor.untyped_storage().data_ptr()
    return storage, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _memory(tensor: Tensor, dtype: str | None = None) -> Array:
    """All of its storage."""
    storage, dtype = tensor.untyped_storage(), dtype or str(tensor.dtype).removeprefix("torch.")
    memory = (ctypes.c_byte * storage.nbytes()).from_address(storage.data_ptr())
    return np.frombuffer(memoryview(memory), dtype)


class Recorder(TorchDispatchMode):
    """A tensor's storage has a twin in the program. A view of the one is a view of the other.

    Twins are float32. Values that it might not hold, such as doubles or the results of arithmetic
    on whole numbers, stay in torch's own tensors, and torch does each operation that meets one.

    Nothing stays changed by a recording, so the first update is a replay like all the rest. That is
    why a resumed run, which records at another step, still gives the same bits.
    """

    exact = EXACT

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.builder, self.launches = Builder(), 0
        self.draws: list[Operation] = []
        """They come before the builder's operations, which can then be one run."""
        self.visits: list[Any] = []
        self.in_torch: set[str] = set()
        self.log: list[tuple[str, object]] = []
        self.outside: dict[int, Tensor] = {}
        """By storage, those that no operation made: weights and constants. With `log`, all."""
        self.held: dict[int, Tensor] = {}
        """By id, each older tensor through which those were reached."""
        self._layers = Layers(self.builder)
        self._twins: dict[int, Array] = {}
        self._made: dict[int, Tensor] = {}  # kept, like the views, so that no address is used twice
        self._views: dict[int, Tensor] = {}
        self._written: set[int] = set()
        self._serials: dict[int, int] = {}
        self._shortcuts: dict[int, tuple[object, Array]] = {}  # to results that lie otherwise
        self._before: dict[int, tuple[Array, Array]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would take over a second to import it

    @contextlib.contextmanager
    def recording(self, is_foreign: bool) -> Iterator[None]:
        with _one_at_a_time, torch.random.fork_rng([]), unfused():
            token = _active.set(self)
            try:
                with self, TensorGuard(self.visits) if is_foreign else contextlib.nullcontext():
                    yield
            finally:
                _active.reset(token)
                for memory, values in self._before.values():
                    memory[...] = values

    # Tensors and their twins

    def own(self, tensor: Tensor, twin: Array | None) -> Tensor:
        """All of a new tensor's storage is to be this contiguous array, or else to stay torch's."""
        self._made[storage := _place(tensor)[0]] = tensor
        if twin is not None:
            self._twins[storage] = twin.reshape(-1)
        return tensor

    def hold(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested:
                raise Unsupported("it uses a sparse or nested tensor, or one on another device")
            if _place(tensor)[0] not in self._made and id(tensor) not in self._views:
                self.held[id(tensor)] = tensor

    def name(self, tensor: Tensor, name: str) -> None:
        """For printing, if it is an older tensor that an operation has met."""
        if id(tensor) in self.held and (twin := self._twins.get(_place(tensor)[0])) is not None:
            self.builder.view(twin).storage.name = name

    def is_used(self, tensor: Tensor) -> bool:
        return _place(tensor)[0] in self._serials

    def is_written(self, tensor: Tensor) -> bool:
        return _place(tensor)[0] in self._written

    def has_twin(self, tensor: Tensor) -> bool:
        if not tensor.numel():
            return tensor.dtype in _NARROW + WIDE
        return tensor.dtype is torch.float32 or _place(tensor)[0] in self._twins

    def _serial(self, tensor: Tensor) -> int | None:
        if not tensor.numel():
            return None
        if (storage := _place(tensor)[0]) not in self._made:  # older than the recording
            self.outside.setdefault(storage, tensor)
            if tensor.dtype is torch.float32 and storage not in self._twins:
                self._twins[storage] = self.builder.declare(_memory(tensor), "state")
        return self._serials.setdefault(storage, len(self._serials))

    def twin(self, tensor: Tensor) -> Array:
        require(tensor.dtype in _NARROW + WIDE, f"one of its arguments is of {tensor.dtype}")
        storage, shape, steps, start = _place(tensor)
        if self._serial(tensor) is None:
            return np.zeros(shape, np.float32)
        return np.ndarray(shape, "f", self._twins[storage], 4 * start, [4 * n for n in steps])

    def value(self, tensor: Tensor) -> Array:
        twin, place = self.twin(tensor), _place(tensor)
        own, shortcut = self._shortcuts.get(place[0], (None, twin))
        return shortcut if own == place else twin

    def _bind(self, tensor: Tensor, value: Array | None, is_its_own: bool = False) -> None:
        """A tensor with new storage holds this. `is_its_own` says that nothing else does."""
        builder, size = self.builder, tensor.untyped_storage().nbytes() // tensor.element_size()
        if value is not None:
            value = builder.reshape(value, tensor.shape)
            is_plain = tensor.is_contiguous() and value.flags.c_contiguous and value.size == size
            if is_its_own and is_plain:
                self.own(tensor, value)
                return
        twin = self.twin(self.own(tensor, builder.new([size])))
        if value is not None:
            builder.copy(twin, value)  # which a pass drops, if the shortcut serves every reader
            if is_its_own:
                self._shortcuts[_place(tensor)[0]] = _place(tensor), value

    def _bind_constant(self, tensor: Tensor) -> None:
        if not tensor.numel():
            return
        is_small = tensor.dtype in WIDE and are_exact(_memory(tensor))
        if not (is_small or tensor.dtype in _NARROW):
            self.leave_to_torch(tensor.clone().detach, (), tensor)
            return
        values = _memory(tensor).astype("f")
        constant = values[:1].copy() if (values == values[0]).all() else values
        self.own(tensor, self.builder.copy(self.builder.new([len(values)]), constant))

    def _keep(self, tensor: Tensor) -> None:
        """To undo what is about to be done to it, if it outlasts the recording."""
        storage = _place(tensor)[0]
        if storage in self.outside and storage not in self._before:
            self._before[storage] = (memory := _memory(tensor, "uint8")), memory.copy()
        self._written.add(storage)

    def _changed(self, tensors: Sequence[Tensor]) -> None:
        for tensor in filter(self.has_twin, tensors):
            self._shortcuts.pop(_place(tensor)[0], None)
            self.builder.change(self.twin(tensor))

    def note(self, name: object, arguments: object) -> None:
        described = _with(lambda x: (self._serial(x), x.dtype, _place(x)[1:]), arguments)
        self.log.append((str(name), repr(described)))

    # Operations

    def __torch_dispatch__(
        self, func: Any, types: object, args: Nested = (), kwargs: Nested = None
    ) -> object:
        with unguarded():
            return self._record(func, args, kwargs or {})

    def _record(self, func: Any, args: Sequence[Nested], kwargs: Mapping[str, object]) -> object:
        name, given = func.overloadpacket.__name__.strip("_"), trees.tensors((args, kwargs))
        if name == "lift_fresh" and args[0].untyped_storage().resizable():  # not from `from_numpy`
            self.log.append(("a constant", _memory(args[0], "uint8").tobytes()))
            self._bind_constant(args[0])
        self.hold(given)
        reshapes = torch.Tag.inplace_view in func.tags
        if is_view := func.is_view or name in _VIEWS or reshapes:
            is_plain = name not in ("resize", "resize_as", "set", "conj", "neg_view")
            is_plain = is_plain and not (reshapes and id(args[0]) in self.held)
            result = func(*args, **kwargs) if is_plain else None
            if is_plain and all(view.dtype is args[0].dtype for view in trees.tensors(result)):
                self._views |= {id(view): view for view in trees.tensors(result)}
                return result
        is_plain_index = name == "index" and all(t.dtype is torch.int64 for t in given[1:])
        reads = _READING & set(func.tags) and not is_plain_index
        if is_view or reads or kwargs.get("generator") or func.namespace != "aten":
            raise Unsupported(READS if name == "local_scalar_dense" else f"it uses {name}")
        self.note(func, (args, kwargs))
        if name in _CONSTANTS and len(given) == (name in _SHAPED):
            result = func(*args, **kwargs)
            self._bind_constant(result.zero_() if "empty" in name else result)
            return result

        schema = func._schema.arguments
        named = dict(zip((a.name for a in schema), args, strict=False)) | dict(kwargs)
        written = trees.tensors([named[a.name] for a in schema if a.alias_info])
        for tensor in given if "batch_norm" in name else written:  # which does not declare it
            self._keep(tensor)
        places, result = list(map(_place, written)), func(*args, **kwargs)
        gives_number = any(isinstance(x, int | float) for x in trees.leaves(result))
        if gives_number or "pack_padded" in name or places != list(map(_place, written)):
            raise Unsupported(f"it uses {name}")
        try:
            self._lower(name, args, kwargs, result, written)
        except Unsupported:
            self.in_torch.add(name)
            self.leave_to_torch(func, args, result, written, kwargs)
        return result

    def _lower(
        self, name: str, args: Nested, kwargs: Nested, result: Nested, written: list[Tensor]
    ) -> None:
        given, results = trees.tensors((args, kwargs)), trees.tensors(result)
        if getattr(result, "dtype", None) is torch.bool:
            name = name.replace("bitwise", "logical")
        require(all(map(self.has_twin, given)))
        is_exact = name in self.exact or (name == "sum" and args[0].dtype is torch.bool)
        allowed = _NARROW + WIDE if is_exact else (torch.float32,)
        require(all(tensor.dtype in allowed for tensor in results))
        require(name not in _BY_NUMBERS or _are_alike(args[1:], args[0].dtype))
        require(name in _WITH_EMPTIES or all(map(Tensor.numel, given + results)))
        arguments, options = _with(self.value, (args, kwargs))
        lowered: Any = getattr(self._layers, name, None)
        try:
            inspect.signature(lowered).bind(*arguments, **options)
        except TypeError:
            raise Unsupported from None
        older = len(self.builder.temporaries)
        values = lowered(*arguments, **options)
        if written:
            self.builder.copy(self.twin(result), self.builder.reshape(values, result.shape))
            self._changed(written)
            return
        made = self.builder.temporaries[older:]
        pairs = zip(result, values, strict=True) if type(values) is tuple else [(result, values)]
        for tensor, value in pairs:
            if tensor is not None and value is not None and tensor.numel():
                self._bind(tensor, value, any(value.base is memory for memory in made))

    def leave_to_torch(
        self,
        function: Callable[..., object],
        arguments: Nested,
        result: Nested = None,
        written: Sequence[Tensor] = (),
        options: Mapping[str, object] | None = None,
    ) -> None:
        """Each replay calls it, to fill tensors like the new ones of `result`, and `written`."""
        for tensor in written:
            if tensor.dtype in WIDE and tensor.numel() and self.has_twin(tensor):
                self._give_up_twin(tensor)
        arguments = arguments, options or {}
        given, build = trees.tensors(arguments), trees.builder(arguments, torch.is_tensor)
        changed = [at for at, tensor in enumerate(given) if any(tensor is t for t in written)]
        results = enumerate(trees.tensors(result))
        made = {at: x for at, x in results if x.numel() and not any(x is t for t in written)}
        for tensor in made.values():
            self._bind(tensor, None) if tensor.dtype in _NARROW else self.own(tensor, None)
        dtypes = [tensor.dtype for tensor in given]

        def make(*linked: Array | Tensor) -> Callable[[], None]:
            views = [x if isinstance(x, Tensor) else torch.from_numpy(x) for x in linked]
            targets = views[len(dtypes) :] + [views[at] for at in changed]

            def run() -> None:
                inputs = list(map(Tensor.to, views, dtypes))
                args, kwargs = build(iter(inputs))
                found = trees.tensors(function(*args, **kwargs))
                sources = [found[at] for at in places] + [inputs[at] for at in changed]
                for target, source in zip(targets, sources, strict=True):
                    if target is not source:
                        target.copy_(source)

            return run

        places, name = list(made), getattr(function, "__name__", "").split(".")[0].lstrip("_")
        inputs, outputs = (
            [self.builder.view(self.twin(x)) if self.has_twin(x) else x.detach() for x in own]
            for own in (given, made.values())
        )
        self.builder.operations.append(Call(name, make, inputs, outputs))
        self.builder.change()
        self._changed(written)

    def _give_up_twin(self, tensor: Tensor) -> None:
        """From here on its storage is torch's, as what is written there may be too large."""
        memory, twin = _memory(tensor), self._twins.pop(storage := _place(tensor)[0])
        self._shortcuts.pop(storage, None)
        self._serial(tensor)
        bind = functools.partial(functools.partial, np.copyto, memory, casting="unsafe")
        self.builder.change()
        self.builder.operations.append(Call("to_integers", bind, [self.builder.view(twin)], []))
