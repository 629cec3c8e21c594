"""Values nested in dicts and tuples. Anything else, a list included, is a leaf."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Nested: TypeAlias = Any
"""An array, or dicts and tuples of arrays."""

State: TypeAlias = dict[str, Any]
"""What a stateful part saves: dicts and lists that hold JSON values and numpy arrays."""


def map_leaves(function: Callable[..., object], first: Nested, *others: Nested) -> Nested:
    """Apply `function` to the matching leaves of values nested alike. Dicts match by key."""
    if type(first) is np.ndarray:  # the common cases, without the slow check for a Mapping
        return function(first, *others)
    if not others:
        if type(first) is dict:
            return {key: map_leaves(function, part) for key, part in first.items()}
        if type(first) is tuple:
            return tuple([map_leaves(function, part) for part in first])
    if isinstance(first, tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(first, *others, strict=True))
    if type(first) is dict or isinstance(first, Mapping):
        return {
            key: map_leaves(function, part, *[other[key] for other in others])
            for key, part in first.items()
        }
    return function(first, *others)


def leaves(value: Nested, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every leaf with its path, such as `obs/profile/0`."""
    if type(value) is not np.ndarray and isinstance(value, tuple | Mapping):
        for key, part in enumerate(value) if isinstance(value, tuple) else value.items():
            yield from leaves(part, child_name(name, key))
    else:
        yield name, value


def arrays_of(value: Nested) -> list[Any]:
    """Every leaf, and quickly, as it has no path."""
    if type(value) is not dict and type(value) is not tuple:
        return [value]
    parts = value.values() if type(value) is dict else value
    return [leaf for part in parts for leaf in arrays_of(part)]


def select(batch: Nested, rows: Any) -> Nested:
    return batch[rows] if type(batch) is np.ndarray else map_leaves(lambda x: x[rows], batch)


def concatenated(values: Sequence[Nested]) -> Nested:
    """Of values that are nested alike."""
    first = values[0]
    if type(first) is tuple:
        return tuple(map(concatenated, zip(*values, strict=True)))
    if type(first) is dict:
        return {key: concatenated([value[key] for value in values]) for key in first}
    return np.concatenate(values)


def child_name(name: str, key: object) -> str:
    # Escaped so that a path has one meaning, and survives as a name in a zip file.
    text = str(key)
    for character in "%/\\\0":
        text = text.replace(character, f"%{ord(character):02X}")
    return f"{name}/{text}" if name else text


@functools.cache
def last_key(name: str) -> str:
    """The key that `child_name` put at the end of this path, as text."""
    return unquote(name.rpartition("/")[2])
