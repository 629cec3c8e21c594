"""Replaying torch code without torch.

A small update spends most of its time between operations: in Python, in torch's dispatcher and in
autograd. Yet it does the same operations every time. So `recording` watches it once, gradients and
all; `operations` and `layers` turn each into steps of a `program`; and `linking` makes of those a
table of calls to the kernels, on fixed memory. That is a tape, and it then stands in for the code.
"""

from .guard import asked
from .inference import Inference
from .recording import active_recorder, defer, is_recording, launch
from .rule import BrokenRule
from .tapes import Tapes
from .threads import using_threads

__all__ = [
    "BrokenRule",
    "Inference",
    "Tapes",
    "active_recorder",
    "asked",
    "defer",
    "is_recording",
    "launch",
    "using_threads",
]
