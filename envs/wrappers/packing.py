"""Whatever a wrapper keeps, as JSON, and back into the objects that it came from."""

import ast
import base64
import collections
import enum
import functools
import inspect
import itertools
import logging
import math
import os
import random
import sys
from collections import defaultdict, deque
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

TAG = "$"
KEPT = {TAG: "kept"}
"""Stands for what is no state, such as a function or a path."""
LOST = {TAG: "lost"}
"""Stands for what may be state, and cannot be saved."""
_NO_STATE = (gym.Env, VectorEnv, gym.Space, type, os.PathLike, logging.Logger, np.dtype, range)
_FACTORIES = {kind.__name__: kind for kind in (int, float, bool, str, list, set, dict)}
_NUMBERS = {int, float, bool, type(None)}
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, deque, set, frozenset)}


class TooLarge(Exception):
    pass


def _is_plain(kind: type, package: str) -> bool:
    """A class of the user's own, or statistics. A library's object may hold a file or a thread."""
    top = kind.__module__.partition(".")[0]
    if kind is SimpleNamespace or kind.__name__ == "RunningMeanStd" or top == package:
        return True
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return top not in sys.stdlib_module_names and "-packages" not in file


def _attributes(value: object) -> dict[str, Any]:
    members = (x for kind in type(value).__mro__ for x in vars(kind).values())
    slots = [x.__name__ for x in members if type(x) is MemberDescriptorType]
    own = {n: getattr(value, n) for n in slots if n[:2] != "__" and hasattr(value, n)}
    return own | getattr(value, "__dict__", {})


def pack(value: Any, package: str = "", budget: float = math.inf) -> Any:
    """`package` is the wrapper's. `budget` is in units of a value, or of a kilobyte of an array."""
    within: set[int] = set()

    def spend(cost: float) -> None:
        nonlocal budget
        if (budget := budget - cost) < 0:
            raise TooLarge

    def each(parts: Any) -> list[Any]:
        spend(len(parts) / 16)
        return list(parts) if set(map(type, parts)) <= _NUMBERS else list(map(packed, parts))

    def packed(value: Any) -> Any:
        if type(value) in _NUMBERS:
            return value
        spend(1)
        if type(value) is str:  # a checkpoint holds no path of this machine
            return KEPT if os.path.isabs(value) else value
        if type(value) is bytes:
            spend(len(value) / 1024)
            return {TAG: "bytes", "value": base64.b64encode(value).decode()}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
            spend(value.nbytes / 1024)
            data = base64.b64encode(value.tobytes()).decode()
            shape = list(value.shape) if isinstance(value, np.ndarray) else None
            return {TAG: "array", "value": [value.dtype.str, shape, data]}
        if id(value) in within or isinstance(value, _NO_STATE) or inspect.isroutine(value):
            return KEPT
        within.add(id(value))
        try:
            return container(value)
        finally:
            within.remove(id(value))

    def container(value: Any) -> Any:
        if isinstance(value, np.random.Generator):
            return {TAG: "numpy", "value": packed(value.bit_generator.state)}
        if isinstance(value, np.random.RandomState):
            return {TAG: "set_state", "value": packed(value.get_state())}
        if type(value) is random.Random:
            return {TAG: "setstate", "value": packed(value.getstate())}
        if type(value) is itertools.count:
            return {TAG: "count", "value": repr(value)[6:-1] + ","}
        node = {"class": [type(value).__module__, *type(value).__qualname__.split(".")]}
        if isinstance(value, enum.Enum):
            return {TAG: "enum", "value": value.name, **node}
        if isinstance(value, dict):
            made = getattr(getattr(value, "default_factory", None), "__name__", None)
            content = [each(value.keys()), each(value.values())]
            return {TAG: "dict", "value": content, "default": made, **node}
        for name, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                more: Any = {"maxlen": value.maxlen} if kind is deque else {}
                if hasattr(value, "_fields"):
                    more = node | {"fields": list(value._fields)}
                return {TAG: name, "value": each(value), **more}
        if _is_plain(type(value), package):
            own = {name: packed(part) for name, part in _attributes(value).items()}
            return {TAG: "object", "value": own, **node}
        return LOST

    return packed(value)


