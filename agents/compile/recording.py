"""Watching torch's operations as they run, and writing a program that does the same."""

import contextlib
import ctypes
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rlbuf.buffers.data import Array, Nested

from . import trees
from .layers import Layers
from .native import Routine
from .operations import EXACT
from .program import MAX_INTEGER, Program, Unsupported, aligned, as_number
from .threads import Table

_DTYPES = (
    torch.float32,
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
)
_VIEWS = {"unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
_CONSTANTS = {"zeros", "ones", "full", "empty", "empty_strided", "arange", "linspace", "eye"}
_CONSTANTS |= {
    "scalar_tensor",
    *(f"{n}_like" for n in _CONSTANTS),
    *(f"new_{n}" for n in _CONSTANTS),
}
_READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_READS = "it reads a tensor's value in Python"
_one_at_a_time = threading.RLock()


class _Watch(threading.local):
    recorder: "Recorder | None" = None


_watch = _Watch()


def is_recording() -> bool:
    return _watch.recorder is not None


def launch(routine: Routine, *arguments: Tensor | Array | float, work: int = 0) -> None:
    """Call it on contiguous memory, of which it writes the first: now, or at each replay."""
    if (recorder := _watch.recorder) is None:
        numbers = (x.data_ptr() if isinstance(x, Tensor) else as_number(x) for x in arguments)
        return Table([[routine.address, False, *numbers]]).execute()
    recorder.launches += 1
    recorder.note(
        f"the step {routine.name}",
        [as_number(x) if type(x) is np.ndarray else x for x in arguments],
    )
    recorder.program.change()
    recorder.program.emit(routine, *_with(recorder.twin, arguments), work=work)
    return None


def defer(fill: Callable[[Array], object], shape: Sequence[int]) -> Tensor:
    """A tensor that `fill` writes: now, or afresh before each replay of a recording."""
    array = np.zeros(shape, np.float32)
    if (recorder := _watch.recorder) is None:
        fill(array)
        return torch.from_numpy(array)
    recorder.fills.append(functools.partial(fill, array))
    return recorder.own(torch.from_numpy(array), array)


def check_integers(values: Array) -> None:
    if values.size and not -MAX_INTEGER <= values.min() <= values.max() <= MAX_INTEGER:
        raise Unsupported(f"it uses whole numbers above {MAX_INTEGER:,}")


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(getattr(Layers(Program()), name, None))  # type: ignore[arg-type]


def _with(change: Callable[[Tensor], object], value: Nested) -> Nested:
    return trees.changed(value, torch.is_tensor, change)


def _tensors(value: Nested) -> list[Tensor]:
    return list(filter(torch.is_tensor, trees.leaves(value)))


class _Guard(TorchFunctionMode):
    """Against what users may do to a tensor with no operation being dispatched."""

    def __torch_function__(
        self, func: Nested, types: Nested, args: Nested = (), kwargs: Nested = None
    ) -> Nested:
        name = getattr(func, "__name__", "")
        if name in ("numpy", "tolist", "__array__"):
            raise Unsupported(_READS)
        if name == "backward" or (name == "__set__" and func.__self__.__name__ != "requires_grad"):
            raise Unsupported("it calls backward, or assigns to a tensor's data or grad")
        return func(*args, **(kwargs or {}))


def _place(tensor: Tensor) -> tuple[int, tuple[int, ...], tuple[int, ...], int]:
    storage = tensor.untyped_storage().data_ptr()
    return storage, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _memory(tensor: Tensor) -> Array:
    """All of its storage."""
    storage, dtype = tensor.untyped_storage(), str(tensor.dtype).removeprefix("torch.")
    return np.frombuffer(
        memoryview((ctypes.c_byte * storage.nbytes()).from_address(storage.data_ptr())), dtype
    )


class Recorder(TorchDispatchMode):
    """Each tensor's storage has a twin in the program. A view of the one is a view of the other.

    Nothing stays changed by a recording, so the first update is a replay like all the rest. That is
    why a resumed run, which records at another step, still gives the same bits.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.program, self.launches = Program(), 0
        self.fills: list[Callable[[], object]] = []
        self.returns: list[Callable[[], object]] = []
        """The calls to make before the program's, and those to make after."""
        self.in_torch: set[str] = set()
        self.log: list[tuple[str, object]] = []
        self.outside: list[Tensor] = []
        """Those that no operation made: weights and constants. With `log`, all that was done."""
        self._layers = Layers(self.program)
        self._twins: dict[int, Array] = {}
        self._written: set[int] = set()
        self._serials: dict[int, int] = {}
        self._shortcuts: dict[int, tuple[object, Array]] = {}  # to results that lie otherwise
        self._alive: list[Tensor] = []  # so that no address is used twice
        self._before: dict[int, tuple[Array, Array]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would take over a second to import it

    @contextlib.contextmanager
    def recording(self, is_foreign: bool) -> Iterator[None]:
        with _one_at_a_time, torch.random.fork_rng([]):
            fuses = torch._C._get_mkldnn_enabled()
            torch._C._set_mkldnn_enabled(False)  # which would hide an LSTM's cells
            _watch.recorder = self
            try:
                with self, _Guard() if is_foreign else contextlib.nullcontext():
                    yield
            finally:
                _watch.recorder = None
                torch._C._set_mkldnn_enabled(fuses)
                for memory, values in self._before.values():
                    memory[...] = values

    # Tensors and their twins

    def own(self, tensor: Tensor, twin: Array) -> Tensor:
        """All of a new tensor's storage is to be this contiguous array."""
        self._alive.append(tensor)
        self._twins[_place(tensor)[0]] = twin.reshape(-1)
        return tensor

    def is_used(self, tensor: Tensor) -> bool:
        return _place(tensor)[0] in self._serials

    def is_written(self, tensor: Tensor) -> bool:
        return _place(tensor)[0] in self._written

    def twin(self, tensor: Tensor) -> Array:
        if tensor.dtype not in _DTYPES or not tensor.is_cpu or tensor.layout != torch.strided:
            raise Unsupported(f"it uses a tensor of {tensor.dtype}, or a sparse one")
        storage, shape, steps, start = _place(tensor)
        if not tensor.numel():
            return np.zeros(shape, np.float32)
        if storage not in self._twins:  # older than the recording, as weights are
            self.outside.append(tensor)
            twin = memory = _memory(tensor)
            if tensor.dtype is not torch.float32:
                check_integers(memory)
                twin = aligned(len(memory))
                self.fills.append(functools.partial(np.copyto, twin, memory))
            self.own(tensor, twin)
        self._serials.setdefault(storage, len(self._serials))
        return np.ndarray(
            shape, np.float32, self._twins[storage], 4 * start, [4 * n for n in steps]
        )

    def value(self, tensor: Tensor) -> Array:
        twin, place = self.twin(tensor), _place(tensor)
        own, shortcut = self._shortcuts.get(place[0], (None, twin))
        return shortcut if own == place else twin

    def _bind(self, tensor: Tensor, value: Array | None, is_its_own: bool = False) -> Array:
        """A tensor with new storage holds this. `is_its_own` says that nothing else does."""
        program, size = self.program, tensor.untyped_storage().nbytes() // tensor.element_size()
        if value is not None:
            value = program.reshape(value, tensor.shape)
            if (
                is_its_own
                and tensor.is_contiguous()
                and value.flags.c_contiguous
                and value.size == size
            ):
                return self.twin(self.own(tensor, value))
        twin = self.twin(self.own(tensor, program.new([size])))
        if value is not None:
            program.copy(twin, value)  # which linking drops, if the shortcut serves every reader
            if is_its_own:
                self._shortcuts[_place(tensor)[0]] = _place(tensor), value
        return twin

    def _bind_constant(self, tensor: Tensor) -> None:
        values = _memory(tensor)
        if tensor.dtype is not torch.float32:
            check_integers(values)
        is_even = bool((values == values[0]).all())
        constant = (
            np.broadcast_to(values[:1].astype("f"), len(values)) if is_even else values.astype("f")
        )
        self.own(tensor, self.program.copy(self.program.new([len(values)]), constant))

    def _keep(self, tensor: Tensor) -> None:
        """To undo what is about to be done to it, if it outlasts the recording."""
        storage = _place(tensor)[0]
        if storage not in self._before and any(_place(t)[0] == storage for t in self.outside):
            self._before[storage] = _memory(tensor), _memory(tensor).copy()
            if tensor.dtype is not torch.float32:
                twin = self._twins[storage]
                self.returns.append(functools.partial(np.copyto, _memory(tensor), twin, "unsafe"))
        self._written.add(storage)

    def note(self, name: object, arguments: object) -> None:
        def described(tensor: Tensor) -> object:
            return self.twin(tensor).shape, self._serials.get(_place(tensor)[0]), _place(tensor)[2:]

        self.log.append((str(name), repr(_with(described, arguments))))

    # Operations

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Nested] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        name, kwargs = func.overloadpacket.__name__.strip("_"), kwargs or {}
        if name == "lift_fresh" and args[0].untyped_storage().resizable() and args[0].numel():
            self.log.append(
                ("a constant", _memory(args[0]).tobytes())
            )  # from `torch.tensor`, and not `from_numpy`
            self._bind_constant(args[0])
        is_view = func.is_view or name in _VIEWS or torch.Tag.inplace_view in func.tags
        if is_view and name not in ("resize", "set") and func is not torch.ops.aten.view.dtype:
            return func(*args, **kwargs)
        given = _tensors((args, kwargs))
        is_plain_index = name == "index" and all(t.dtype is torch.int64 for t in given[1:])
        if is_view or "generator" in kwargs or (_READING & set(func.tags) and not is_plain_index):
            reads = name == "local_scalar_dense"
            raise Unsupported(_READS if reads else f"it uses {name}")
        self.note(func, (args, kwargs))
        if name in _CONSTANTS:
            result = func(*args, **kwargs)
            if result.numel():
                self._bind_constant(result.zero_() if "empty" in name else result)
            return result

        named = dict(zip((a.name for a in func._schema.arguments), args, strict=False)) | dict(
            kwargs
        )
        writes = (a.name for a in func._schema.arguments if a.alias_info and a.alias_info.is_write)
        written = _tensors([named[key] for key in writes])
        for tensor in given if "batch_norm" in name else written:  # which does not declare it
            self._keep(tensor)
        result = func(*args, **kwargs)
        try:
            self._lower(name, args, kwargs, result, written)
        except Unsupported:
            self.in_torch.add(name)
            self._leave_to_torch(func, (args, kwargs), result, written)
        for tensor in written:
            self._shortcuts.pop(_place(tensor)[0], None)
            self.program.change(self.twin(tensor))
        return result

    def _lower(
        self, name: str, args: Nested, kwargs: Nested, result: Nested, written: list[Tensor]
    ) -> None:
        results = list(result) if isinstance(result, tuple) else [result]
        if getattr(result, "dtype", None) is torch.bool:
            name = name.replace("bitwise", "logical")
        operation = getattr(self._layers, name, None)
        arguments, options = _with(self.value, (args, kwargs))
        try:
            _signature(name).bind(*arguments, **options)
        except TypeError:
            raise Unsupported from None
        is_exact = name in EXACT or (name == "sum" and args[0].dtype is torch.bool)
        if not is_exact and any(t is not None and t.dtype is not torch.float32 for t in results):
            raise Unsupported
        assert operation is not None
        older = len(self.program.temporaries)
        values = operation(*arguments, **options)
        if written:
            self.program.copy(self.twin(result), self.program.reshape(values, result.shape))
            return
        made = self.program.temporaries[older:]
        for tensor, value in zip(
            results, values if type(values) is tuple else [values], strict=True
        ):
            if tensor is not None and tensor.numel():
                self._bind(tensor, value, any(value.base is memory for memory in made))

    def _leave_to_torch(
        self, func: OpOverload, arguments: Nested, result: Nested, written: list[Tensor]
    ) -> None:
        given, build = _tensors(arguments), trees.builder(arguments, torch.is_tensor)
        dtypes = [tensor.dtype for tensor in given]
        changed = [at for at, tensor in enumerate(given) if any(tensor is t for t in written)]
        made = {
            at: self._bind(tensor, None)
            for at, tensor in enumerate(_tensors(result))
            if tensor.numel() and not any(tensor is t for t in written)
        }

        def make(*linked: Array) -> Callable[[], None]:
            views = list(map(torch.from_numpy, linked))
            targets = views[len(dtypes) :] + [views[at] for at in changed]

            def run() -> None:
                inputs = list(map(Tensor.to, views, dtypes))
                args, kwargs = build(iter(inputs))
                found = _tensors(func(*args, **kwargs))
                sources = [found[at] for at in made] + [inputs[at] for at in changed]
                for target, source in zip(targets, sources, strict=True):
                    if source.dtype is torch.int64 and source.abs().max() > MAX_INTEGER:
                        raise OverflowError(
                            f"{func} gave whole numbers above {MAX_INTEGER:,}, which a compiled "
                            "update cannot hold. Set train.backend: torch."
                        )
                    target.copy_(source)

            return run

        self.program.call(make, *map(self.twin, given), *made.values())
