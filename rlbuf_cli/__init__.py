"""The rlbuf command, and the only place where envs, agents and buffers meet."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import InputError, RunError
from .registry import register

if TYPE_CHECKING:
    from .logs.batches import log_buffers
    from .worker import Worker

__all__ = ["InputError", "RunError", "Worker", "log_buffers", "register"]

_ON_DEMAND = {"Worker": ".worker", "log_buffers": ".logs.batches"}  # as they import torch


def __getattr__(name: str) -> Any:
    if name in _ON_DEMAND:
        return getattr(importlib.import_module(_ON_DEMAND[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
