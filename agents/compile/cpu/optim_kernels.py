"""Steps of Adam and of target networks."""

import math
from typing import Any

import numpy as np

from .. import operations as ops
from ..native import doubles, floats, routine, share

_UNIT = 1024


@routine()
def begin(low: int, high: int, out: int, unless: int) -> int:
    adam = doubles(out)
    adam[ops.IS_OFF] = floats(unless)[0] if unless else 0.0
    if not adam[ops.IS_OFF]:
        adam[ops.STEPS] += 1
        correction = math.sqrt(1 - ops.BETA2 ** adam[ops.STEPS])
        adam[ops.STEP_SIZE] = adam[ops.LR] * correction / (1 - ops.BETA1 ** adam[ops.STEPS])
        adam[ops.FLOOR] = adam[ops.EPS] * correction
    return 0


@routine("reassoc", "contract")
def measure(low: int, high: int, out: int, grad: int, size: int, adds: int) -> int:
    adam, g = doubles(out), floats(grad)
    if not adam[ops.IS_OFF] and (adam[ops.MAX_NORM] or int(adam[ops.STEPS]) % ops.NORM_EVERY == 1):
        total: Any = adam[ops.SQUARES] if adds else 0.0
        for i in range(size):
            total += np.float64(g[i]) * np.float64(g[i])
        adam[ops.SQUARES] = total
    return 0


@routine()
def step(low: int, high: int, out: int, grad: int, moments: int, size: int, state: int) -> int:
    adam, (first, last) = doubles(state), share(size, _UNIT, low, high)
    w, g = floats(out + 4 * first), floats(grad + 4 * first)
    mean, square = floats(moments + 4 * first), floats(moments + 4 * (size + first))
    clip = adam[ops.MAX_NORM] / (math.sqrt(adam[ops.SQUARES]) + 1e-6)
    scale = np.float32(1.0 if not adam[ops.MAX_NORM] or clip > 1 else clip)
    rate, floor = np.float32(adam[ops.STEP_SIZE]), np.float32(adam[ops.FLOOR])
    kept = np.float32(1 - adam[ops.LR] * adam[ops.DECAY])
    zero, tiny = np.float32(0), np.float32(1e-30)
    for i in range(0 if adam[ops.IS_OFF] else last - first):
        own = g[i] * scale
        m = mean[i] + np.float32(1 - ops.BETA1) * (own - mean[i])
        v = square[i] + np.float32(1 - ops.BETA2) * (own * own - square[i])
        # A dead unit's moments decay into denormals, which some processors handle very slowly.
        mean[i] = zero if abs(m) < tiny else m
        square[i] = zero if v < tiny else v
        w[i] = w[i] * kept - rate * m / (np.sqrt(v) + floor)
    return 0


@routine()
def lerp(low: int, high: int, out: int, towards: int, size: int, share_at: int) -> int:
    (first, last), way = share(size, _UNIT, low, high), floats(share_at)[0]
    a, b = floats(out + 4 * first), floats(towards + 4 * first)
    for i in range(last - first):
        a[i] = b[i] if way == 1 else a[i] + way * (b[i] - a[i])
    return 0
