"""The spec's `data` section, for a log."""

from typing import Annotated, Literal

from pydantic import Field

from rlbuf.readers.settings import FileSettings

from .reading.settings import LogSettings


class LogTaskSettings(LogSettings, FileSettings):
    paths = ("path", "embeddings", "item_features", "cache")
    trained = ("max_history",)

    prepare: list[str] = Field(
        [], description="Your own registered steps, run on the log in order."
    )
    positive: str | dict[str, float] | None = Field(
        None,
        description="Positives: `all`, a column above 0, or `{column: least}`. Null: the liked.",
    )
    reward: dict[str, float] | None = Field(
        None, description="`{column: weight}`. Null: the scaled rating, or the click, or 1."
    )
    split: Literal["users", "time", "leave_one_out", "none"] = Field(
        "users", description="How rows are held out."
    )
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="Chooses the held-out users. Null is the run's seed."
    )
    held_out: float = Field(
        0.1, gt=0, lt=0.5, description="The share for validation, and as much again for testing."
    )
    min_history: int = Field(1, ge=1, description="Users with fewer rows are left out.")
    min_context: int | None = Field(
        None, ge=1, description="Rows that must come before a scored one. Null is 1."
    )
    repeats: bool | Literal["auto"] = Field(
        "auto", description="Whether an item that was seen may be recommended. auto: if users do."
    )
    blend: Annotated[float, Field(ge=0, le=100)] | Literal["auto"] = Field(
        "auto",
        description="auto serves what ranks the validation rows best. A number serves the "
        "network, with recency_knn's votes at that weight.",
    )
    refit: bool = Field(True, description="After scoring, learn from the held-out rows too.")
    frame_size: int = Field(10, ge=1, le=1000, description="Items in a frame.")
    max_history: int | None = Field(
        None, ge=1, le=100_000, description="Items that the agent sees. Null: a frame; or 50."
    )
    embeddings: str | None = Field(None, description="A file of item vectors. Null fits them.")
    item_features: str | None = Field(
        None, description="A table of items, by which those with no rows get their vectors."
    )
    embedding_size: int = Field(64, ge=2, le=4096, description="The size of fitted embeddings.")
    cache: bool | str = Field(
        True,
        union_mode="left_to_right",  # so that `off` is no folder
        description="A folder for prepared logs; true is the user's cache, and false none.",
    )

    @property
    def length(self) -> int:
        return self.max_history or self.frame_size
