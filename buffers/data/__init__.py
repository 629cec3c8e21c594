"""The data types. This is all that `rlbuf.agents` and `rlbuf.envs` know of buffers."""

from .batch import Batch, Steps
from .nest import Array, Nested, State, leaves, map_leaves
from .schema import Field, Schema

__all__ = ["Array", "Batch", "Field", "Nested", "Schema", "State", "Steps", "leaves", "map_leaves"]
