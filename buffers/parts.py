"""Samplers and views as named parts, which a file or a spec can describe as a mapping."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

import numpy as np

from rlbuf.core.data import State
from rlbuf.core.registry import PARTS, enrol

from . import checks

T = TypeVar("T")


def setting(default: T, meaning: str, low: int = 0, high: float = math.inf, **options: Any) -> T:
    """A dataclass field that is held to its type and limits. `rlbuf list` shows its meaning."""
    metadata = {"help": meaning, "limits": (low, high)}
    field: T = dataclasses.field(default=default, metadata=metadata, **options)
    return field


@dataclasses.dataclass(eq=False)
class Part:
    """The dataclass fields of a part are its settings."""

    role: ClassVar[str]
    kind: ClassVar[str] = ""
    follows_links: ClassVar[bool] = False
    """Whether it needs to know which rows come before and after each other."""

    def __init_subclass__(cls) -> None:
        """A subclass that has a name of its own can be loaded by it."""
        if vars(cls).get("kind"):
            enrol(cls.role, cls.kind, cls)

    def __post_init__(self) -> None:
        """A subclass that gives a setting another default is held to its limits too."""
        kinds = filter(dataclasses.is_dataclass, type(self).__mro__)
        fields = [field for kind in kinds for field in dataclasses.fields(kind)]
        for name, field in {f.name: f for f in fields if "limits" in f.metadata}.items():
            value, (low, high) = getattr(self, name), field.metadata["limits"]
            if field.type is bool:
                if not isinstance(value, bool | np.bool_):
                    raise ValueError(f"{name} must be true or false, not {value!r}")
            elif field.type is int:
                setattr(self, name, checks.whole_number(name, value, low))
            elif get_origin(field.type) is Literal:
                checks.check_choice(name, value, get_args(field.type))
            elif value is not None or field.type is float:
                checks.check_range(name, value, low, high)

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        return {kind: part for kind, part in PARTS[cls.role].items() if issubclass(part, cls)}

    @classmethod
    def resolve(cls, value: "Part | str | Mapping[str, object]") -> Self:
        """A part from itself, from its name, or from a mapping of `kind` and its settings."""
        role = cls.__name__.lower()
        if isinstance(value, cls):
            return value
        if not isinstance(value, str | Mapping):
            raise ValueError(f"{role} must be a {cls.__name__} object, a name or a dict: {value!r}")
        settings = {"kind": value} if isinstance(value, str) else dict(value)
        kind, kinds = settings.pop("kind", None), cls.kinds()
        if not isinstance(kind, str) or kind not in kinds:
            raise ValueError(
                f"there is no {role} {kind!r}. Choose from {', '.join(sorted(kinds))}, "
                "or import the code that defines it first."
            )
        known = [field.name for field in dataclasses.fields(kinds[kind])]
        for key in settings.keys() - known:
            raise ValueError(f"{key!r} is not a setting of {kind!r}, which takes {known}")
        return kinds[kind](**settings)

    def describe(self) -> State:
        """The mapping that `resolve` reads. Functions are left out."""
        values = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}
        return {"kind": vars(type(self)).get("kind") or type(self).__name__} | {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in values.items()
            if not callable(value)
        }
