"""The rlbuf command. The Python names that it offers live in rlbuf.training and rlbuf.recsys."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlbuf.recsys.batches import log_buffers
    from rlbuf.training import (
        Callback,
        InputError,
        Policy,
        RunError,
        Worker,
        evaluate,
        load_policy,
        register,
        train,
    )  # fmt: skip

__all__ = [
    "Callback", "InputError", "Policy", "RunError", "Worker",
    "evaluate", "load_policy", "log_buffers", "register", "train",
]  # fmt: skip


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "rlbuf.recsys.batches" if name == "log_buffers" else "rlbuf.training"
    return getattr(importlib.import_module(home), name)
