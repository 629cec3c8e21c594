"""What the reader is told, and what it says."""

import functools
import re
import unicodedata
from collections.abc import Collection
from typing import ClassVar


class TableFormat:
    """What is known of a file before it is read. Each kind of table has a subclass."""

    section: ClassVar[str] = "data"
    """Where the user writes the three settings below, for messages to name them. None detects."""
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None

    row: ClassVar[str] = "entry"
    """What a row stands for."""
    noun: ClassVar[str] = ""
    """If it has one, a layout that is in doubt is refused."""
    cells: ClassVar[str] = "cells"
    spreads_vectors: ClassVar[bool] = True
    """Whether a list of numbers in a Parquet or JSON cell becomes a column for each."""
    headings: ClassVar[Collection[str]] = ()
    """What only a header would say, `simplified`."""

    def names_roles(self, cells: list[str]) -> bool:
        """Whether this row is surely the header."""
        return False


@functools.lru_cache(2**16)
def simplified(name: str) -> str:
    """userId, "User ID", user_id:token and "user_id (int)" are one name."""
    name = unicodedata.normalize("NFKC", name).casefold()
    name = re.sub(r"(?<=\w)(:(token|float)|\s*\([^()]*\)|\s*\[[^\[\]]*\])$", "", name)
    return re.sub(r"[\W_]", "", name)
