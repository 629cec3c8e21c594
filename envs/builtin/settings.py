"""Checks of an env's keyword arguments and actions. An error's `setting` is the argument."""

import contextlib
from collections.abc import Collection, Iterator
from numbers import Real
from typing import TypeGuard

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import EnvError


@contextlib.contextmanager
def parts_of(argument: str) -> Iterator[None]:
    """For checks of what an argument holds, which go by names such as `rivals[0].cost`."""
    try:
        yield
    except EnvError as error:
        error.key = (argument,)
        raise


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def whole(name: str, value: object, low: int, high: int) -> int:
    if not (_is_number(value) and low <= value <= high and value == int(value)):
        raise EnvError(
            f"{name} must be a whole number from {low} to {high:,}, not {value!r}", (name,)
        )
    return int(value)


def choice_of(action: object, count: int) -> int:
    array = np.asarray(action)
    if array.size != 1 or array.dtype.kind not in "iu" or not 0 <= array.item() < count:
        raise ValueError(f"the action must be a whole number from 0 to {count - 1}, not {action!r}")
    return int(array.item())


def number(name: str, value: object, low: float, high: float) -> float:
    if not _is_number(value) or not low <= float(value) <= high:
        raise EnvError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}", (name,))
    return float(value)


def numbers(name: str, value: object, count: int, low: float, high: float) -> Array:
    """A list of `count` numbers. One number stands for all of them."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value] * count
    if len(values) != count:
        raise EnvError(f"{name} must be one number or a list of {count}, not {value!r}", (name,))
    return np.array([number(name, item, low, high) for item in values])


def interval(name: str, value: object, low: float, high: float) -> Array:
    """[least, most], or one number for both."""
    ends = numbers(name, value, 2, low, high)
    if ends[0] > ends[1]:
        raise EnvError(f"{name} must be [least, most], not {value!r}", (name,))
    return ends


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise EnvError(f"{name} must be one of {', '.join(choices)}, not {value!r}", (name,))
    return value
