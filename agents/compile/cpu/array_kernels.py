"""Kernels that copy, index, or work value by value. All values are float32."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import cgutils, targetconfig, types
from numba.extending import intrinsic

from rlbuf.core.data import kernel

from ..native import floats, longs, routine, scratch, share

# In the order of `operations.Function`.
(ADD, SUBTRACT, MULTIPLY, DIVIDE, LEAST, MOST, BELOW, EQUAL, WHERE, RELU, RELU_SLOPE, TANH_SLOPE,
 ELU, ELU_SLOPE, TANH, EXP, SQRT, TRUNCATE, LOG, LGAMMA, DIGAMMA, TRIGAMMA) = range(22)  # fmt: skip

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
# log 2 in two parts, of which the first's multiples are exact.
_LOG_2 = np.float32(355 / 512), np.float32(math.log(2) - 355 / 512)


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
def _operand(address: int, step: int, count: int, spare: int) -> int:
    """The address of `count` values. One that repeats along a row is written out."""
    if step:
        return address
    out, value = floats(spare), floats(address)[0]
    for i in range(count):
        out[i] = value
    return spare


_SIMPLE: dict[int, Callable[[Any, Any], Any]] = {
    ADD: lambda a, b: a + b,
    SUBTRACT: lambda a, b: a - b,
    MULTIPLY: lambda a, b: a * b,
    DIVIDE: lambda a, b: a / b,
    LEAST: lambda a, b: a if (a < b) | (a != a) else b,  # either's NaN comes through, as in torch
    MOST: lambda a, b: a if (a > b) | (a != a) else b,
    BELOW: lambda a, b: _ONE if a < b else _ZERO,
    EQUAL: lambda a, b: _ONE if a == b else _ZERO,
    RELU: lambda a, _: _ZERO if a < _ZERO else a,
    RELU_SLOPE: lambda grad, out: _ZERO if out <= _ZERO else grad,
    TANH_SLOPE: lambda grad, out: grad * (_ONE - out * out),
    ELU: lambda a, exp: a if a > _ZERO else exp - _ONE,
    ELU_SLOPE: lambda grad, out: grad * (_ONE if out > _ZERO else out + _ONE),
    SQRT: lambda a, _: np.sqrt(a),
    TRUNCATE: lambda a, _: np.trunc(a),
    LOG: lambda a, _: math.log(a),
}


@intrinsic  # type: ignore[untyped-decorator]
def _apply(typing: Any, code: Any, to: Any, x: Any, y: Any, count: Any) -> Any:
    """A loop for each of `_SIMPLE`. Written in Python, they take a second to compile."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        (code, *arrays, count), kinds = given, to.dtype(x.dtype, y.dtype)
        for own, function in _SIMPLE.items():
            flags = targetconfig.ConfigStack().top().copy()  # the caller's rules of arithmetic
            inner = context.compile_subroutine(builder, function, kinds, flags=flags).fndesc
            is_chosen = builder.icmp_signed("==", code, code.type(own))
            with builder.if_then(is_chosen), cgutils.for_range(builder, count) as loop:
                out, a, b = (builder.gep(array, [loop.index]) for array in arrays)
                values = builder.load(a), builder.load(b)
                builder.store(context.call_internal(builder, inner, kinds, values), out)

    return types.void(code, to, x, y, count), emit


