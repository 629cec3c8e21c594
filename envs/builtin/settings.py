"""Checks of an env's keyword arguments and actions. An error's `setting` is the argument."""

import re
from collections.abc import Collection
from numbers import Real
from typing import TypeGuard

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import EnvError


def refusal(name: str, problem: str) -> EnvError:
    """`name` may be of what an argument holds, such as `rivals[0].cost`."""
    return EnvError(f"{name} {problem}", (re.split(r"\W", name)[0],))


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def whole(name: str, value: object, low: int, high: int) -> int:
    if not (_is_number(value) and low <= value <= high and value == int(value)):
        raise refusal(name, f"must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def choice_of(action: object, count: int) -> int:
    array = np.asarray(action)
    if array.size != 1 or array.dtype.kind not in "iu" or not 0 <= array.item() < count:
        raise ValueError(f"the action must be a whole number from 0 to {count - 1}, not {action!r}")
    return int(array.item())


def number(name: str, value: object, low: float, high: float) -> float:
    if not _is_number(value) or not low <= float(value) <= high:
        raise refusal(name, f"must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def numbers(name: str, value: object, count: int, low: float, high: float) -> Array:
    """A list of `count` numbers. One number stands for all of them."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value] * count
    if len(values) != count:
        raise refusal(name, f"must be one number or a list of {count}, not {value!r}")
    return np.array([number(name, item, low, high) for item in values])


def interval(name: str, value: object, low: float, high: float) -> Array:
    """[least, most], or one number for both."""
    ends = numbers(name, value, 2, low, high)
    if ends[0] > ends[1]:
        raise refusal(name, f"must be [least, most], not {value!r}")
    return ends


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise refusal(name, f"must be one of {', '.join(choices)}, not {value!r}")
    return value
