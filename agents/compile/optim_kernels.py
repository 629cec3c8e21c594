"""Compiled steps for Adam and for target networks.

Tensors arrive as addresses of contiguous float32 memory, which `optim.py` has checked.
"""

import numpy as np

from rlbuf.buffers.data import kernel

from .addresses import floats


@kernel
def sum_of_squares(address: int, count: int) -> float:
    values = floats(address)
    a = b = c = d = 0.0  # four chains, so that one addition need not wait for the last
    for i in range(0, count - 3, 4):
        a += np.float64(values[i]) ** 2
        b += np.float64(values[i + 1]) ** 2
        c += np.float64(values[i + 2]) ** 2
        d += np.float64(values[i + 3]) ** 2
    for i in range(count - count % 4, count):
        a += np.float64(values[i]) ** 2
    return a + b + c + d


BETA1, BETA2 = 0.9, 0.999


@kernel
def adam_step(
    weights: int,
    grads: int,
    moments: int,
    count: int,
    grad_scale: float,
    step_size: float,
    eps: float,
) -> None:
    """One Adam step. `moments` is (2, count); the caller folds in the bias corrections."""
    w, g = floats(weights), floats(grads)
    mean, square = floats(moments), floats(moments + 4 * count)
    scale, size, floor = np.float32(grad_scale), np.float32(step_size), np.float32(eps)
    zero, tiny = np.float32(0), np.float32(1e-30)
    for i in range(count):
        grad = g[i] * scale
        m = mean[i] + np.float32(1 - BETA1) * (grad - mean[i])
        v = square[i] + np.float32(1 - BETA2) * (grad * grad - square[i])
        # A dead unit's moments decay into denormals, which some processors handle very slowly.
        mean[i] = zero if abs(m) < tiny else m
        square[i] = zero if v < tiny else v
        w[i] -= size * m / (np.sqrt(v) + floor)


@kernel
def follow(own: int, theirs: int, count: int, share: float) -> None:
    """Move this share of the way, and with a share of 1, exactly."""
    a, b, step = floats(own), floats(theirs), np.float32(share)
    for i in range(count):
        a[i] = b[i] if step == 1 else a[i] + step * (b[i] - a[i])


@kernel
def shrink(address: int, count: int, factor: float) -> None:
    values, share = floats(address), np.float32(factor)
    for i in range(count):
        values[i] *= share
