"""Running means and deviations."""

import numpy as np

from rlbuf.core.data import Array, kernel

CLIP = 10.0
_MEAN, _SQUARES, _SCALE, _ACTIVE = range(4)


@kernel
def _absorb(values: Array, table: Array, count: int) -> None:
    """Welford's update, which keeps its precision where the mean dwarfs the spread."""
    for row in range(len(values)):
        for column in range(table.shape[1]):
            if table[_ACTIVE, column]:
                step = values[row, column] - table[_MEAN, column]
                table[_MEAN, column] += step / (count + row + 1)
                table[_SQUARES, column] += step * (values[row, column] - table[_MEAN, column])
    if count + len(values) > 1:
        for column in range(table.shape[1]):
            if table[_ACTIVE, column]:
                variance = table[_SQUARES, column] / (count + len(values))
                floor = min(1e-8, max(variance / 100, 1e-24)) if variance else 1e-8
                table[_SCALE, column] = 1 / np.sqrt(variance + floor)


@kernel
def _standardize(values: Array, table: Array, out: Array) -> None:
    for row in range(len(values)):
        for column in range(table.shape[1]):
            score = (values[row, column] - table[_MEAN, column]) * table[_SCALE, column]
            if table[_ACTIVE, column]:
                score = CLIP if score > CLIP else -CLIP if score < -CLIP else score
            out[row, column] = score


class Moments:
    """Statistics of the columns where `active` is true. The others pass through unchanged."""

    def __init__(self, active: Array) -> None:
        self.count = 0
        self._table = np.zeros((4, len(active)))
        self._table[_SCALE], self._table[_ACTIVE] = 1, active

    @property
    def mean(self) -> Array:
        return self._table[_MEAN, :]

    @property
    def active(self) -> Array:
        return self._table[_ACTIVE, :]

    @property
    def scale(self) -> Array:
        """One over the deviation."""
        return self._table[_SCALE, :]

    def _checked(self, values: Array) -> Array:
        if values.shape[1:] != self._table.shape[1:]:
            raise ValueError(f"expected (rows, {self._table.shape[1]}), not {values.shape}")
        return np.ascontiguousarray(values, np.float64)

    def absorb(self, values: Array) -> None:
        _absorb(self._checked(values), self._table, self.count)
        self.count += len(values)

    def standardize(self, values: Array) -> Array:
        """Float32 scores, clipped to `CLIP` deviations."""
        out = np.empty(values.shape, np.float32)
        _standardize(self._checked(values), self._table, out)
        return out

    def state(self) -> dict[str, Array]:
        rows = {"mean": _MEAN, "squares": _SQUARES, "scale": _SCALE}
        return {"count": np.array([self.count])} | {n: self._table[row] for n, row in rows.items()}

    def restore(self, state: dict[str, Array]) -> None:
        self.count = int(state["count"][0])
        self._table[:_ACTIVE] = state["mean"], state["squares"], state["scale"]
