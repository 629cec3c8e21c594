"""A network's forward pass as tapes, from arrays to arrays: for acting."""

import threading
from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np
import torch

from rlbuf.core.data import Array, Nested, map_leaves
from rlbuf.core.data.calls import needs
from rlbuf.core.data.nest import arrays_of

from .recording.builder import Unsupported, require
from .recording.guard import Guard
from .recording.recorder import is_recording
from .tapes import Recording, Tape, make_tape

_MOST_ROWS = 256
_Use = tuple[list[tuple[int, Array]], list[Callable[[], object]], list[Array]]
"""Of a tape, for some of its rows: where the inputs go, its calls, and where the results come."""


def _key(data: Sequence[Array]) -> object:
    return data[0].shape if len(data) == 1 else tuple([array.shape for array in data])


class Inference:
    """For functions whose rows do not affect each other, and that draw nothing.

    Rows are padded to a power of two, so that a few tapes serve every count. Threads may share it.
    """

    def __init__(self, watched: Sequence[object] = ()) -> None:
        """`watched` are the objects that users' code may change, if there is any."""
        self.watched, self.has_users_code = watched, False
        self._lock = threading.Lock()
        self._tapes: dict[object, Tape] = {}
        self._uses: dict[object, _Use] = {}
        self._rooms: list[Array] = []

    def _tape(self, function: Callable[..., Nested], inputs: Nested) -> Tape:
        def record(guard: Guard) -> Recording:
            recording = Recording(function, inputs, guard, self.watched)
            recorder = recording.recorder
            if recorder.draws or any(map(recorder.is_written, recorder.outside.values())):
                raise Unsupported("it draws noise or changes a tensor, which padding would alter")
            return recording

        tape = make_tape(record, self._rooms)
        if tape.has_users_code:
            self.has_users_code = True
            tape.check(record)
        return tape

    def first_changed(self) -> str | None:
        """Of the attributes and variables that its tapes read."""
        changes = (tape.reads.first_changed() for tape in [*self._tapes.values()] if tape.reads)
        return next(filter(None, changes), None)

    def may_use(self, network: torch.nn.Module) -> bool:
        used = {t.untyped_storage().data_ptr() for x in self._tapes.values() for t in x.outside}
        own = {t.untyped_storage().data_ptr() for t in network.parameters()}
        return not own or bool(own & used)

    def _use(self, key: object, function: Callable[..., Nested], inputs: Nested) -> _Use:
        require(not is_recording(), "it calls infer")
        rows = len(arrays_of(inputs)[0])
        if type(inputs[0]) is np.ndarray and inputs[0].ndim < 2:
            raise ValueError(f"the network takes (rows, features), not {inputs[0].shape}")

        def pad(x: Array) -> Array:
            shape = 1 << (rows - 1).bit_length(), *x.shape[1:]
            return np.zeros(shape, np.float32 if x.dtype.kind == "f" else x.dtype)

        padded = map_leaves(pad, inputs)
        if (shapes := tuple(array.shape for array in arrays_of(padded))) not in self._tapes:
            with torch.inference_mode(False), torch.no_grad():
                self._tapes[shapes] = self._tape(function, padded)
        tape = self._tapes[shapes]
        twins = [(place, twin[:rows]) for place, twin, _ in tape.inputs]
        outputs = [tape.outputs[span].reshape(shape)[:rows] for span, shape in tape.spans]
        return self._uses.setdefault(key, (twins, tape.calls, outputs))

    def __call__(self, function: Callable[..., Nested], inputs: Nested) -> list[Array]:
        """The results of `function(*inputs)`. It must be the same function, on the same weights."""
        data = inputs if len(inputs) == 1 and type(inputs[0]) is np.ndarray else arrays_of(inputs)
        if len(data[0]) <= _MOST_ROWS:
            return self._run(function, inputs, data)
        starts = range(0, len(data[0]), _MOST_ROWS)
        chunks = [
            self._run(function, inputs, [x[at : at + _MOST_ROWS] for x in data]) for at in starts
        ]
        return list(map(np.concatenate, zip(*chunks, strict=True)))

    def _run(
        self, function: Callable[..., Nested], inputs: Nested, data: Sequence[Array]
    ) -> list[Array]:
        """On `data`, which are some rows of the inputs."""
        key = _key(data)
        with self._lock:
            if (use := self._uses.get(key)) is None:
                use = self._use(key, function, map_leaves(itemgetter(slice(len(data[0]))), inputs))
            for place, twin in use[0]:
                twin[...] = data[place]
            for call in use[1]:
                call()
            return list(map(np.ndarray.copy, use[2]))

    def bound(self, inputs: Nested) -> tuple[dict[int, Array], Tape, Array]:
        """Of the call just made on them: where each goes, its tape, and where the result comes."""
        data = arrays_of(inputs)
        needs(len(data[0]) <= _MOST_ROWS)
        twins, calls, outputs = self._uses[_key(data)]
        return dict(twins), next(x for x in self._tapes.values() if x.calls is calls), outputs[0]
