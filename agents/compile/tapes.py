"""Functions as tapes: one for each form that their arguments take."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from rlbuf.buffers.data import Array, Nested

from .linking import link
from .program import Unsupported, aligned
from .recording import Recorder, check_integers
from .rule import BrokenRule, Reads

MAX_TAPES = 16
_NUMBERS = (float, int, np.float32, np.float64, np.int64)


def _getter(kind: type) -> Callable[[object], tuple[object, ...]] | None:
    names = (
        [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    return operator.attrgetter(*names) if len(names) > 1 else None


_fields: Callable[[type], Callable[[object], tuple[object, ...]] | None] = functools.cache(_getter)


def _flatten(values: Iterable[Nested], data: list[Nested], form: list[object]) -> None:
    """`data` gains the arrays, tensors and numbers; `form` their shapes, and all else."""
    for value in values:
        kind = type(value)
        if kind is np.ndarray or kind is Tensor:
            data.append(value)
            form += value.shape, value.dtype
        elif kind is tuple or kind is list or kind is dict:
            form.append(tuple(value) if kind is dict else len(value))
            if value:
                _flatten(value.values() if kind is dict else value, data, form)
        elif kind in _NUMBERS:
            data.append(value)
            form.append(kind)
        elif fields := _fields(kind):
            form.append(kind)
            _flatten(fields(value), data, form)
        else:
            form.append(value)


def _builder(value: Nested, kinds: tuple[type, ...]) -> Callable[[Iterator[object]], Nested]:
    """What makes its like, with the next of some values in the place of each of these kinds."""
    kind = type(value)
    if isinstance(value, kinds) and (kind in kinds or kinds == (Tensor,)):
        return next
    if kind is dict:
        named = [(key, _builder(part, kinds)) for key, part in value.items()]
        return lambda values: {key: build(values) for key, build in named}
    if kind in (tuple, list):
        parts = [_builder(part, kinds) for part in value]
        return lambda values: kind([build(values) for build in parts])
    if fields := _fields(kind):
        parts = [_builder(part, kinds) for part in fields(value)]
        return lambda values: kind(*[build(values) for build in parts])
    return lambda values: value


def _tensors(value: Nested) -> list[Tensor]:
    found: list[Tensor] = []
    if isinstance(value, Tensor):
        return [value]
    parts = value.values() if type(value) is dict else value if type(value) in (tuple, list) else ()
    for part in fields(value) if (fields := _fields(type(value))) else parts:
        found += _tensors(part)
    return found


class Recording:
    """`function(*arguments)`, watched once. Its arrays and numbers come to it as tensors."""

    def __init__(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        self.recorder = recorder = Recorder()
        data: list[Nested] = []
        _flatten(arguments, data, [])
        if any(type(x) is Tensor and x.requires_grad for x in data):
            raise Unsupported("one of its arguments needs a gradient")
        arrays = [np.array(x.numpy() if type(x) is Tensor else x, order="C") for x in data]
        given = [
            torch.from_numpy(array.astype("f") if isinstance(x, float) else array)
            for x, array in zip(data, arrays, strict=True)
        ]
        twins = [aligned(array.size).reshape(array.shape) for array in arrays]
        for tensor, twin in zip(given, twins, strict=True):
            recorder.own(tensor, twin)
        arguments = _builder(arguments, (np.ndarray, Tensor, *_NUMBERS))(iter(given))
        with recorder.recording():
            self.result = function(*arguments)
        self.results = _tensors(self.result)
        if any(tensor.dtype is not torch.float32 for tensor in self.results):
            raise Unsupported("it returns a tensor that is not float32")
        recorder.note(
            "result", (self.results, _builder(self.result, (Tensor,))(itertools.repeat(0)))
        )
        self.inputs = [
            (place, twin, given[place].dtype in (torch.int32, torch.int64))
            for place, twin in enumerate(twins)
            if twin.size and recorder.is_used(given[place])
        ]

    def is_like(self, other: "Tape") -> bool:
        """Whether the code did just the same this time."""
        pairs = zip(self.recorder.outside, other.outside, strict=False)
        return self.recorder.log == other.log and all(
            a.data_ptr() == b.data_ptr() or torch.equal(a, b) for a, b in pairs
        )


class Tape:
    def __init__(self, recording: Recording, rooms: list[Array]) -> None:
        recorder, results = recording.recorder, recording.results
        ends = [0, *itertools.accumulate(tensor.numel() for tensor in results)]
        self.outputs = aligned(ends[-1])
        self.spans = [
            (slice(*span), tuple(t.shape))
            for t, span in zip(results, itertools.pairwise(ends), strict=True)
        ]
        for tensor, (span, shape) in zip(results, self.spans, strict=True):
            recorder.program.copy(self.outputs[span].reshape(shape), recorder.value(tensor))
        calls, self._kept = link(recorder.program, rooms)
        self.inputs, self.calls = recording.inputs, recorder.fills + calls
        self.log, self.outside, self.in_torch = recorder.log, recorder.outside, recorder.in_torch
        self._build, self.reads, self.replays = _builder(recording.result, (Tensor,)), Reads(), 0
        self._ready: list[tuple[Array, Nested]] = []

    def replay(self, data: Sequence[Nested]) -> Nested:
        for place, twin, is_integer in self.inputs:
            value = data[place]
            twin[...] = value = value.numpy() if type(value) is Tensor else value
            if is_integer:
                check_integers(np.asarray(value))
        for call in self.calls:
            call()
        self.replays += 1
        row, result = self._ready.pop() if self._ready else self._make_ready()
        row[...] = self.outputs
        return result

    def _make_ready(self) -> tuple[Array, Nested]:
        """Results for the next calls to fill. Made together, their tensors cost far less."""
        count = max(1, min(self.replays, 64, 2**16 // (self.outputs.size + 1)))
        rows = np.empty((count, self.outputs.size), np.float32)
        columns = [
            torch.from_numpy(rows[:, span].reshape(count, *shape)).unbind()
            for span, shape in self.spans
        ]
        self._ready = [
            (row, self._build(own[at] for own in columns)) for at, row in enumerate(rows)
        ]
        return self._ready.pop()


class Tapes:
    """An agent's. `watched` are the objects of users' code, which is checked against the rule."""

    def __init__(self, obstacle: str | None = None, watched: Sequence[object] = ()) -> None:
        self.is_off, self.obstacle, self.watched = obstacle is not None, obstacle, watched
        """Why there are to be none; or else, why an update turned out to have none."""
        self.in_torch: set[str] = set()
        """The operations that torch does inside them."""
        self.has_run = False
        self._rooms: list[Array] = []
        self._weights: list[Tensor] = []
        self._made_for: tuple[object, ...] = ()
        self._tapes: dict[tuple[object, ...], Tape | None] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {
            "_tapes": {},
            "_weights": [],
            "_rooms": [],
        }  # a copy has its weights elsewhere

    def forget(self) -> None:
        self._made_for = ()

    def keep_current(
        self, settings: object, owner: object, weights: Callable[[object], list[Tensor]]
    ) -> None:
        """Drop the tapes if the settings were replaced, or a weight was moved or frozen."""
        if self._made_for != (settings, [(w.data_ptr(), w.requires_grad) for w in self._weights]):
            self._tapes, self._weights = {}, weights(owner)
            self._made_for = (settings, [(w.data_ptr(), w.requires_grad) for w in self._weights])

    def _record(
        self, function: Callable[..., object], arguments: Nested, reads: Reads
    ) -> Recording:
        with reads.watching(self.watched):
            return Recording(function, arguments)

    def _tape(self, function: Callable[..., object], arguments: Nested) -> Tape:
        recording = self._record(function, arguments, reads := Reads())
        if not recording.recorder.launches and any(t.requires_grad for t in recording.results):
            raise BrokenRule(
                "returns a loss that it has not minimised, whose gradient is then lost"
            )
        tape = Tape(recording, self._rooms)
        tape.reads = reads
        self.in_torch |= tape.in_torch
        return tape

    def run(self, method: Callable[..., object], owner: object, arguments: Nested) -> Nested:
        """`method(owner, *arguments)`; or `NotImplemented`, with nothing done, if torch must."""
        data: list[Nested] = []
        form: list[object] = [method]
        _flatten(arguments, data, form)
        key = tuple(form)
        try:
            if (tape := self._tapes.get(key, _NEW)) is _NEW:
                if len(self._tapes) >= MAX_TAPES:
                    del self._tapes[next(iter(self._tapes))]
                tape = self._tapes[key] = self._tape(functools.partial(method, owner), arguments)
            if tape is None:
                return NotImplemented
            if self.watched:
                tape.reads.check()
                # The code runs again in torch at calls 2, 3, 4, 5, 9, 17 and so on.
                is_due = tape.replays and (tape.replays < 4 or math.log2(tape.replays).is_integer())
                function = functools.partial(method, owner)
                if is_due and not self._record(function, arguments, Reads()).is_like(tape):
                    raise BrokenRule(
                        f"did other things in call {tape.replays + 1:,} than in its first"
                    )
            self.has_run = True
            return tape.replay(data)
        except Unsupported as error:
            self._tapes[key], self.obstacle = None, f"the update cannot be replayed: {error}"
            return NotImplemented


_NEW: Nested = object()
