"""Kernels that copy, index, or work value by value. All values are float32."""

import math
from typing import Any

import numpy as np

from rlbuf.core.data import kernel

from ..native import floats, longs, routine, scratch, share

(ADD, SUBTRACT, MULTIPLY, DIVIDE, LEAST, MOST, BELOW, EQUAL, WHERE, RELU, RELU_SLOPE, TANH_SLOPE,
 ELU, ELU_SLOPE, TANH, EXP, SQRT, TRUNCATE, LOG, LGAMMA, DIGAMMA, TRIGAMMA) = range(22)  # fmt: skip
TAKE, PUT, PUT_ADDING = range(3)

_CHUNK = 512
_spare = scratch(3 * _CHUNK)
_ONE, _ZERO = np.float32(1), np.float32(0)


def _lambert(terms: int) -> tuple[tuple[np.float32, ...], ...]:
    """Coefficients in x^2, highest first, of P and Q in Lambert's fraction tanh x = x P / Q."""
    top, bottom = np.ones(1), np.array([2.0 * terms - 1])
    for odd in range(2 * terms - 3, 0, -2):
        top, bottom = bottom, np.polyadd(odd * bottom, np.append(top, 0.0))
    return tuple(tuple(np.float32(c) for c in own / own[-1]) for own in (top, bottom))


_TANH_P, _TANH_Q = _lambert(14)
_TANH_LIMIT = np.float32(8.5)  # tanh is 1 to float32's precision from here on
_EXP_SERIES = tuple(np.float32(1 / math.factorial(n)) for n in range(7, -1, -1))
_EXP_LIMIT = np.float32(110)  # exp is 0 or infinite from here on
_LOG_2 = (
    np.float32(355 / 512),
    np.float32(math.log(2) - 355 / 512),
)  # the first's multiples are exact


@kernel
def _polygamma(x: float, is_second: bool) -> float:
    """lgamma's first or second derivative, by its recurrence and its series at infinity."""
    if not x > -1000:
        return math.nan
    total = 0.0
    while x < 8:
        total, x = total + (1 / (x * x) if is_second else -1 / x), x + 1
    s = 1 / (x * x)
    if is_second:
        return total + s / 2 + (1 + s * (1 / 6 - s * (1 / 30 - s / 42))) / x
    return total + math.log(x) - 0.5 / x - s * (1 / 12 - s * (1 / 120 - s / 252))


@kernel
def _operand(line: int, which: int, row: int, at: int, count: int, spare: int) -> int:
    """The address of its next `count` values. One that repeats along a row is written out."""
    x = longs(line + 8 * (4 + 3 * which))
    address: int = x[0] + 4 * (row * x[1] + at * x[2])
    if x[2]:
        return address
    out, value = floats(spare + 4 * _CHUNK * which), floats(address)[0]
    for i in range(count):
        out[i] = value
    return spare + 4 * _CHUNK * which


@routine("contract")
def each(line: int, low: int, high: int) -> int:
    """Takes out, the operation, rows, width; then three operands' addresses and two steps each.

    Unlike calls to the C library, the loops for tanh and exp vectorise. Both are good to 1e-6.
    """
    x, spare = longs(line), _spare()
    code, rows, width = x[1], x[2], x[3]
    top, bottom = share(rows, 1, low, high) if rows > 1 else (0, 1)
    left, right = (0, width) if rows > 1 else share(width, _CHUNK, low, high)
    for row in range(top, bottom):
        for at in range(left, right, _CHUNK):
            out, count = floats(x[0] + 4 * (row * width + at)), min(_CHUNK, right - at)
            a = floats(_operand(line, 0, row, at, count, spare))
            b = floats(_operand(line, 1, row, at, count, spare))
            if code == ADD:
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
                    out[i] = _ONE if a[i] < b[i] else _ZERO
            elif code == EQUAL:
                for i in range(count):
                    out[i] = _ONE if a[i] == b[i] else _ZERO
            elif code == WHERE:
                c = floats(_operand(line, 2, row, at, count, spare))
                for i in range(count):
                    yes, no = b[i], c[i]
                    out[i] = yes if a[i] != _ZERO else no
            elif code == RELU:
                for i in range(count):
                    out[i] = _ZERO if a[i] < _ZERO else a[i]
            elif code == RELU_SLOPE:
                for i in range(count):
                    grad = a[i]
                    out[i] = _ZERO if b[i] <= _ZERO else grad
            elif code == TANH_SLOPE:
                for i in range(count):
                    out[i] = a[i] * (_ONE - b[i] * b[i])
            elif code == ELU:  # given exp(a) too
                for i in range(count):
                    below = b[i] - _ONE
                    out[i] = a[i] if a[i] > _ZERO else below
            elif code == ELU_SLOPE:  # given the result
                for i in range(count):
                    out[i] = a[i] * (_ONE if b[i] > _ZERO else b[i] + _ONE)
            elif code == TANH:
                for i in range(count):
                    v: Any = _TANH_LIMIT if a[i] > _TANH_LIMIT else a[i]
                    v = -_TANH_LIMIT if v < -_TANH_LIMIT else v
                    p, q = _TANH_P[0], _TANH_Q[0]
                    for k in range(1, len(_TANH_P)):
                        p = p * (v * v) + _TANH_P[k]
                    for k in range(1, len(_TANH_Q)):
                        q = q * (v * v) + _TANH_Q[k]
                    v = v * p / q
                    v = _ONE if v > _ONE else v
                    out[i] = -_ONE if v < -_ONE else v
            elif code == EXP:  # 2^n exp(r), with 2^n as two factors that cannot overflow
                for i in range(count):
                    v = a[i] if a[i] < _EXP_LIMIT else _EXP_LIMIT
                    v = v if v > -_EXP_LIMIT else -_EXP_LIMIT
                    n = np.floor(v * np.float32(1 / math.log(2)) + np.float32(0.5))
                    v, p = v - n * _LOG_2[0] - n * _LOG_2[1], _EXP_SERIES[0]
                    for k in range(1, len(_EXP_SERIES)):
                        p = p * v + _EXP_SERIES[k]
                    half = np.int32(n) >> 1
                    p *= np.int32((half + 127) << 23).view(np.float32)
                    p *= np.int32((np.int32(n) - half + 127) << 23).view(np.float32)
                    out[i] = p if a[i] == a[i] else a[i]
            elif code == SQRT:
                for i in range(count):
                    out[i] = np.sqrt(a[i])
            elif code == TRUNCATE:
                for i in range(count):
                    out[i] = np.trunc(a[i])
            elif code == LOG:
                for i in range(count):
                    out[i] = math.log(a[i])
            else:
                for i in range(count):
                    v = np.float64(a[i])
                    out[i] = math.lgamma(v) if code == LGAMMA else _polygamma(v, code == TRIGAMMA)
    return 0


