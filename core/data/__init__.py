"""The data types, and the kernel decorator."""

from .batch import MASK, OBSERVATION, Batch, Steps
from .extras import PROPENSITY
from .jit import kernel
from .nest import Array, Nested, State, leaves, map_leaves
from .schema import Field, Schema

__all__ = [
    "MASK",
    "OBSERVATION",
    "PROPENSITY",
    "Array",
    "Batch",
    "Field",
    "Nested",
    "Schema",
    "State",
    "Steps",
    "kernel",
    "leaves",
    "map_leaves",
]