def unpack(saved: Any, current: Any = None) -> Any:
    """What takes the place of `current`: if it can be, itself, since others may share it.

    Raises `LookupError` for what is not there, and cannot be made.
    """
    if not isinstance(saved, dict):
        return saved
    kind, content = saved[TAG], saved.get("value", ())
    if kind == "array":
        dtype, shape, data = content
        array = np.frombuffer(base64.b64decode(data), dtype).reshape(shape or ()).copy()
        is_same = type(current) is np.ndarray and current.dtype == array.dtype
        if is_same and np.array_equal(current, array):
            return current
        return array[()] if shape is None else array
    if kind == "bytes":
        return base64.b64decode(content)
    if kind == "count":
        return itertools.count(*ast.literal_eval(content))
    if kind == "enum":
        return (type(current) if isinstance(current, enum.Enum) else _class(saved) or {})[content]
    if kind == "dict":
        return _refilled(saved, current)
    if kind in _SEQUENCES:
        olds = iter(current if isinstance(current, list | tuple | deque) else ())
        parts = [unpack(x, next(olds, None)) for x in content]
        if names := saved.get("fields"):
            made = _class(saved) or _named_tuple(saved["class"][-1], tuple(names))
            return (current if getattr(current, "_fields", ()) == tuple(names) else made)._make(
                parts
            )
        is_same = getattr(current, "maxlen", None) == saved.get("maxlen")
        if kind in ("tuple", "frozenset") or not (
            is_same and isinstance(current, _SEQUENCES[kind])
        ):
            return deque(parts, saved["maxlen"]) if kind == "deque" else _SEQUENCES[kind](parts)
        current.clear()
        (current.update if kind == "set" else current.extend)(parts)
    elif kind == "numpy":
        state = unpack(content)
        if not isinstance(current, np.random.Generator):  # the wrapper made it later
            current = np.random.default_rng()
        current.bit_generator.state = state
    elif kind in ("set_state", "setstate"):
        current = current or (np.random.RandomState() if kind == "set_state" else random.Random())
        getattr(current, kind)(unpack(content))
    elif kind == "object":
        if not (hasattr(current, "__dict__") or hasattr(current, "__slots__")):
            current = object.__new__(made) if (made := _class(saved)) else SimpleNamespace()
        own = _attributes(current)
        for name, part in content.items():
            object.__setattr__(current, name, unpack(part, own.get(name)))
    elif saved == LOST and current is None:
        raise LookupError
    return current


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)


def _class(saved: dict[str, Any]) -> Any:
    """For what the wrapper made later: the user's class, if it has been imported."""
    module, *path = saved.get("class", [""])
    kind = functools.reduce(lambda x, n: getattr(x, n, None), path, sys.modules.get(module))
    is_ours = isinstance(kind, type) and kind is not SimpleNamespace
    return kind if is_ours and _is_plain(kind, "collections") else None  # type: ignore[arg-type]


def _refilled(saved: dict[str, Any], current: Any) -> Any:
    if not isinstance(current, dict):
        made = _class(saved) or dict
        current = (
            defaultdict(_FACTORIES[saved["default"]]) if saved["default"] else made.__new__(made)
        )
    parts = {}
    for key, part in zip(map(unpack, saved["value"][0]), saved["value"][1], strict=True):
        is_nested = isinstance(part, dict) and part[TAG] in ("dict", "object")
        has_default = is_nested and getattr(current, "default_factory", None)
        parts[key] = unpack(part, current[key] if has_default else current.get(key))
    current.clear()
    for key, part in parts.items():  # a Counter's `update` would add
        current[key] = part
    return current


def without_text(node: Any, names: str) -> Any:
    """A packed value's numbers. A dict's key stays if it is a plain word, or in `names`."""
    if not isinstance(node, dict):
        return KEPT if isinstance(node, str) else node
    kind, content = node[TAG], node.get("value", ())
    if kind == "object":
        return node | {"value": {name: without_text(x, names) for name, x in content.items()}}
    if kind == "dict":
        pairs = [
            (key, without_text(part, names))
            for key, part in zip(*content, strict=True)
            if without_text(key, names) != KEPT or str(key).isidentifier() or repr(key) in names
        ]
        return node | {"value": [[key for key, _ in pairs], [part for _, part in pairs]]}
    if kind in _SEQUENCES:
        parts = [without_text(part, names) for part in content]
        return KEPT if KEPT in parts else node | {"value": parts}
    return KEPT if kind == "bytes" else node


def _are_objects(*nodes: object) -> bool:
    return all(isinstance(node, dict) and node[TAG] == "object" for node in nodes)


def changes(now: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    """Of packed attributes, those that differ, and of an object only its own that do."""
    found = {name: part for name, part in now.items() if name not in before or part != before[name]}
    for name, part in found.items():
        if _are_objects(part, before.get(name)):
            found[name] = part | {"value": changes(part["value"], before[name]["value"])}
    return found


def with_changes(before: dict[str, Any], changed: dict[str, Any]) -> dict[str, Any]:
    merged = before | changed
    for name, part in changed.items():
        if _are_objects(part, before.get(name)):
            merged[name] = part | {"value": with_changes(before[name]["value"], part["value"])}
    return merged
