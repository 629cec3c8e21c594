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
_named_tuple: Any = functools.cache(collections.namedtuple)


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
        node = container(value)
        within.remove(id(value))
        return node

    def container(value: Any) -> Any:
        if isinstance(value, np.random.Generator):
            return {TAG: "numpy", "value": packed(value.bit_generator.state)}
        if isinstance(value, np.random.RandomState) or type(value) is random.Random:
            kind = "random" if type(value) is random.Random else "legacy"
            return {TAG: kind, "value": packed(value.__getstate__())}
        if type(value) is itertools.count:
            return {TAG: "count", "value": repr(value)[6:-1] + ","}
        node = {"class": [type(value).__module__, *type(value).__qualname__.split(".")]}
        if isinstance(value, enum.Enum):
            return {TAG: "enum", "value": value.name, **node}
        if isinstance(value, dict):
            made = getattr(getattr(value, "default_factory", None), "__name__", None)
            content = [each(value.keys()), each(value.values())]
            return {TAG: "dict", "value": content, "default": made, **node}
        for name, sequence in _SEQUENCES.items():
            if isinstance(value, sequence):
                more: Any = {"maxlen": value.maxlen} if sequence is deque else {}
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
    content = saved.get("value", ())
    match kind := saved[TAG]:
        case "array":
            dtype, shape, data = content
            array = np.frombuffer(base64.b64decode(data), dtype).reshape(shape or ()).copy()
            is_alike = type(current) is np.ndarray and current.dtype == array.dtype
            if not (is_alike and np.array_equal(current, array)):
                return array[()] if shape is None else array
        case "bytes":
            return base64.b64decode(content)
        case "count":
            return itertools.count(*ast.literal_eval(content))
        case "enum":
            return (_class(saved, current) or {})[content]
        case "dict":
            return _dict(saved, current)
        case _ if kind in _SEQUENCES:
            return _sequence(saved, current)
        case "numpy":
            current = np.random.default_rng(current if hasattr(current, "bit_generator") else None)
            current.bit_generator.state = unpack(content)
        case "random" | "legacy":
            current = current or (random.Random() if kind == "random" else np.random.RandomState())
            current.__setstate__(unpack(content))
        case "object":
            if not (hasattr(current, "__dict__") or hasattr(current, "__slots__")):
                current = object.__new__(made) if (made := _class(saved)) else SimpleNamespace()
            own = _attributes(current)
            for name, part in content.items():
                object.__setattr__(current, name, unpack(part, own.get(name)))
        case "lost" if current is None:
            raise LookupError
    return current


def _class(saved: dict[str, Any], current: object = None) -> Any:
    """`current`'s; or for what the wrapper made later, the user's class if it has been imported."""
    module, *path = saved.get("class", [""])
    if type(current).__qualname__ == ".".join(path):
        return type(current)
    kind = functools.reduce(lambda x, n: getattr(x, n, None), path, sys.modules.get(module))
    is_ours = isinstance(kind, type) and kind is not SimpleNamespace
    return kind if is_ours and _is_plain(kind, "collections") else None  # type: ignore[arg-type]


def _sequence(saved: dict[str, Any], current: Any) -> Any:
    kind, maxlen = _SEQUENCES[saved[TAG]], saved.get("maxlen")
    olds = iter(current if isinstance(current, list | tuple | deque) else ())
    parts = [unpack(part, next(olds, None)) for part in saved["value"]]
    if names := tuple(saved.get("fields", ())):
        made = _class(saved, current) or _named_tuple(saved["class"][-1], names, rename=True)
        return made._make(parts)
    is_alike = isinstance(current, kind) and getattr(current, "maxlen", None) == maxlen
    if kind in (tuple, frozenset) or not is_alike:
        return deque(parts, maxlen) if kind is deque else kind(parts)
    current.clear()
    (current.update if kind is set else current.extend)(parts)
    return current


def _dict(saved: dict[str, Any], current: Any) -> Any:
    if not isinstance(current, dict):
        made, default = _class(saved) or dict, saved["default"]
        current = defaultdict(_FACTORIES[default]) if default else made.__new__(made)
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
