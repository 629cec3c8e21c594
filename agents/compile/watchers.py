"""What a tape cannot see: the Python objects around it, which may change or be changed."""

import contextlib
import functools
import gc
import operator
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel
from torch import Tensor, nn

from rlbuf.core.data import Nested

from .recording.guard import is_library

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_WIRED = vars(nn.Module()).keys() - {"training"}
"""Every layer's own tables, which `Wiring` watches."""
_WRAPPERS = (MethodType, functools.partial, property, staticmethod, classmethod)
_CALLED = (FunctionType, *_WRAPPERS)
_PLAIN = (int, float, str, bytes, type(None), np.generic)
_LARGEST = 1 << 16  # bytes of an array whose values are watched


class BrokenRule(ValueError):
    def __init__(self, fault: str) -> None:
        super().__init__(
            f"@compiled code {fault}. All that varies between its calls must be in its "
            "arguments, in tensors that are changed in place, or drawn by self.normal."
        )
        self.fault = fault


class Wiring:
    """Tells when a layer is replaced, patched or hooked, or a weight replaced, moved or frozen."""

    def __init__(self, layers: Sequence[nn.Module], loose: Iterable[Tensor] = ()) -> None:
        self._hooks = [vars(layer)[name] for layer in layers for name in _HOOKS]
        self._hooks += [vars(nn.modules.module)[f"_global{name}"] for name in _HOOKS]
        self._tables = [layer._modules for layer in layers], list(map(vars, layers))
        self._before = list(map(dict, self._tables[0])), sum(map(len, self._tables[1]))
        tables: list[Nested] = [t for x in layers for t in (x._parameters, x._buffers)]
        self._weights = [
            (table, key, tensor, tensor.data_ptr(), tensor.requires_grad)
            for table in (*tables, dict(enumerate(loose)))
            for key, tensor in table.items()
            if tensor is not None
        ]
        self._hooked = any(self._hooks), sum(bool(own[2]._backward_hooks) for own in self._weights)
        self.has_hooks = any(self._hooked)

    def has_changed(self) -> bool:
        hooked = 0
        for table, key, tensor, place, learns in self._weights:
            is_there = tensor.data_ptr() == place and table.get(key) is tensor
            if not is_there or tensor.requires_grad is not learns:
                return True
            if tensor._backward_hooks:
                hooked += 1
        if (any(self._hooks), hooked) != self._hooked:
            return True
        (layers, attributes), (before, count) = self._tables, self._before
        return layers != before or sum(map(len, attributes)) != count


def _contents(value: Nested) -> tuple[Nested, ...] | None:
    """None, unless it is a container."""
    if isinstance(value, np.ndarray):
        is_watched = value.nbytes <= _LARGEST and not value.dtype.hasobject
        return (value.tobytes(),) if is_watched else None
    if isinstance(value, dict):
        return (*value, *value.values())
    return tuple(value) if isinstance(value, list | tuple | deque | set) else None


def _is_same(old: Nested, new: Nested) -> bool:
    return old is new or (isinstance(old, _PLAIN) and type(old) is type(new) and bool(old == new))


