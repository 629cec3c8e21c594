"""The rlbuf command, and the only place where envs, agents and buffers meet."""

from typing import TYPE_CHECKING, Any

from .errors import InputError, RunError
from .registry import register

if TYPE_CHECKING:
    from .worker import Worker

__all__ = ["InputError", "RunError", "Worker", "register"]


def __getattr__(name: str) -> Any:
    if name == "Worker":  # on demand, since it imports torch
        from .worker import Worker

        return Worker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
