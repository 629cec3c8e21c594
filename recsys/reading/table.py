"""Side tables: titles, features and embeddings."""

from pathlib import Path
from typing import ClassVar

import polars as pl

from rlbuf.core.notes import note
from rlbuf.readers.tables.account import Findings
from rlbuf.readers.tables.table import read_cells

from .model import LogFormat


class _SideTable(LogFormat):
    noun: ClassVar[str] = ""
    spreads_vectors: ClassVar[bool] = True


def read_table(path: Path) -> pl.DataFrame:
    """Every cell as trimmed text, "" where empty. Unnamed columns are named by position, from 1."""
    findings = Findings()
    table = read_cells(path, _SideTable(), findings)
    for finding in findings.as_list():
        if finding["severity"] == "warning":
            note(f"{path}: {finding['message']}")
    return table.cells
