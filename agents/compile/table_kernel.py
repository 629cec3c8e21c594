"""The loop that carries out a table of small operations on float32 memory."""

import math
from typing import Any

import numpy as np

from rlbuf.buffers.data import Array, kernel

from .addresses import floats

# Elementwise, on `count` contiguous values of a, b and c.
ADD, SUBTRACT, MULTIPLY, DIVIDE, LEAST, MOST, BELOW, EQUAL, WHERE, EXP, LOG, TRUNCATE = range(12)
# On `count` contiguous rows of `width` values in a. For TAKE and PUT, b has a column for each row.
SUM, ARGMAX, TAKE, PUT = range(12, 16)
# Of (`count`, `width`, `depth`) values, by the steps that follow: three for out, three for a.
COPY = 16

COLUMNS = 14
"""The operation; the addresses of out, a, b and c; count, width and depth; and COPY's steps."""


@kernel
def execute(table: Array) -> bool:
    """False if an index was out of range. Addresses and sizes are trusted."""
    one, zero = np.float32(1), np.float32(0)
    for line in range(len(table)):
        code, count, width = table[line, 0], table[line, 5], table[line, 6]
        out, a = floats(table[line, 1]), floats(table[line, 2])
        b, c = floats(table[line, 3]), floats(table[line, 4])
        if code == COPY:
            out_i, out_j, out_k = table[line, 8], table[line, 9], table[line, 10]
            a_i, a_j, a_k = table[line, 11], table[line, 12], table[line, 13]
            for i in range(count):
                for j in range(width):
                    to, of = i * out_i + j * out_j, i * a_i + j * a_j
                    for k in range(table[line, 7]):
                        out[to + k * out_k] = a[of + k * a_k]
        elif code == ADD:
            for i in range(count):
                out[i] = a[i] + b[i]
        elif code == SUBTRACT:
            for i in range(count):
                out[i] = a[i] - b[i]
        elif code == MULTIPLY:
            for i in range(count):
                out[i] = a[i] * b[i]
        elif code == DIVIDE:
            for i in range(count):
                out[i] = a[i] / b[i]
        elif code == LEAST:  # a NaN on either side comes through, as in torch
            for i in range(count):
                out[i] = a[i] if (a[i] < b[i]) | (a[i] != a[i]) else b[i]
        elif code == MOST:
            for i in range(count):
                out[i] = a[i] if (a[i] > b[i]) | (a[i] != a[i]) else b[i]
        elif code == BELOW:
            for i in range(count):
                out[i] = one if a[i] < b[i] else zero
        elif code == EQUAL:
            for i in range(count):
                out[i] = one if a[i] == b[i] else zero
        elif code == WHERE:
            for i in range(count):
                yes, no = b[i], c[i]
                out[i] = yes if a[i] != zero else no
        elif code == EXP:
            for i in range(count):
                out[i] = math.exp(a[i])
        elif code == LOG:
            for i in range(count):
                out[i] = math.log(a[i])
        elif code == TRUNCATE:
            for i in range(count):
                out[i] = np.trunc(a[i])
        elif code == SUM:
            for i in range(count):
                total: Any = 0.0
                for j in range(i * width, (i + 1) * width):
                    total += a[j]
                out[i] = total
        elif code == ARGMAX:
            for i in range(count):
                best, most = 0, a[i * width]
                for j in range(1, width):
                    value = a[i * width + j]
                    wins = (value > most) | ((value != value) & (most == most))
                    best, most = (j, value) if wins else (best, most)
                out[i] = best
        else:
            for i in range(count * width if code == PUT else 0):
                out[i] = zero
            for i in range(count):
                if not 0 <= b[i] < width:
                    return False
                if code == TAKE:
                    out[i] = a[i * width + int(b[i])]
                else:
                    out[i * width + int(b[i])] = a[i]
    return True
