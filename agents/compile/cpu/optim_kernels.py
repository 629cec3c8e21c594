"""Steps of Adam and of target networks."""

import math
from typing import Any

import numpy as np

from ..native import doubles, floats, longs, routine, share

BETA1, BETA2 = 0.9, 0.999
NORM_EVERY = 16  # steps between measurements of the gradient's norm, where no clipping needs it

# An optimiser's numbers, in float64: its settings, its state, and what the present step uses.
SETTINGS = ("lr", "eps", "max_grad_norm", "weight_decay")
LR, EPS, MAX_NORM, DECAY, STEPS, SQUARES, IS_OFF, STEP_SIZE, FLOOR, COUNT = range(10)
_UNIT = 1024


@routine()
def begin(line: int, low: int, high: int) -> int:
    """Takes the numbers, and a truth value that calls the step off, or 0."""
    numbers, unless = doubles(longs(line)[0]), longs(line)[1]
    numbers[IS_OFF] = floats(unless)[0] if unless else 0.0
    if not numbers[IS_OFF]:
        numbers[STEPS] += 1
        correction = math.sqrt(1 - BETA2 ** numbers[STEPS])
        numbers[STEP_SIZE] = numbers[LR] * correction / (1 - BETA1 ** numbers[STEPS])
        numbers[FLOOR] = numbers[EPS] * correction
    return 0


@routine("reassoc", "contract")
def measure(line: int, low: int, high: int) -> int:
    """Takes the numbers, a gradient, its size, and whether to add its squares to those before."""
    x = longs(line)
    numbers, grad = doubles(x[0]), floats(x[1])
    if not numbers[IS_OFF] and (numbers[MAX_NORM] or int(numbers[STEPS]) % NORM_EVERY == 1):
        total: Any = numbers[SQUARES] if x[3] else 0.0
        for i in range(x[2]):
            total += np.float64(grad[i]) * np.float64(grad[i])
        numbers[SQUARES] = total
    return 0


@routine()
def descend(line: int, low: int, high: int) -> int:
    """Takes weights, their gradient, moments and count; and the numbers."""
    x = longs(line)
    numbers, (first, last) = doubles(x[4]), share(x[3], _UNIT, low, high)
    w, g = floats(x[0] + 4 * first), floats(x[1] + 4 * first)
    mean, square = floats(x[2] + 4 * first), floats(x[2] + 4 * (x[3] + first))
    clip = numbers[MAX_NORM] / (math.sqrt(numbers[SQUARES]) + 1e-6)
    scale = np.float32(1.0 if not numbers[MAX_NORM] or clip > 1 else clip)
    size, floor = np.float32(numbers[STEP_SIZE]), np.float32(numbers[FLOOR])
    kept = np.float32(1 - numbers[LR] * numbers[DECAY])
    zero, tiny = np.float32(0), np.float32(1e-30)
    for i in range(0 if numbers[IS_OFF] else last - first):
        grad = g[i] * scale
        m = mean[i] + np.float32(1 - BETA1) * (grad - mean[i])
        v = square[i] + np.float32(1 - BETA2) * (grad * grad - square[i])
        # A dead unit's moments decay into denormals, which some processors handle very slowly.
        mean[i] = zero if abs(m) < tiny else m
        square[i] = zero if v < tiny else v
        w[i] = w[i] * kept - size * m / (np.sqrt(v) + floor)
    return 0


@routine()
def follow(line: int, low: int, high: int) -> int:
    """Takes a target's weights, its source's, their count, and the share of the way to move."""
    x = longs(line)
    (first, last), step = share(x[2], _UNIT, low, high), np.float32(doubles(line)[3])
    a, b = floats(x[0] + 4 * first), floats(x[1] + 4 * first)
    for i in range(last - first):
        a[i] = b[i] if step == 1 else a[i] + step * (b[i] - a[i])
    return 0
