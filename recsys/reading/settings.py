"""The settings that say how a log is read."""

from typing import Literal

from pydantic import Field, field_validator

from rlbuf.readers.settings import TableSettings

Role = Literal[
    "user", "item", "rating", "time", "click", "event", "propensity", "request", "position"
]


class LogSettings(TableSettings):
    columns: dict[Role, int | str | None] = Field(
        default={}, description="The column for each role, by name or by position from 1."
    )
    date_format: str | None = Field(
        default=None, description="A strftime pattern, if not detected."
    )
    duplicates: Literal["auto", "drop", "keep"] = Field(
        default="auto", description="Rows that repeat exactly. Auto keeps them if times are coarse."
    )
    events: dict[str, float | Literal["auto"] | None] | None = Field(
        default=None,
        description="`{view: 0.2, buy: 1, ping: null}`: rewards, or null to drop. Unset, or for "
        "the rest with `'*': auto`, they go by name.",
    )
    as_is: bool = Field(
        default=False,
        description="Infer no meaning: ties keep the file's order, and all rows count.",
    )

    @field_validator("date_format")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None and "%" not in pattern:
            raise ValueError("give a pattern such as '%d/%m/%Y %H:%M'")
        return pattern
