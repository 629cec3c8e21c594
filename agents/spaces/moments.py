"""Running means and deviations."""

import numpy as np

from rlbuf.core.data import Array, kernel
from rlbuf.core.data.calls import Calls

CLIP = 10.0


@kernel
def _absorb(
    values: Array, count: int, active: Array, mean: Array, squares: Array, scale: Array
) -> int:
    """Welford's update, which keeps its precision where the mean dwarfs the spread."""
    for row in range(len(values)):
        for column in range(len(active)):
            if active[column]:
                step = values[row, column] - mean[column]
                mean[column] += step / (count + row + 1)
                squares[column] += step * (values[row, column] - mean[column])
    for column in range(len(active)):
        if active[column] and count + len(values) > 1:
            variance = squares[column] / (count + len(values))
            floor = min(1e-8, max(variance / 100, 1e-24)) if variance else 1e-8
            scale[column] = 1 / np.sqrt(variance + floor)
    return count + len(values)


@kernel
def _standardize(
    values: Array, active: Array, mean: Array, scale: Array, clip: float, out: Array
) -> None:
    for row in range(len(values)):
        for column in range(len(active)):
            score = (values[row, column] - mean[column]) * scale[column]
            if active[column]:
                score = clip if score > clip else -clip if score < -clip else score
            out[row, column] = score


class Moments:
    """Statistics of the columns where `active` is true. The others pass through unchanged."""

    clip = CLIP

    def __init__(self, active: Array) -> None:
        self.count, self.active = 0, active.astype(bool)
        self.mean, self.squares = np.zeros((2, len(active)))
        self.scale = np.ones(len(active))
        """One over the deviation."""

    def _checked(self, values: Array) -> Array:
        if values.shape[1:] != self.active.shape:
            raise ValueError(f"expected (rows, {len(self.active)}), not {values.shape}")
        return np.ascontiguousarray(values, np.float64)

    def absorb(self, values: Array) -> None:
        arrays = self.active, self.mean, self.squares, self.scale
        self.count = _absorb(self._checked(values), self.count, *arrays)

    def bind(self, calls: Calls, values: Array, out: Array, absorbs: bool) -> None:
        if absorbs:
            count, arrays = (
                calls.cells(self, "count")[0, ...],
                (self.mean, self.squares, self.scale),
            )
            calls.add(_absorb, values, count, self.active, *arrays, into=count)
        calls.add(_standardize, values, self.active, self.mean, self.scale, self.clip, out)

    def standardize(self, values: Array) -> Array:
        """Float32 scores, clipped to `clip` deviations."""
        out = np.empty(values.shape, np.float32)
        _standardize(self._checked(values), self.active, self.mean, self.scale, self.clip, out)
        return out

    def state(self) -> dict[str, Array]:
        count = np.array([self.count])
        return {"count": count, "mean": self.mean, "squares": self.squares, "scale": self.scale}

    def restore(self, state: dict[str, Array]) -> None:
        self.count = int(state["count"][0])
        for name in ("mean", "squares", "scale"):
            getattr(self, name)[:] = state[name]
