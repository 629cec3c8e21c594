"""Side tables: titles, features and embeddings."""

from pathlib import Path

import polars as pl

from rlbuf.buffers.data.notes import note
from rlbuf.buffers.data.progress import report

from .findings import Findings
from .model import LogError, LogFormat
from .source import opened


def read_table(path: Path) -> pl.DataFrame:
    """Every cell as trimmed text, "" where empty. Unnamed columns are named by position, from 1."""
    findings = Findings()
    with opened(path, LogFormat(), findings, is_log=False) as source:
        blocks = []
        for block in source.blocks:
            blocks.append(block.drop("line"))
            report(f"reading {path.name}", source.share_read())
        if not sum(map(len, blocks)) and source.separator is None:
            raise LogError("it has no rows.")
        # There is no report to mention a lost row in, so none may be lost.
        findings.refuse_if_any("ragged", "not_json")
    for finding in findings.as_list():
        if finding["severity"] == "warning":
            note(f"{path}: {finding['message']}")
    names: list[str] = []
    for position, name in enumerate(source.names, 1):
        name = name or str(position)
        while name in names or (not source.names[position - 1] and name in source.names):
            name += f"_{position}"
        names.append(name)
    table = pl.concat(blocks, how="diagonal").fill_null("")
    table.columns = names
    return table