@routine("contract")
def each(
    low: int, high: int, out: int, code: int, rows: int, width: int, a: int, a_row: int,
    a_step: int, b: int, b_row: int, b_step: int, c: int, c_row: int, c_step: int,
) -> int:  # fmt: skip
    """Unlike the C library's, its loops for tanh and exp vectorise. They are good to 1e-6."""
    spare, second, third = _spare(), 4 * _CHUNK, 8 * _CHUNK
    top, bottom = share(rows, 1, low, high) if rows > 1 else (0, 1)
    left, right = (0, width) if rows > 1 else share(width, _CHUNK, low, high)
    for row in range(top, bottom):
        for at in range(left, right, _CHUNK):
            to, count = floats(out + 4 * (row * width + at)), min(_CHUNK, right - at)
            x = floats(_operand(a + 4 * (row * a_row + at * a_step), a_step, count, spare))
            y = floats(_operand(b + 4 * (row * b_row + at * b_step), b_step, count, spare + second))
            if code == WHERE:
                own = c + 4 * (row * c_row + at * c_step)
                z = floats(_operand(own, c_step, count, spare + third))
                for i in range(count):
                    yes, no = y[i], z[i]
                    to[i] = yes if x[i] != _ZERO else no
            elif code == TANH:
                for i in range(count):
                    v: Any = _TANH_LIMIT if x[i] > _TANH_LIMIT else x[i]
                    v = -_TANH_LIMIT if v < -_TANH_LIMIT else v
                    p, q = _TANH_P[0], _TANH_Q[0]
                    for k in range(1, len(_TANH_P)):
                        p = p * (v * v) + _TANH_P[k]
                    for k in range(1, len(_TANH_Q)):
                        q = q * (v * v) + _TANH_Q[k]
                    v = v * p / q
                    v = _ONE if v > _ONE else v
                    to[i] = -_ONE if v < -_ONE else v
            elif code == EXP:  # 2^n exp(r), with 2^n as two factors that cannot overflow
                for i in range(count):
                    v = x[i] if x[i] < _EXP_LIMIT else _EXP_LIMIT
                    v = v if v > -_EXP_LIMIT else -_EXP_LIMIT
                    n = np.floor(v * np.float32(1 / math.log(2)) + np.float32(0.5))
                    v, p = v - n * _LOG_2[0] - n * _LOG_2[1], _EXP_SERIES[0]
                    for k in range(1, len(_EXP_SERIES)):
                        p = p * v + _EXP_SERIES[k]
                    half = np.int32(n) >> 1
                    p *= np.int32((half + 127) << 23).view(np.float32)
                    p *= np.int32((np.int32(n) - half + 127) << 23).view(np.float32)
                    to[i] = p if x[i] == x[i] else x[i]
            elif code >= LGAMMA:
                for i in range(count):
                    v = np.float64(x[i])
                    to[i] = math.lgamma(v) if code == LGAMMA else _polygamma(v, code == TRIGAMMA)
            else:
                _apply(code, to, x, y, count)
    return 0


@routine()
def copy(
    low: int, high: int, out: int, a: int, planes: int, out_planes: int, a_planes: int,
    rows: int, out_row: int, a_row: int, width: int, out_step: int, a_step: int,
) -> int:  # fmt: skip
    """Planes are found through tables of offsets, and their rows and columns by strides."""
    first, last = share(planes, 1, low, high) if planes > 1 else (0, 1)
    top, bottom = (0, rows) if planes > 1 else share(rows, 1, low, high)
    # To transpose, it goes down a strip at a time, whose lines of both arrays stay in the cache.
    strip = 16 if a_step > 15 and rows > 1 else width
    for plane in range(first, last):
        for at in range(0, width, strip):
            count = min(strip, width - at)
            for row in range(top, bottom):
                to = floats(out + 4 * (longs(out_planes)[plane] + row * out_row + at * out_step))
                x = floats(a + 4 * (longs(a_planes)[plane] + row * a_row + at * a_step))
                if out_step == 1 and a_step == 1:
                    for i in range(count):
                        to[i] = x[i]
                elif out_step == 1 and a_step == 0:
                    value = x[0]
                    for i in range(count):
                        to[i] = value
                elif out_step == 1 and count == 16:
                    for i in range(16):
                        to[i] = x[i * a_step]
                else:
                    for i in range(count):
                        to[i * out_step] = x[i * a_step]
    return 0


@routine()
def argmax(low: int, high: int, out: int, a: int, rows: int, width: int) -> int:
    for row in range(rows):
        x = floats(a + 4 * row * width)
        best, most = 0, x[0]
        for i in range(1, width):
            wins = (x[i] > most) | ((x[i] != x[i]) & (most == most))
            best, most = (i, x[i]) if wins else (best, most)
        floats(out)[row] = best
    return 0


@routine()
def take(
    low: int, high: int, out: int, a: int, index: int,
    rows: int, picks: int, choices: int, size: int, gathers: int, adds: int,
) -> int:  # fmt: skip
    y, x = floats(out), floats(a)
    for i in range(rows):
        for own in range(i * picks, (i + 1) * picks):
            if not 0 <= floats(index)[own] < choices:
                return 1
            chosen = i * choices + int(floats(index)[own])
            to, of = (own * size, chosen * size) if gathers else (chosen * size, own * size)
            if size == 1:  # for which a loop costs more than the work
                y[to] = y[to] + x[of] if adds else x[of]
                continue
            for k in range(size):
                y[to + k] = y[to + k] + x[of + k] if adds else x[of + k]
    return 0
