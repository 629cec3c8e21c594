"""What the reader is told, and what it says."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

from ..settings import TableSettings


def parts_of(folder: Path) -> list[Path]:
    """The Parquet files that make up one table, with 2 before 10. LeRobot has them under data."""
    found = [*folder.glob("[!._]*.parquet")] or [*folder.glob("data/**/[!._]*.parquet")]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


class TableFormat(TableSettings):
    """What is known of a file before it is read. Each kind of table has a subclass."""

    section: ClassVar[str] = "data"
    """Where the user writes the settings, for messages to name them."""
    row: ClassVar[str] = "entry"
    """What a row stands for."""
    noun: ClassVar[str] = ""
    """If it has one, a layout that is in doubt is refused."""
    cells: ClassVar[str] = "cells"
    spreads_vectors: ClassVar[bool] = True
    """Whether a list of numbers in a Parquet or JSON cell becomes a column for each."""
    headings: ClassVar[Collection[str]] = ()
    """What only a header would say, `simplified`."""

    def is_literal(self) -> bool:
        """Whether late keys go unread, and each block of text is taken to have one encoding."""
        return False

    def names_roles(self, cells: list[str]) -> bool:
        """Whether this row is surely the header."""
        return False
