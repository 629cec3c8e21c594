"""Replay buffers that are right at every episode boundary. Needs only numpy and numba."""

from rlbuf.core.data import Batch, Field, Schema, Steps
from rlbuf.core.errors import FormatError

from .buffer import Buffer
from .history import History
from .samplers import LAP, PSER, Prioritized, Rank, Sampler, SumTree, TopK, Uniform
from .views import FrameStack, Hindsight, Sequence, Window

__all__ = [
    "LAP",
    "PSER",
    "Batch",
    "Buffer",
    "Field",
    "FormatError",
    "FrameStack",
    "Hindsight",
    "History",
    "Prioritized",
    "Rank",
    "Sampler",
    "Schema",
    "Sequence",
    "Steps",
    "SumTree",
    "TopK",
    "Uniform",
    "Window",
]
