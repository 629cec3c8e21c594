"""Noticing when users' code breaks the one rule of compiled updates, which a tape cannot see."""

import contextlib
from collections.abc import Iterator, Sequence, Sized
from typing import Any

import numpy as np
from torch import Tensor

_PLAIN = (int, float, str, type(None), np.generic)
_ABSENT = object()


class BrokenRule(ValueError):
    """All that varies between calls must be in the arguments, in tensors, or drawn by the agent."""

    def __init__(self, fault: str) -> None:
        super().__init__(
            f"a @compiled update {fault}. All that varies between its calls must be in its "
            "arguments, in tensors that are changed in place, or drawn by self.normal."
        )
        self.fault = fault


_reads: dict[tuple[int, str], tuple[object, str, object]] = {}


def _watched(kind: type) -> type:
    def read(self: object, name: str) -> object:
        value = object.__getattribute__(self, "__dict__").get(name, _ABSENT)
        if isinstance(value, (*_PLAIN, Tensor, np.ndarray)):
            _reads.setdefault((id(self), name), (self, name, value))
        return kind.__getattribute__(self, name)  # type: ignore[call-arg, arg-type]

    return type(kind.__name__, (kind,), {"__getattribute__": read, "__module__": kind.__module__})


def _state(value: object) -> object:
    """Enough to tell that it was added to, or drawn from."""
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    return (
        len(value) if isinstance(value, Sized) and not isinstance(value, Tensor | np.ndarray) else 0
    )


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (isinstance(old, _PLAIN) and isinstance(new, _PLAIN) and bool(old == new))


class Reads:
    """The attributes that an update read, with the values that they had."""

    def __init__(self) -> None:
        self._found: list[tuple[object, str, object]] = []

    @contextlib.contextmanager
    def watching(self, owners: Sequence[object]) -> Iterator[None]:
        """Their attributes are put back afterwards, and it is an error if that is needed."""
        before = [(owner, type(owner), dict(vars(owner))) for owner in owners]
        states = [{name: _state(part) for name, part in own.items()} for _, _, own in before]
        changed = []
        for owner, kind, _ in before:
            object.__setattr__(owner, "__class__", _watched(kind))
        try:
            yield
        finally:
            self._found = list(_reads.values())
            for (owner, kind, own), state in zip(before, states, strict=True):
                object.__setattr__(owner, "__class__", kind)
                changed += [
                    f"{kind.__name__}.{name}"
                    for name, part in vars(owner).items()
                    if not _is_same(own.get(name, _ABSENT), part) or _state(part) != state[name]
                ]
                vars(owner).clear()
                vars(owner).update(own)
            _reads.clear()
        if changed:
            raise BrokenRule(f"changes {changed[0]} in Python, which a replay would not do")

    def check(self) -> None:
        for owner, name, value in self._found:
            if not _is_same(value, vars(owner).get(name, _ABSENT)):
                raise BrokenRule(f"reads {type(owner).__name__}.{name}, which has since changed")
