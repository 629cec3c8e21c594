"""What a tape cannot see: the Python objects around it, which may change or be changed."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from torch import Tensor, nn

from rlbuf.buffers.data import Nested

_PLAIN = (int, float, str, bytes, type(None), np.generic)
_LARGEST = 1 << 16  # bytes of an array whose values are watched


class BrokenRule(ValueError):
    def __init__(self, fault: str) -> None:
        super().__init__(
            f"a @compiled update {fault}. All that varies between its calls must be in its "
            "arguments, in tensors that are changed in place, or drawn by self.normal."
        )
        self.fault = fault


class Wiring:
    """Tells when a layer has been replaced, or a weight replaced, moved or frozen."""

    def __init__(self, parts: Iterable[nn.Module | Tensor]) -> None:
        holder = nn.Module()
        for index, part in enumerate(parts):
            (holder._modules if isinstance(part, nn.Module) else holder._buffers)[str(index)] = part  # type: ignore[assignment]
        self._layers = [layer._modules for layer in holder.modules()]
        tables: list[Nested] = [t for x in holder.modules() for t in (x._parameters, x._buffers)]
        self._slots = [(table, key) for table in tables for key in table if table[key] is not None]
        self._before = list(map(dict, self._layers)), self._weights()

    def _weights(self) -> list[tuple[int, bool]]:
        return [(t[key].data_ptr(), t[key].requires_grad) for t, key in self._slots if key in t]

    def has_changed(self) -> bool:
        return self._before != (self._layers, self._weights())


def _contents(value: Nested) -> tuple[Nested, ...] | None:
    """None, unless it is a container."""
    if isinstance(value, np.ndarray):
        return (
            (value.tobytes(),) if value.nbytes <= _LARGEST and not value.dtype.hasobject else None
        )
    if isinstance(value, dict):
        return (*value, *value.values())
    return tuple(value) if isinstance(value, list | tuple | deque | set) else None


def _is_same(old: Nested, new: Nested) -> bool:
    return old is new or (isinstance(old, _PLAIN) and type(old) is type(new) and bool(old == new))


class _Saved:
    """An attribute as it was, down to the contents of its containers."""

    def __init__(self, owner: object, name: str) -> None:
        self.title, self._table, self._name = f"{type(owner).__name__}.{name}", vars(owner), name
        self._value = value = vars(owner)[name]
        self._state = value.bit_generator.state if isinstance(value, np.random.Generator) else None
        self._inside: dict[int, tuple[Nested, tuple[Nested, ...]]] = {}
        unread = [value]
        while unread:
            if (
                id(part := unread.pop()) not in self._inside
                and (own := _contents(part)) is not None
            ):
                self._inside[id(part)] = part, own
                unread += own

    def has_changed(self) -> bool:
        if not _is_same(self._value, self._table.get(self._name, self)):
            return True
        for part, own in self._inside.values():
            now = _contents(part) or ()
            if len(now) != len(own) or not all(map(_is_same, own, now)):
                return True
        return False

    def undo(self) -> bool:
        """Whether there was anything to undo."""
        if self._state is not None and repr(self._state) != repr(self._value.bit_generator.state):
            self._value.bit_generator.state = self._state
        elif not self.has_changed():
            return False
        self._table[self._name] = self._value
        for part, own in self._inside.values():
            if isinstance(part, np.ndarray):
                part.flat[:] = np.frombuffer(own[0], part.dtype)
            elif not isinstance(part, tuple):
                part.clear()
                pairs = (
                    zip(own, own[len(own) // 2 :], strict=False) if isinstance(part, dict) else own
                )
                (part.update if isinstance(part, dict | set) else part.extend)(pairs)
        return True


def _noting(kind: type, names: set[str]) -> type:
    def read(self: object, name: str) -> object:
        names.add(name)
        return kind.__getattribute__(self, name)  # type: ignore[call-arg, arg-type]

    return type(kind.__name__, (kind,), {"__getattribute__": read, "__module__": kind.__module__})


class Reads:
    """The attributes that an update read, as they were then."""

    def __init__(self) -> None:
        self._found: list[_Saved] = []

    @contextlib.contextmanager
    def watching(self, owners: Sequence[object]) -> Iterator[None]:
        """Their attributes are put back afterwards, and it is an error if that is needed."""
        saved = [{name: _Saved(owner, name) for name in vars(owner)} for owner in owners]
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
                self._found += [before[name] for name in sorted(names & before.keys())]
        if changed:
            raise BrokenRule(f"changes {changed[0]} in Python, which a replay would not do")

    def first_changed(self) -> str | None:
        for part in self._found:
            if part.has_changed():
                return part.title
        return None
