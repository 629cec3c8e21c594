"""The rlbuf command, and three Python names that the manual imports from here."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlbuf.recsys.batches import log_buffers
    from rlbuf.training import Worker, register

__all__ = ["Worker", "log_buffers", "register"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "rlbuf.recsys.batches" if name == "log_buffers" else "rlbuf.training"
    return getattr(importlib.import_module(home), name)
