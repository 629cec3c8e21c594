"""The one registry: every part that a spec or a file can name, by its role and its name."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

PARTS: defaultdict[str, dict[str, Any]] = defaultdict(dict)


def is_built_in(part: Callable[..., object]) -> bool:
    return part.__module__.startswith("rlbuf.")


def enrol(role: str, name: str, part: Callable[..., object]) -> bool:
    """False if the name is that of a built-in part, which stays."""
    if name in PARTS[role] and is_built_in(PARTS[role][name]) and not is_built_in(part):
        return False
    PARTS[role][name] = part
    return True
