"""Arguments and results, which are data nested in tuples, lists, dicts and dataclasses."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from torch import Tensor

from rlbuf.core.data import Nested

NUMBERS = (float, int, np.float32, np.float64, np.int64)
Test = Callable[[Nested], bool]
Build = Callable[[Iterator[Nested]], Nested]


@functools.cache
def _names(kind: Nested) -> tuple[str, ...]:
    return tuple(f.name for f in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else ()


def _parts(value: Nested) -> Iterable[Nested] | None:
    if isinstance(value, (tuple, list)):
        return value
    if isinstance(value, dict):
        return value.values()
    names = _names(value.__class__)
    return map(value.__getattribute__, names) if names else None


def flatten(values: Iterable[Nested], data: list[Nested], form: list[object]) -> None:
    """`data` gains the arrays, tensors and numbers; `form` their shapes, and all else."""
    for value in values:
        kind = type(value)
        if kind is np.ndarray or kind is Tensor:
            data.append(value)
            form += value.shape, value.dtype
        elif kind in NUMBERS:
            data.append(value)
            form.append(kind)
        elif (kind is tuple and not value) or (parts := _parts(value)) is None:
            form.append(value)
        else:
            form.append(tuple(value) if isinstance(value, dict) else kind)
            flatten(parts, data, form)
            form.append(...)


def leaves(value: Nested) -> list[Nested]:
    parts = _parts(value)
    return [value] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def named(value: Nested, name: str) -> Iterator[tuple[str, Nested]]:
    """The leaves, each with its path."""
    if (parts := _parts(value)) is None:
        yield name.strip("."), value
    keys = value if isinstance(value, dict) else _names(value.__class__) or itertools.count()
    for key, part in zip(keys, parts or (), strict=False):
        yield from named(part, f"{name}.{key}")


def tensors(value: Nested) -> list[Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def builder(value: Nested, is_new: Test) -> Build:
    """What makes its like, with the next of some values in the place of each leaf that `is_new`."""
    if (parts := _parts(value)) is None:
        return next if is_new(value) else lambda values: value
    kind, builds = type(value), [builder(part, is_new) for part in parts]
    if isinstance(value, dict):
        named = list(zip(value, builds, strict=True))
        return lambda values: {key: build(values) for key, build in named}
    if _names(value.__class__) or hasattr(value, "_fields"):
        return lambda values: kind(*[build(values) for build in builds])
    return lambda values: kind([build(values) for build in builds])


def changed(value: Nested, is_wanted: Test, change: Callable[[Nested], Nested]) -> Nested:
    return builder(value, is_wanted)(map(change, filter(is_wanted, leaves(value))))
