"""Whatever a wrapper keeps, as JSON, and back into the objects that it came from."""

import base64
import enum
import functools
import math
import os
import random
import sys
from collections import deque
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

TAG = "$"
KEPT = {TAG: "kept"}
"""Stands for what cannot be saved, or cannot change."""
_NUMBERS = {int, float, bool, type(None)}
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, deque, set, frozenset)}


class TooLarge(Exception):
    pass


def _is_plain(kind: type, package: str) -> bool:
    """A class of the user's own, or statistics. A library's object may hold a file or a thread."""
    if issubclass(kind, gym.Env | VectorEnv | gym.Space | type):
        return False
    top = kind.__module__.partition(".")[0]
    if kind is SimpleNamespace or kind.__name__ == "RunningMeanStd" or top == package:
        return True
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return top not in sys.stdlib_module_names and "-packages" not in file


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
        if isinstance(value, enum.Enum):
            return {TAG: "enum", "value": value.name}
        if type(value) is bytes:
            spend(len(value) / 1024)
            return {TAG: "bytes", "value": base64.b64encode(value).decode()}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
            spend(value.nbytes / 1024)
            data = base64.b64encode(value.tobytes()).decode()
            shape = list(value.shape) if isinstance(value, np.ndarray) else None
            return {TAG: "array", "value": [value.dtype.str, shape, data]}
        if id(value) in within:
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
        if isinstance(value, dict):
            return {TAG: "dict", "value": [each(value.keys()), each(value.values())]}
        for name, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                return {TAG: name, "value": each(value)}
        if hasattr(value, "__dict__") and _is_plain(type(value), package):
            own = {name: packed(part) for name, part in vars(value).items()}
            path = [type(value).__module__, *type(value).__qualname__.split(".")]
            return {TAG: "object", "value": own, "class": path}
        return KEPT

    return packed(value)


def unpack(saved: Any, current: Any = None) -> Any:
    """What takes the place of `current`: if it can be, itself, since others may share it."""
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
    if kind == "enum":
        return type(current)[content] if isinstance(current, enum.Enum) else current
    if kind == "dict":
        keys, old = list(map(unpack, content[0])), current if isinstance(current, dict) else {}
        parts = {key: unpack(x, old.get(key)) for key, x in zip(keys, content[1], strict=True)}
        return _refilled(current, parts, dict)
    if kind in _SEQUENCES:
        olds = iter(current if isinstance(current, list | tuple | deque) else ())
        return _refilled(current, [unpack(x, next(olds, None)) for x in content], _SEQUENCES[kind])
    if kind == "numpy":
        state = unpack(content)
        if not isinstance(current, np.random.Generator):  # the wrapper made it later
            current = np.random.default_rng()
        current.bit_generator.state = state
    elif kind in ("set_state", "setstate"):
        current = current or (np.random.RandomState() if kind == "set_state" else random.Random())
        getattr(current, kind)(unpack(content))
    elif kind == "object":
        current = current if hasattr(current, "__dict__") else _blank(saved.get("class", [""]))
        own = vars(current)
        own.update({name: unpack(part, own.get(name)) for name, part in content.items()})
    return current


def _blank(path: list[str]) -> object:
    """For an object that the wrapper made later: of the user's class, if that has been imported."""
    kind = functools.reduce(lambda x, n: getattr(x, n, None), path[1:], sys.modules.get(path[0]))
    is_ours = isinstance(kind, type) and kind is not SimpleNamespace and _is_plain(kind, "")
    return object.__new__(kind) if is_ours else SimpleNamespace()  # type: ignore[arg-type]


def _refilled(current: Any, content: Any, kind: Any) -> Any:
    """A defaultdict keeps its default, a deque its limit, and a named tuple its names."""
    if not isinstance(current, kind) or kind in (tuple, frozenset):
        return getattr(current, "_make", kind)(content)
    current.clear()
    if kind is dict:
        for key, part in content.items():  # a Counter's `update` would add
            current[key] = part
    else:
        (current.update if kind is set else current.extend)(content)
    return current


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
