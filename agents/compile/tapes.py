"""Functions as tapes: one for each form that their arguments take."""

import enum
import functools
import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.core.data import Array, Nested
from rlbuf.core.data.calls import Calls, needs

from . import trees
from .cpu.backend import link
from .cpu.threads import Table
from .native import aligned
from .operations import Call, View
from .passes import optimised
from .program import Program
from .recording.builder import MAX_INTEGER, Unsupported, require
from .recording.guard import Guard, is_library
from .recording.recorder import WIDE, Recorder, are_exact
from .watchers import BrokenRule, Reads, Wiring

MAX_TAPES = 16
_CHECK_EVERY = 4096
_SWITCHES = (type(None), bool, np.bool_, str, enum.Enum, nn.Module, nn.Parameter)
_NEW: Nested = object()
Method = Callable[..., object]


def is_data(value: object) -> bool:
    return type(value) in (np.ndarray, Tensor, *trees.NUMBERS)


def as_tensor(value: Nested) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float32 if isinstance(value, float) else None)


def _weights(owner: object) -> Iterator[tuple[str, Tensor]]:
    for name, part in getattr(owner, "__dict__", {}).items():
        if isinstance(part, nn.Module):
            yield from (*part.named_parameters(name), *part.named_buffers(name))
        elif isinstance(part, Tensor):
            yield name, part


class Recording:
    """`function(*arguments)`, watched once. Its arrays and numbers come to it as tensors."""

    def __init__(
        self,
        function: Callable[..., object],
        arguments: Nested,
        guard: Guard,
        watched: Sequence[object],
        names: Sequence[str] = (),
    ) -> None:
        self.recorder = recorder = Recorder()
        for leaf in trees.leaves(arguments):
            is_switch = isinstance(leaf, _SWITCHES) or hasattr(leaf, "minimize")
            require(is_data(leaf) or is_switch, f"it is given a {type(leaf).__name__}")
            if type(leaf) is Tensor and leaf.requires_grad:
                raise Unsupported("one of its arguments needs a gradient")
        titled = zip(arguments, itertools.chain(names, itertools.repeat("x")), strict=False)
        paths = [path for own in titled for path, leaf in trees.named(*own) if is_data(leaf)]
        data = list(filter(is_data, trees.leaves(arguments)))
        copies = (as_tensor(x.copy() if type(x) is np.ndarray else x) for x in data)
        given = [x.clone(memory_format=torch.contiguous_format) for x in copies]
        twins = [aligned(tensor.numel()).reshape(tensor.shape) for tensor in given]
        for name, tensor, twin in zip(paths, given, twins, strict=True):
            recorder.builder.declare(twin.reshape(-1), "input", name)
            recorder.own(tensor, twin)
        self.reads, self.is_watched = Reads(), bool(watched)
        with self.reads.watching(watched), recorder.recording(is_foreign=self.is_watched):
            self.result = guard.run(function, trees.builder(arguments, is_data)(iter(given)))
        self.reads.follow(watched, guard.codes)
        self.has_users_code = bool(guard.codes)

        self.results = [own for own in trees.named(self.result, "out") if torch.is_tensor(own[1])]
        for leaf in (results := trees.leaves(self.result)):
            kind = getattr(leaf, "dtype", type(leaf).__name__)
            is_plain = isinstance(leaf, int | float | str | None)
            require(is_plain or kind is torch.float32, f"it returns a {kind}")
        shared = {t.untyped_storage().data_ptr() for t in data if type(t) is Tensor}
        require(shared.isdisjoint(recorder.outside), "it also reads an argument as an attribute")
        recorder.note("return", results)
        self.inputs = [
            (place, twin, given[place].dtype in WIDE)
            for place, twin in enumerate(twins)
            if twin.size and recorder.is_used(given[place])
        ]
        arrays = [(at, twin) for at, twin, _ in self.inputs if type(data[at]) not in trees.NUMBERS]
        self.written = [(at, twin) for at, twin in arrays if recorder.is_written(given[at])]
        if not all(recorder.has_twin(given[place]) for place, _ in self.written):
            raise Unsupported("it changes whole numbers in one of its arguments")


Record = Callable[[Guard], Recording]


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.requires_grad


