"""Replaying torch code without torch.

A small update spends most of its time between operations: in Python, in torch's dispatcher and in
autograd. Yet it does the same every time. So `recording` watches it once, gradients and all, and
writes a `program` of `operations`; `passes` rewrite that; and `cpu` links it into calls to kernels,
on fixed memory. That is a tape, and it then stands in for the code.
"""

from .cpu.threads import using_threads
from .inference import Inference
from .recording.builder import Unsupported
from .recording.guard import asked, unguarded
from .recording.recorder import active_recorder, defer, is_recording, launch, operand
from .recording.visits import Visit, through_visits
from .tapes import Tapes
from .watchers import BrokenRule, Wiring

__all__ = [
    "BrokenRule", "Inference", "Tapes", "Unsupported", "Visit", "Wiring", "active_recorder",
    "asked", "defer", "is_recording", "launch", "operand", "through_visits", "unguarded",
    "using_threads",
]  # fmt: skip