class _Saved:
    """An attribute or a variable as it was, down to the contents of its containers."""

    def __init__(self, title: str, table: Any, name: str, is_slot: bool = False) -> None:
        self.title, self._table, self._name = title, table, name
        self.read = functools.partial(getattr if is_slot else type(table).get, table, name, self)
        self.value = value = self.read()
        self._state = value.bit_generator.state if isinstance(value, np.random.Generator) else None
        self._inside: dict[int, tuple[Nested, tuple[Nested, ...]]] = {}
        unread = [value]
        while unread:
            part = unread.pop()
            if id(part) not in self._inside and (own := _contents(part)) is not None:
                self._inside[id(part)] = part, own
                unread += own
        self._inside = {at: x for at, x in self._inside.items() if not isinstance(x[0], tuple)}

    def has_changed(self) -> bool:
        value = self.read()
        if value is not self.value and not _is_same(self.value, value):
            return True
        for part, own in self._inside.values():
            now = _contents(part) or ()
            if len(now) != len(own) or not all(map(_is_same, own, now)):
                return True
        return False

    def undo(self) -> bool:
        """Whether there was anything to undo."""
        if self._state is not None and repr(self._state) != repr(self.value.bit_generator.state):
            self.value.bit_generator.state = self._state
        elif not self.has_changed():
            return False
        self._table[self._name] = self.value
        for part, own in self._inside.values():
            if isinstance(part, np.ndarray):
                part.flat[:] = np.frombuffer(own[0], part.dtype)
            else:
                part.clear()
                values = own[len(own) // 2 :]
                pairs = zip(own, values, strict=False) if isinstance(part, dict) else own
                (part.update if isinstance(part, dict | set) else part.extend)(pairs)
        return True


def _noting(kind: type, names: set[str]) -> type:
    def read(self: object, name: str) -> object:
        names.add(name)
        return kind.__getattribute__(self, name)  # type: ignore[call-arg, arg-type]

    return type(kind.__name__, (kind,), {"__getattribute__": read, "__module__": kind.__module__})


def _is_users(kind: type) -> bool:
    return not is_library(getattr(sys.modules.get(kind.__module__), "__dict__", {}))


def _attributes(part: object, names: set[str]) -> Iterator[_Saved]:
    """Those with these names, of an object, a class or a module."""
    kind, table = type(part), getattr(part, "__dict__", {})
    title = part.__name__ if isinstance(part, type | ModuleType) else kind.__name__
    if isinstance(part, BaseModel) and not part.model_config.get("frozen"):
        names = set(table)  # settings, which our own code reads too
    for name in sorted(names):
        if name in table:
            yield _Saved(f"{title}.{name}", table, name)
        elif isinstance(getattr(kind, name, None), MemberDescriptorType):
            yield _Saved(f"{title}.{name}", part, name, is_slot=True)


class Reads:
    """The attributes and variables that an update read, as they were then."""

    def __init__(self) -> None:
        self._found: list[_Saved] = []

    @contextlib.contextmanager
    def watching(self, owners: Sequence[object]) -> Iterator[None]:
        """Their attributes are put back afterwards, and it is an error if that is needed."""
        saved = [
            {name: _Saved(f"{type(x).__name__}.{name}", vars(x), name) for name in vars(x)}
            for x in owners
        ]
        reads: list[set[str]] = [set() for _ in owners]
        kinds, changed = list(map(type, owners)), []
        for owner, names in zip(owners, reads, strict=True):
            object.__setattr__(owner, "__class__", _noting(type(owner), names))
        try:
            yield
        finally:
            for owner, kind, before, names in zip(owners, kinds, saved, reads, strict=True):
                object.__setattr__(owner, "__class__", kind)
                changed += [part.title for part in before.values() if part.undo()]
                for name in vars(owner).keys() - before.keys():
                    changed.append(f"{kind.__name__}.{name}")
                    del vars(owner)[name]
                self._found += [before[name] for name in sorted(names & before.keys() - _WIRED)]
        if changed:
            raise BrokenRule(f"changes {changed[0]} in Python, which a replay would not do")

    def follow(self, owners: Sequence[object], codes: Mapping[CodeType, dict[str, Any]]) -> None:
        """Also watch all that this code can reach, by the names in it, from there and its globals.

        That is helper objects, classes, modules and closures.
        """
        names = {n for c in codes for n in (*c.co_names, *c.co_consts) if isinstance(n, str)}
        known = {(id(table), n): table for c, table in codes.items() for n in c.co_names}
        self._found += [_Saved(n, table, n) for (_, n), table in known.items() if n in table]
        unread: list[Any] = [part.value for part in self._found] + list(map(type, owners))
        seen = {id(owner): owner for owner in owners}
        while unread:
            if id(part := unread.pop()) in seen or isinstance(part, (*_PLAIN, Tensor)):
                continue
            seen[id(part)], found = part, []
            if isinstance(part, FunctionType):
                unread.append(getattr(part, "__wrapped__", None))
                if part.__code__ in codes:
                    cells = zip(part.__code__.co_freevars, part.__closure__ or (), strict=True)
                    found = [_Saved(n, cell, "cell_contents", is_slot=True) for n, cell in cells]
                    unread += part.__defaults__ or ()
            elif isinstance(part, _WRAPPERS):
                unread += gc.get_referents(part)
            elif isinstance(part, type):
                if _is_users(part):
                    unread += (x for x in vars(part).values() if isinstance(x, _CALLED))
                    unread += part.__bases__
                    found = list(_attributes(part, names))
            elif not (isinstance(part, ModuleType) and is_library(vars(part))):
                unread += type(part), *(_contents(part) or ())
                unread += part.children() if isinstance(part, nn.Module) else ()
                found = list(_attributes(part, names))
            self._found += found
            unread += (part.value for part in found)

    @functools.cached_property
    def _lists(self) -> tuple[list[Any], list[object], list[_Saved]]:
        found = self._found
        return [x.read for x in found], [x.value for x in found], [x for x in found if x._inside]

    def first_changed(self) -> str | None:
        reads, values, containers = self._lists
        are_same = all(map(operator.is_, map(operator.call, reads), values))
        for part in containers if are_same else self._found:
            if part.has_changed():
                return part.title
        return None
