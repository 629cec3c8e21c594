"""A section of a spec, and those that say how to read a file."""

from typing import Any, ClassVar, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, StrictBool, field_validator

Mapped: TypeAlias = dict[str, Any]
"""A mapping whose keys are for some part, an env or a wrapper to check."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, frozen=True
    )
    paths: ClassVar[tuple[str, ...]] = ()
    """The settings that name files. They are made absolute, and may move before a run resumes."""
    trained: ClassVar[tuple[str, ...]] = ()
    """Those that shape the networks, and so cannot change when a checkpoint is used."""


class FileSettings(Section):
    paths: ClassVar[tuple[str, ...]] = ("path",)

    path: str = Field(description="The file to learn from. `data: PATH` is short for this.")
    map: dict[str, str | StrictBool | list[str] | dict[str, str] | None] = Field(
        {},
        description="For steps under other names: `{role: array}`, or a table's `{role: columns}`.",
    )


class TableSettings(Section):
    separator: str | None = Field(
        default=None, description="What separates a table's cells, if not detected."
    )
    header: bool | None = Field(
        default=None, description="Whether it has a header, if not detected."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="Its decimal mark, if not detected."
    )

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, mark: str | None) -> str | None:
        if mark == "" or set(mark or "") & set('"\r\n'):
            raise ValueError("give text such as ';', '::', tab or space")
        return mark


class StepsFile(TableSettings, FileSettings):
    @field_validator("map")
    @classmethod
    def _check_map(cls, given: Mapped) -> Mapped:
        for role, own in given.items():
            if role in ("series", "as_is") and own not in (True, False, None):
                raise ValueError(f"{role} must be true or false")
            if role not in ("series", "as_is") and isinstance(own, bool):
                raise ValueError(f"{role} takes a name, so put {str(own).lower()} in quotes")
            if isinstance(own, dict) and (role, *own) != ("reward", "formula"):
                raise ValueError("the only mapping here is reward: {formula: ...}")
        return given
