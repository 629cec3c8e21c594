"""A column of events, such as view and purchase, as their rewards."""

from collections.abc import Mapping

import polars as pl

from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed
from rlbuf.readers.tables.account import Findings


def _plain(cells: pl.Series) -> pl.Series:
    return cells.str.normalize("NFC").str.to_lowercase().str.replace(r"^(\d+)\.0+$", "$1")


def rewards_of(
    cells: pl.Series, lines: pl.Series, events: Mapping[str, float | None], findings: Findings
) -> pl.Series:
    """Null for an empty cell, and for an event that is to be left out."""
    names, plain = _plain(pl.Series(map(str, events), dtype=pl.String)), _plain(cells)
    if len(others := cells.filter(~plain.is_in([*names, ""])).unique(maintain_order=True)):
        raise FormatError(
            f"it has the events {listed(others.to_list(), 8)}, which {findings.section}.events "
            "lacks. Give each a reward, or null to leave its rows out.",
            ("events",),
        )
    rewards = plain.replace_strict(
        dict(zip(names, events.values(), strict=True)), default=None, return_dtype=pl.Float32
    )
    left_out = lines.filter(rewards.is_null() & (cells != ""))
    findings.tally("events", "whose event has the reward null", left_out, severity="info")
    return rewards