class Tape:
    """It keeps alive all the memory that it uses, whatever becomes of the tensors that had it."""

    def __init__(self, recording: Recording, rooms: list[Array], owner: object = None) -> None:
        recorder, builder = recording.recorder, recording.recorder.builder
        for name, tensor in _weights(owner):
            recorder.name(tensor, name)
        ends = [0, *itertools.accumulate(tensor.numel() for _, tensor in recording.results)]
        self.outputs, self.spans, outputs = aligned(ends[-1]), [], []
        for (name, tensor), span in zip(recording.results, map(slice, ends, ends[1:]), strict=True):
            own = builder.declare(np.asarray(self.outputs[span].data), "output", name)
            builder.copy(own := own.reshape(tensor.shape), recorder.value(tensor))
            self.spans.append((span, own.shape))
            outputs.append(builder.view(own))
        inputs = [builder.view(twin) for _, twin, _ in recording.inputs]
        self.program = Program(inputs, optimised(recorder.draws + builder.operations), outputs)
        self.inputs, self.calls = recording.inputs, link(self.program.operations, rooms)
        self._log, self.in_torch = recorder.log, recorder.in_torch
        self.outside = [tensor.detach() for tensor in recorder.outside.values()]
        self._held = list(recorder.held.values())
        self._forms = list(map(_form, self._held))
        self._build = trees.builder(recording.result, torch.is_tensor)
        self._written = recording.written
        self.replays = 0
        self.reads = recording.reads if recording.is_watched else None
        self.has_users_code = recording.has_users_code
        self._ready: list[tuple[Array, Nested]] = []

    def __str__(self) -> str:
        return str(self.program)

    def has_moved(self) -> bool:
        """Whether a tensor that it uses has been rebound, as by `tensor.data = other`."""
        return self._forms != list(map(_form, self._held))

    def is_due(self) -> bool:
        """For its code to run again in torch: at calls 2 to 5, then 9, 17 and so on."""
        count = self.replays
        return count > 0 and (count < 4 or count.bit_count() == 1 or not count % _CHECK_EVERY)

    def check(self, record: Record) -> None:
        """Run its code again, and raise `BrokenRule` at the first thing that it does otherwise."""
        try:
            found = self._difference(record(Guard()).recorder)
        except Unsupported as error:
            found = str(error)
        if self.reads and (name := self.reads.first_changed()):
            raise BrokenRule(f"changes {name} in Python, which a replay would not do")
        if found:
            raise BrokenRule(f"did other things in call {self.replays + 1:,}: {found}")

    def _difference(self, recorder: Recorder) -> str | None:
        for now, then in itertools.zip_longest(recorder.log, self._log, fillvalue=("end", "")):
            if now != then:
                return f"{now[0]} is not as it was"
        pairs = zip(recorder.outside.values(), self.outside, strict=True)
        is_same = all(a.data_ptr() == b.data_ptr() or torch.equal(a, b) for a, b in pairs)
        return None if is_same else "it uses another tensor"

    def replay(self, data: Sequence[Nested]) -> Nested:
        for place, twin, is_integer in self.inputs:
            value = data[place]
            twin[...] = value = value.numpy() if type(value) is Tensor else value
            if is_integer and not are_exact(np.asarray(value)):
                raise Unsupported(f"it is given whole numbers above {MAX_INTEGER:,}")
        for call in self.calls:
            call()
        for place, twin in self._written:
            np.asarray(data[place])[...] = twin
        self.replays += 1
        row, result = self._ready.pop() if self._ready else self._make_ready()
        row[...] = self.outputs
        return result

    def bind(self, calls: Calls, rng: np.random.Generator) -> None:
        """What `replay` does once its `named_inputs` are filled. Its draws are from `rng`."""
        draws = [op for op in self.program.operations if isinstance(op, Call)]
        needs(not (self.reads or self._written) and all(op.name == "draw" for op in draws))
        for op in draws:
            calls.draw(rng, cast(View, op.outputs[0]).storage.memory)
        for table in self.calls[len(draws) :]:
            cast(Table, table).bind(calls)

    def named_inputs(self) -> dict[str, Array]:
        pairs = zip(self.program.inputs, self.inputs, strict=True)
        return {view.storage.name: twin for view, (_, twin, _) in pairs}

    def span_of(self, name: str) -> slice | None:
        """Of a result in `outputs`."""
        pairs = zip(self.program.outputs, self.spans, strict=True)
        return next((span for view, (span, _) in pairs if view.storage.name == name), None)

    def result(self, name: str) -> Tensor | None:
        """A flat copy of one of its latest replay's."""
        return None if (span := self.span_of(name)) is None else torch.tensor(self.outputs[span])

    def report(self) -> Nested:
        """All that its latest replay returned."""
        parts = (torch.tensor(self.outputs[span].reshape(shape)) for span, shape in self.spans)
        return self._build(parts)

    def _make_ready(self) -> tuple[Array, Nested]:
        """Results for the next calls to fill. Made together, their tensors cost far less."""
        count = max(1, min(self.replays, 64, 2**16 // (self.outputs.size + 1)))
        rows = np.empty((count, self.outputs.size), np.float32)
        columns = [
            torch.from_numpy(rows[:, span].reshape(count, *shape)).unbind()
            for span, shape in self.spans
        ]
        parts = zip(rows, *columns, strict=True)
        self._ready = [(row, self._build(iter(tensors))) for row, *tensors in parts]
        return self._ready.pop()


def make_tape(record: Record, rooms: list[Array], owner: object = None) -> Tape:
    """A fault here costs only speed: if it is the code's own, torch will meet it too."""
    guard = Guard()
    try:
        return Tape(record(guard), rooms, owner)
    except BrokenRule as error:
        if guard.codes:
            raise
        raise Unsupported(f"it {error.fault}") from None
    except Exception as error:
        raise Unsupported(f"recording it raised {error!r}") from None


class Tapes:
    """An agent's. `wire` tells of its networks, and `watched` of what users' code may change."""

    def __init__(
        self,
        obstacle: str | None = None,
        wire: Callable[[Nested], Wiring] = lambda owner: Wiring([]),
        watched: Callable[[Nested], Sequence[object]] = lambda owner: (),
    ) -> None:
        self.is_off, self.obstacle = obstacle is not None, obstacle
        """Why there are to be none; or else, why an update turned out to have none."""
        self.gave_up = False
        """Whether they are off for what has happened since the start."""
        self.in_torch: set[str] = set()
        """What torch does inside them."""
        self.calls = self._recordings = 0
        self.latest: Tape | None = None
        """That of the latest call, if it had one."""
        self._wire, self._watched = wire, watched
        self._wiring: Wiring | None = None
        self._settings: object = None
        self._names: Sequence[str] = ()  # of the latest call's arguments, for printing
        self._rooms: list[Array] = []
        self._tapes: dict[tuple[object, ...], Tape | None] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """A copy of the agent has its weights elsewhere."""
        return Tapes, (self.obstacle if self.is_off else None, self._wire, self._watched)

    def __str__(self) -> str:
        """One for each form of the arguments so far."""
        tapes = "\n\n".join(str(tape) for tape in self._tapes.values() if tape)
        return tapes or f"No tape: {self.obstacle or 'there has been no compiled update'}."

    def forget(self) -> None:
        self._wiring = None

    def holds(self, tape: Tape, owner: Nested) -> bool:
        """Whether `run` would still replay it."""
        is_same = (
            self._wiring and owner.settings is self._settings and not self._wiring.has_changed()
        )
        return bool(is_same) and tape in self._tapes.values()

    def give_up(self, reason: str) -> None:
        self.is_off, self.gave_up, self.obstacle, self._tapes = True, True, reason, {}

    def _record(self, method: Method, owner: object, arguments: Nested, guard: Guard) -> Recording:
        if self._wiring is not None and self._wiring.has_hooks:
            raise Unsupported("one of its layers or weights has a hook")
        function = functools.partial(method, owner)
        recording = Recording(function, arguments, guard, self._watched(owner), self._names)
        if not recording.recorder.launches and any(x.requires_grad for _, x in recording.results):
            raise BrokenRule(
                "returns a tensor whose gradient would be lost: minimise it, or detach it"
            )
        return recording

    def _is_restless(self, tape: Tape | None) -> bool:
        """Recording again is always right, and now and then it is no loss."""
        self._recordings += 1
        is_brief = tape is not None and tape.replays == 1 and self._recordings > 4 + self.calls / 2
        return is_brief or self._recordings > 2 * MAX_TAPES + self.calls / 20

    def _fault(self, tape: Tape | None, owner: object, is_rewired: bool) -> str | None:
        """What keeps calling for a new tape. Our own agents' arguments settle down."""
        if tape is not None and tape.reads and (name := tape.reads.first_changed()):
            if tape.has_users_code:
                raise BrokenRule(f"reads {name}, which keeps changing")
            return f"{name} keeps changing"
        if tape is not None or is_rewired:
            return "its settings, layers or tensors keep being replaced"
        return "its arguments keep changing their form" if self._watched(owner) else None

    def run(
        self, method: Method, owner: Nested, arguments: Nested, names: Sequence[str] = ()
    ) -> Nested:
        """`method(owner, *arguments)`; or `NotImplemented`, with nothing done, if torch must."""
        settings, wiring = getattr(owner, "settings", None), self._wiring
        if is_rewired := wiring is None or settings is not self._settings or wiring.has_changed():
            self._tapes, self._wiring, self._settings = {}, self._wire(owner), settings
        data: list[Nested] = []
        form: list[object] = [method]
        trees.flatten(arguments, data, form)
        self.calls, self._names, self.latest = self.calls + 1, names, None
        try:
            tape = self._tapes.get(key := tuple(form), _NEW)
        except TypeError:  # an argument that cannot be hashed, which recording will name
            tape = self._tapes.get(key := (method,), _NEW)
        if tape is None:
            return NotImplemented
        try:
            if tape is _NEW or (tape.reads and (tape.reads.first_changed() or tape.has_moved())):
                old = self._tapes.pop(key, None)
                if self._is_restless(old) and (fault := self._fault(old, owner, is_rewired)):
                    self.give_up(fault)
                    return NotImplemented
                if len(self._tapes) >= MAX_TAPES:
                    del self._tapes[next(iter(self._tapes))]
                record = functools.partial(self._record, method, owner, arguments)
                try:
                    tape = self._tapes[key] = make_tape(record, self._rooms, owner)
                except Unsupported:
                    self._tapes[key] = None
                    raise
                self.in_torch |= tape.in_torch
            if tape.reads and tape.has_users_code and tape.is_due():
                tape.check(functools.partial(self._record, method, owner, arguments))
            self.latest = tape
            return tape.replay(data)
        except Unsupported as error:
            self.obstacle = f"the update cannot be replayed: {error}{_users_line(error)}"
            return NotImplemented


def _users_line(error: BaseException) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    own = [(x.f_code.co_name, line) for x, line in frames if not is_library(x.f_globals)]
    return f" ({own[-1][0]}, line {own[-1][1]})" if own else ""
