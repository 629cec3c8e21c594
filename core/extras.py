"""Optional dependencies."""

import importlib.util

from .errors import InputError


def require(module: str, extra: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f'{purpose} needs {module}. In a clone of rlbuf: pip install ".[{extra}]"')
