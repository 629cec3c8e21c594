"""Carrying out a table of calls, with helper threads for the large ones.

A line is a routine's address, whether it is worth sharing, and its arguments. The caller leaves the
line on each helper's desk, does its own part, and takes back any part that has not been started. So
a helper that sleeps, or that has no core, holds nothing up. Whoever waits gives its core away.
"""

import contextlib
import ctypes
import sys
import threading
from collections.abc import Iterator

import numpy as np
from llvmlite import ir
from numba import types

from rlbuf.core.data import Array
from rlbuf.core.data.calls import Calls, needs
from rlbuf.core.data.jit import emitted, kernel, kernel_without_lock

from ..native import LONG, MOST_ARGUMENTS, WHOLE, call, longs, routine

_LINE = 2 + MOST_ARGUMENTS  # longs
_DESK = 32  # longs, so that no two share a cache line. The first is the line
_DONE, _LOW, _HIGH, _YIELD, _SHARE_OUT = 1, 2, 3, 4, 5
_LOOKS = 2000  # at a desk, before the core is offered to others: about a microsecond
_WAITS = 300  # of those, before a helper sleeps

if sys.platform == "win32":
    _yield_core = ctypes.windll.kernel32.SwitchToThread
else:
    _yield_core = ctypes.CDLL(None).sched_yield


@emitted(types.int64(types.int64, types.int64))
def _exchange(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> ir.Value:
    return builder.atomic_rmw(
        "xchg", builder.inttoptr(address, LONG.as_pointer()), value, "acq_rel"
    )


@emitted(types.int64(types.int64))
def _look(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load_atomic(builder.inttoptr(address, LONG.as_pointer()), "acquire", 8)


@kernel
def _wait(desk: int, place: int) -> bool:
    """For a moment. Whether anything came to that place on the desk."""
    for _ in range(_LOOKS):
        if _look(desk + 8 * place):
            return True
    call(longs(desk)[_YIELD], desk, 0, 0)
    return False


@kernel
def _do_part(line: int, desk: int) -> None:
    call(longs(line)[0], line + 16, longs(desk)[_LOW], longs(desk)[_HIGH])


@routine()  # so that it is compiled only for a run that has helpers
def _share_out(line: int, desks: int) -> int:
    """A core may be slowed by others' work, so the caller's part grows whenever it has to wait."""
    helpers, own = longs(desks)[0], longs(desks)[_HIGH]
    for helper in range(helpers):
        desk = desks + 8 * _DESK * (helper + 1)
        longs(desk)[_LOW] = own + (WHOLE - own) * helper // helpers
        longs(desk)[_HIGH] = own + (WHOLE - own) * (helper + 1) // helpers
        _exchange(desk, line)
    _do_part(line, desks)
    has_waited = False
    for desk in range(desks + 8 * _DESK, desks + 8 * _DESK * (helpers + 1), 8 * _DESK):
        if _exchange(desk, 0):
            _do_part(line, desk)
            continue
        while not _look(desk + 8 * _DONE):
            has_waited = True
            _wait(desk, _DONE)
        _exchange(desk + 8 * _DONE, 0)
    even = WHOLE // (helpers + 1)
    longs(desks)[_HIGH] = min(max(own + (1 if has_waited else -1), even // 2), even + even // 2)
    return 0


@kernel_without_lock
def _execute(line: int, desks: int) -> None:
    """Up to an empty line. The caller's own desk holds the count of helpers."""
    while longs(line)[0]:
        if longs(line)[1] and longs(desks)[0]:
            call(longs(desks)[_SHARE_OUT], desks, line, desks)
        elif call(longs(line)[0], line + 16, 0, WHOLE):
            raise IndexError("an index, such as an action, is outside the choices that it has")
        line += 8 * _LINE


@kernel_without_lock
def _serve(desk: int) -> None:
    waits = 0
    while waits < _WAITS:
        waits += 1
        line = _exchange(desk, 0) if _wait(desk, 0) else 0
        if line:
            _do_part(line, desk)
            _exchange(desk + 8 * _DONE, 1)
            waits = 0


class _Helpers:
    def __init__(self, count: int) -> None:
        self.count, self.is_over = count, False
        self._memory = np.zeros((count + 2, _DESK), np.int64)
        self._memory[0, [0, _HIGH]] = count, WHOLE // (count + 1)
        self._memory[:, _YIELD] = ctypes.cast(_yield_core, ctypes.c_void_p).value or 0
        self._memory[0, _SHARE_OUT] = count and _share_out.address
        self.desks: int = self._memory.ctypes.data
        self.wake = threading.Event()
        self.threads = [
            threading.Thread(target=self._help, args=(part + 1,), daemon=True)
            for part in range(count)
        ]

    def _help(self, part: int) -> None:
        while self.wake.wait() and not self.is_over:
            _serve(self.desks + 8 * _DESK * part)
            self.wake.clear()
            if self.is_over:
                self.wake.set()


_NOBODY = _Helpers(0)


class _Own(threading.local):
    helpers = _NOBODY


_own = _Own()


@contextlib.contextmanager
def using_threads(count: int) -> Iterator[None]:
    """For the tapes that this thread replays. The count changes their speed, and no result."""
    before, helpers = _own.helpers, _Helpers(count - 1)
    for thread in helpers.threads:
        thread.start()
    _own.helpers = helpers
    try:
        yield
    finally:
        _own.helpers, helpers.is_over = before, True
        helpers.wake.set()
        for thread in helpers.threads:
            thread.join()


class Table:
    def __init__(self, lines: list[list[int]], memory: object) -> None:
        self._memory = memory  # which owns all that the lines point to
        self._lines: Array = np.array([x + [0] * (_LINE - len(x)) for x in [*lines, []]], np.int64)
        self._place: int = self._lines.ctypes.data
        self._is_shared = any(line[1] for line in lines)

    def __call__(self) -> None:
        helpers = _own.helpers if self._is_shared else _NOBODY
        if helpers.count and not helpers.wake.is_set():
            helpers.wake.set()
        _execute(self._place, helpers.desks)

    def bind(self, calls: Calls) -> None:
        """Unless it has helpers, which only Python can wake."""
        needs(not (self._is_shared and _own.helpers.count))
        calls.hold(self)
        calls.add(_execute, self._place, _NOBODY.desks)