@routine()
def copy(line: int, low: int, high: int) -> int:
    """Takes out and a; tables of their planes' offsets, and the count of planes; then two axes.

    An axis is its length, its step in out and its step in a.
    """
    x = longs(line)
    rows, out_row, a_row, width, out_step, a_step = x[5], x[6], x[7], x[8], x[9], x[10]
    first, last = share(x[4], 1, low, high) if x[4] > 1 else (0, 1)
    top, bottom = (0, rows) if x[4] > 1 else share(rows, 1, low, high)
    # To transpose, it goes down a strip at a time, whose lines of both arrays stay in the cache.
    strip = 16 if a_step > 15 and rows > 1 else width
    for plane in range(first, last):
        for at in range(0, width, strip):
            count = min(strip, width - at)
            for row in range(top, bottom):
                out = floats(x[0] + 4 * (longs(x[2])[plane] + row * out_row + at * out_step))
                a = floats(x[1] + 4 * (longs(x[3])[plane] + row * a_row + at * a_step))
                if out_step == 1 and a_step == 1:
                    for i in range(count):
                        out[i] = a[i]
                elif out_step == 1 and a_step == 0:
                    value = a[0]
                    for i in range(count):
                        out[i] = value
                elif out_step == 1 and count == 16:
                    for i in range(16):
                        out[i] = a[i * a_step]
                else:
                    for i in range(count):
                        out[i * out_step] = a[i * a_step]
    return 0


@routine()
def argmax(line: int, low: int, high: int) -> int:
    """Takes out, a, rows and width. The first of equals wins, and NaN beats all."""
    x = longs(line)
    for row in range(x[2]):
        a = floats(x[1] + 4 * row * x[3])
        best, most = 0, a[0]
        for i in range(1, x[3]):
            wins = (a[i] > most) | ((a[i] != a[i]) & (most == most))
            best, most = (i, a[i]) if wins else (best, most)
        floats(x[0])[row] = best
    return 0


@routine()
def take(line: int, low: int, high: int) -> int:
    """out[i, j] = a[i, index[i, j]]; or the reverse, into out[i, index[i, j]].

    Takes out, a and index; the counts of i, of j and of choices; the values in each; and the way.
    """
    x = longs(line)
    out, a, index, picks, choices, size = floats(x[0]), floats(x[1]), floats(x[2]), x[4], x[5], x[6]
    for i in range(x[3]):
        for own in range(i * picks, (i + 1) * picks):
            if not 0 <= index[own] < choices:
                return 1
            chosen = i * choices + int(index[own])
            to, of = (own * size, chosen * size) if x[7] == TAKE else (chosen * size, own * size)
            if size == 1:
                out[to] = out[to] + a[of] if x[7] == PUT_ADDING else a[of]
            elif x[7] == PUT_ADDING:
                for k in range(size):
                    out[to + k] += a[of + k]
            else:
                for k in range(size):
                    out[to + k] = a[of + k]
    return 0
