"""Checks of an env's keyword arguments and actions. Each error starts with the argument's name."""

from numbers import Real
from typing import Any

import numpy as np

from ..errors import EnvError


def whole(name: str, value: Any, low: int, high: int) -> int:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value == int(value)):
        raise EnvError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def choice_of(action: Any, count: int) -> int:
    array = np.asarray(action)
    if array.size != 1 or array.dtype.kind not in "iu" or not 0 <= array.item() < count:
        raise ValueError(f"the action must be a whole number from 0 to {count - 1}, not {action!r}")
    return int(array.item())
