"""The rlbuf command, and the only place where envs, agents and buffers meet."""

from .errors import InputError, RunError
from .registry import register

__all__ = ["InputError", "RunError", "register"]
