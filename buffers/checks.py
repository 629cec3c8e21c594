"""Checks of the settings and the per-row numbers that a caller hands to a buffer."""

import math
import sys
from collections.abc import Collection
from numbers import Real
from typing import TypeGuard

import numpy as np

from rlbuf.core.data import Array, Field
from rlbuf.core.data.schema import as_array
from rlbuf.core.errors import BadValue

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_INT64 = np.dtype(np.int64)


def _is_finite(value: object) -> TypeGuard[float]:
    if isinstance(value, int):
        return not isinstance(value, bool) and abs(value) <= sys.float_info.max
    return isinstance(value, Real) and math.isfinite(value)


def check_range(name: str, value: object, low: float, high: float = math.inf) -> None:
    if not (_is_finite(value) and low <= float(value) <= high):
        wanted = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise BadValue(f"{name} must be a number {wanted}, not {value!r}", (name,))


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise BadValue(f"{name} must be one of {', '.join(choices)}, not {value!r}", (name,))


def whole_number(name: str, value: object, least: int) -> int:
    """Accepts floats such as 1e6, since sizes are often written that way."""
    if type(value) is int and least <= value < 1 << 63:
        return value
    if not (_is_finite(value) and value == int(value) and value >= least):
        raise BadValue(f"{name} must be a whole number of at least {least}, not {value!r}", (name,))
    if int(value) >= 1 << 63:
        raise BadValue(f"{name} must fit in int64, and {value!r} does not", (name,))
    return int(value)


def column(name: str, value: object, rows: int) -> Array:
    """One number a row. A single number serves every row, and (rows, 1) is read as (rows,)."""
    array = value if type(value) is np.ndarray else as_array(value, name)
    if array.shape == (rows,) or array.ndim == 0:
        return array
    if array.shape == (rows, 1):
        return array[:, 0]
    raise ValueError(f"{name} has shape {array.shape}, but ({rows},) was expected")


def reals(name: str, value: object, rows: int) -> Array:
    array = column(name, value, rows)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be real numbers, not {array.dtype}")
    return array


def rewards(value: object, rows: int) -> Array:
    array = reals("reward", value, rows)
    if rows == 1 and abs(array.item()) <= _FLOAT32_MAX:
        return array
    fine = np.abs(array) <= np.float32(_FLOAT32_MAX)
    if not fine.all():
        raise ValueError(f"reward must be a finite float32, but it is {array[~fine].flat[0]}")
    return array


def flags(name: str, value: object, rows: int) -> Array:
    array = column(name, value, rows)
    if array.dtype.kind == "b":
        return array
    if (wrong := (as_array(array, name) != 0) & (array != 1)).any():
        raise ValueError(f"{name} must be true or false (1 or 0), not {array[wrong].flat[0]}")
    return array.astype(bool)


def integers(name: str, value: object) -> Array:
    array = value if type(value) is np.ndarray else as_array(value, name)
    if array.dtype == _INT64:
        return array
    if array.dtype.kind == "b":
        raise ValueError(f"{name} must be whole numbers, not true or false")
    try:
        return Field(name, array.shape, _INT64).fit(array)
    except ValueError:
        raise ValueError(f"{name} must be whole numbers that fit in int64") from None


def streams(value: object, rows: int, least: int = 0) -> Array:
    array = integers("stream", column("stream", value, rows))
    if rows and (array.item() if rows == 1 else array.min()) < least:
        raise ValueError(f"stream must not be negative, but it is {array.min()}")
    return array


def one_row(
    reward: object, terminated: object, truncated: object, stream: object
) -> tuple[object, ...]:
    """The same checks for a single row, quick for plain Python values."""
    if not (isinstance(reward, float) and abs(reward) <= _FLOAT32_MAX):
        reward = rewards(reward, 1).item()
    if terminated is not True and terminated is not False:
        terminated = flags("terminated", terminated, 1).item()
    if truncated is not True and truncated is not False:
        truncated = flags("truncated", truncated, 1).item()
    if not (type(stream) is int and 0 <= stream < 1 << 63):
        stream = streams(stream, 1).item()
    return stream, reward, terminated, truncated


def only_row(
    reward: Array, terminated: Array, truncated: Array, stream: Array
) -> tuple[object, ...] | None:
    """`one_row`, if these are arrays of one row that has a stream, as a single env gives them."""
    for column in (stream, reward, terminated, truncated):
        if type(column) is not np.ndarray or column.shape != (1,):
            return None
    own = stream.item()
    is_linked = type(own) is int and own >= 0
    return one_row(reward.item(), terminated.item(), truncated.item(), own) if is_linked else None
