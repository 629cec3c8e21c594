"""The rlbuf command, and the only place where envs, agents and buffers meet."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import InputError, RunError
from .registry import register
from .run.watching import Callback

if TYPE_CHECKING:
    from .api import Policy, evaluate, load_policy, train
    from .logs.batches import log_buffers
    from .worker import Worker

__all__ = [
    "Callback", "InputError", "Policy", "RunError", "Worker",
    "evaluate", "load_policy", "log_buffers", "register", "train",
]  # fmt: skip

# These import torch, which the command line must not do before it needs to.
_ON_DEMAND = {"Worker": ".worker", "log_buffers": ".logs.batches"} | dict.fromkeys(
    ("Policy", "evaluate", "load_policy", "train"), ".api"
)


def __getattr__(name: str) -> Any:
    if name in _ON_DEMAND:
        return getattr(importlib.import_module(_ON_DEMAND[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
