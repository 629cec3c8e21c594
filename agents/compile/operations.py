"""The operations that a program is made of. They say what is done, and no back end's way to do it.

Values are float32: a truth value is 0 or 1, and a whole number is here only if that holds it
exactly. An operation writes `out`, and reads its other views.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from torch import Tensor

Role: TypeAlias = Literal["input", "output", "state", "constant", "temporary"]
Function: TypeAlias = Literal[
    "add", "subtract", "multiply", "divide", "minimum", "maximum", "less", "equal", "where", "relu",
    "relu_grad", "tanh_grad", "elu", "elu_grad", "tanh", "exp", "sqrt", "trunc", "log", "lgamma",
    "digamma", "trigamma",
]  # fmt: skip
"""An activation's `_grad` takes a gradient and the activation's result. `elu` takes a and e^a."""

BETA1, BETA2 = 0.9, 0.999
NORM_EVERY = 16  # steps between measurements of the gradient's norm, where no clipping needs it
# Adam's state, in float64: its settings, what it has counted, and what the present step uses.
LR, EPS, MAX_NORM, DECAY, STEPS, SQUARES, IS_OFF, STEP_SIZE, FLOOR, COUNT = range(10)


@dataclass(eq=False)
class Storage:
    """A run of values. Its `memory` is an array or a tensor; a back end finds a temporary's."""

    role: Role
    size: int
    memory: Any = None
    name: str = ""
    is_changed: bool = False
    """Whether values in it are written again."""


class View(NamedTuple):
    """An array in a storage. The offset and the strides count values, and a stride may be 0."""

    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def merged_axes(*views: View) -> list[tuple[int, ...]]:
    """Each axis as its length and its stride in each view: in the first's order, and merged."""
    axes = zip(views[0].shape, *(view.strides for view in views), strict=True)
    merged: list[tuple[int, ...]] = []
    for length, *steps in sorted((a for a in axes if a[0] != 1), key=lambda axis: -axis[1]):
        if merged and list(merged[-1][1:]) == [length * step for step in steps]:
            length *= merged.pop()[0]
        merged.append((length, *steps))
    return merged or [(1, *[1] * len(views))]


@dataclass
class Copy:
    out: View
    source: View


@dataclass
class Elementwise:
    """Its views have one shape, and `out` has no gaps."""

    out: View
    function: Function
    a: View
    b: View | None = None
    c: View | None = None


@dataclass
class MatMul:
    """out = function(bias + a @ b, other), summed over the axes of `a` that `out` lacks.

    So it is a convolution too, of a view of all patches. The rows of `out` have no gaps.
    """

    out: View
    a: View
    b: View
    bias: View | None = None
    """One row for all; or `out` itself, to add to that."""
    is_ordered: bool = True
    """Sums go from first to last, and `b`'s rows have no gaps. Or any way, and its columns none."""
    function: Function | None = None
    other: View | None = None
    is_sparse: bool = False
    """A hint that about half of `a` is zeros."""


@dataclass
class Argmax:
    """Along the last axis. The first of equals wins, and NaN beats all."""

    out: View
    a: View


@dataclass
class Take:
    """`gather`: out[i, j, k] = a[i, index[i, j], k]. The others are the reverse, into `out`."""

    out: View
    way: Literal["gather", "scatter", "scatter_add"]
    a: View
    index: View


@dataclass
class AdamBegin:
    """Counts a step in Adam's state, or calls it off."""

    out: View
    unless: View | None


@dataclass
class GradNorm:
    """Puts a gradient's squares in Adam's state, or `adds` them to those there."""

    out: View
    grad: View
    adds: bool


@dataclass
class AdamStep:
    out: View
    grad: View
    moments: View
    """Written too."""
    state: View


@dataclass
class Lerp:
    out: View
    towards: View
    share: float


@dataclass(eq=False)
class Call:
    """Python, which may write any operand. Only a back end that has Python can run it."""

    name: str
    bind: Callable[..., Callable[[], object]]
    """Given the inputs and then the outputs, with an array for each view, it gives what to call."""
    inputs: list[View | Tensor]
    outputs: list[View | Tensor]


Operation: TypeAlias = (
    Copy | Elementwise | MatMul | Argmax | Take | AdamBegin | GradNorm | AdamStep | Lerp | Call
)
