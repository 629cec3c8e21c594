"""What the reader is told, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.findings import Finding
from rlbuf.readers.tables.model import TableFormat
from rlbuf.readers.tables.table import read_cells

from .names import HEADINGS, fitting
from .settings import LogSettings, Role


class LogFormat(LogSettings, TableFormat):
    row: ClassVar[str] = "interaction"
    noun: ClassVar[str] = "log"
    cells: ClassVar[str] = "a user, an item and so on"
    spreads_vectors: ClassVar[bool] = False
    headings: ClassVar = HEADINGS
    required: ClassVar[tuple[str, ...]] = ("user", "item")

    def is_literal(self) -> bool:
        return self.as_is

    def names_roles(self, cells: list[str]) -> bool:
        def named(role: Role) -> set[int]:
            given = self.columns.get(role)
            found = fitting(role, cells)
            if isinstance(given, str) and not given.isdigit():
                found |= {i for i, cell in enumerate(cells) if cell.casefold() == given.casefold()}
            return found

        user, item = named("user"), named("item")
        return bool(item and user != item and (user or "user" not in self.required))


class _SideTable(LogFormat):
    noun: ClassVar[str] = ""
    spreads_vectors: ClassVar[bool] = True


def read_table(path: Path) -> pl.DataFrame:
    """Titles, features or embeddings: every cell as trimmed text, and "" where empty."""
    return read_cells(path, _SideTable()).cells


@dataclass
class Log:
    """The rows that were kept. Those whose times tie are in the order in which they count."""

    user: Array  # int32, into user_ids
    item: Array  # int32, into item_ids
    user_ids: Array  # as spelled, sorted as text
    item_ids: Array
    time: Array | None  # int64, in any one unit
    values: dict[str, Array]  # float32, all finite
    columns: dict[str, str]  # role -> the column chosen
    findings: list[Finding]
    request: Array | None = None  # the same number for the rows that were shown together
    settled: dict[str, object] = field(default_factory=dict)  # the settings that the file decided

    @property
    def ratings(self) -> Array | None:
        """Where it has none, its events' rewards stand for them."""
        return self.values.get("rating", self.values.get("event"))

    def by_time(self) -> Array:
        """The rows. Ties keep their order."""
        return np.arange(len(self.user)) if self.time is None else self.time.argsort(kind="stable")
