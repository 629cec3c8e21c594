"""Training, scoring and acting: where envs, agents and buffers meet."""

import importlib
from typing import TYPE_CHECKING

from rlbuf.core.errors import InputError, RunError

from .callbacks import Callback
from .spec.parts import register

if TYPE_CHECKING:
    from .api import LoadedPolicy, estimate, evaluate, load_policy, train
    from .schedules.base import Schedule
    from .spec.sections import Section
    from .tasks.base import Problem, Purpose, Task
    from .worker import Worker

__all__ = [
    "Callback", "InputError", "LoadedPolicy", "Problem", "Purpose", "RunError", "Schedule",
    "Section", "Task", "Worker", "estimate", "evaluate", "load_policy", "register", "train",
]  # fmt: skip

# These import torch, which the command line must not do before it needs to.
_ON_DEMAND = {"Worker": ".worker", "Schedule": ".schedules.base", "Section": ".spec.sections"}
_ON_DEMAND |= dict.fromkeys(("Problem", "Purpose", "Task"), ".tasks.base")
_ON_DEMAND |= dict.fromkeys(
    ("LoadedPolicy", "estimate", "evaluate", "load_policy", "train"), ".api"
)


def __getattr__(name: str) -> object:
    if name in _ON_DEMAND:
        return getattr(importlib.import_module(_ON_DEMAND[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
