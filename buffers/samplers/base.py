"""What a sampler is, and the plainest one."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from rlbuf.core.data import Array, State, kernel

from ..intrinsics import random_word
from ..parts import Part
from ..storage.store import Store


@dataclass(eq=False)
class Sampler(Part):
    """Chooses slots. A subclass is a dataclass that defines `probabilities`, at the least.

    Arrays and numbers that `start` sets on the object are saved with the buffer. All randomness
    must come from `self.rng`.
    """

    role = "sampler"
    uses_errors: ClassVar[bool] = True
    """False lets the training loop skip `update`."""

    rows: ClassVar[Store]
    """To `read`, and to follow by `predecessors` and `successors`. It is not to be changed."""
    rng: ClassVar[np.random.Generator]

    def bind(self, rows: Store, rng: np.random.Generator) -> None:
        """Called by the buffer, once its rows exist."""
        vars(self).update(rows=rows, rng=rng)
        self.start()

    def start(self) -> None:
        """Allocate state for `self.rows.capacity` slots. Called again after each `clear`."""

    def add(self, slots: Array) -> None:
        """These slots have new rows, oldest first. The array is only valid during the call."""

    def update(self, slots: Array, errors: Array) -> None:
        """Absolute errors, finite and float64, for distinct live slots."""

    def rescore(self, name: str) -> None:
        """The field `name` has been rewritten for every row."""

    def probabilities(self) -> Array:
        """Each live slot's chance of being drawn."""
        raise NotImplementedError(f"{type(self).__name__} must define probabilities()")

    def beta_at(self, progress: float) -> float | None:
        """The exponent of the importance weights when this share of a run is done, if any."""
        return None

    def draw(self, count: int, beta: float | None) -> tuple[Array, Array | None]:
        """Slots, and their weights or None for all ones. This default takes time in the rows."""
        return self.rng.choice(len(self.rows), count, p=self.probabilities()), None

    def epoch(self, batch_size: int) -> Iterator[tuple[Array, Array | None]]:
        """Draws that add up to as many rows as the buffer holds."""
        for start in range(0, len(self.rows), batch_size):
            yield self.draw(min(batch_size, len(self.rows) - start), None)

    def state(self) -> State:
        settings = {field.name for field in dataclasses.fields(self) if field.init}
        return {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in vars(self).items()
            if name not in settings and isinstance(value, np.ndarray | np.generic | int | float)
        }

    def restore(self, state: State) -> None:
        """Called after `start`, with the rows in place."""
        vars(self).update(state)


def unsaved(sampler: Sampler) -> list[str]:
    """The attributes that `state` has to leave out, unless a subclass sees to them."""
    if type(sampler).state is not Sampler.state:
        return []
    return [
        f"{name} (a {type(value).__name__})"
        for name, value in vars(sampler).items()
        if name not in {"rows", "rng", *sampler.state(), *sampler.describe()}
        and not (callable(value) or isinstance(value, str | tuple | None))
    ]


def saved_array(state: State, name: str, dtype: DTypeLike, length: int) -> Array:
    """An array from a saved state, checked because kernels will trust it."""
    array = state[name]
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.shape != (length,):
        raise ValueError(f"the sampler's {name} does not match the rows")
    return array


def saved_order(state: State, length: int) -> Array:
    order = saved_array(state, "order", np.int32, length)
    if not np.array_equal(np.sort(order), np.arange(length)):
        raise ValueError("the sampler's order does not hold each row once")
    return order


def uniform_slots(rng: np.random.Generator, count: int, size: int) -> Array:
    # Quicker than rng.integers. The product stays below size, as random() < 1.
    return (rng.random(count) * size).astype(np.int64)


@kernel
def shuffle(rng: np.random.Generator, order: Array) -> None:
    """As `rng.permutation`, with no branch on a rejected draw, which makes it thrice as quick."""
    for at in range(len(order)):
        order[at] = at
    last, mask = len(order) - 1, (1 << 32) - 1
    while last > 0:
        while mask >> 1 >= last:
            mask >>= 1
        drawn = random_word(rng) & mask
        other = min(drawn, last)
        order[last], order[other] = order[other], order[last]
        last -= drawn <= last


@dataclass(eq=False)
class Uniform(Sampler):
    """Every row is equally likely; under PPO, plain shuffled epochs."""

    kind = "uniform"
    uses_errors = False

    def probabilities(self) -> Array:
        return np.full(len(self.rows), 1 / len(self.rows))

    def draw(self, count: int, beta: float | None) -> tuple[Array, Array | None]:
        return uniform_slots(self.rng, count, len(self.rows)), None

    def epoch(self, batch_size: int) -> Iterator[tuple[Array, Array | None]]:
        shuffle(self.rng, order := np.empty(len(self.rows), np.int64))
        for start in range(0, len(order), batch_size):
            yield order[start : start + batch_size], None
