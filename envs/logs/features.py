"""Tables of users' or items' features, as small integer codes."""

from pathlib import Path

import numpy as np
import polars as pl

from rlbuf.buffers.data import Array

from .reading import LogError, read_table, to_numbers

CODES = 16
"""Codes of a feature. 0 is missing, or one of a text column's rarer values."""


def read_features(path: Path, ids: Array) -> dict[str, Array]:
    """Each column after the first, which holds the ids, as a code for each of `ids`."""
    table = read_table(path)
    names = table.to_series(0)
    if names.is_duplicated().any():
        raise LogError(
            f"{path} has more than one row for {names.filter(names.is_duplicated())[0]!r}"
        )
    row_of = {name: row for row, name in enumerate(names)}
    rows = np.array([row_of.get(name, -1) for name in ids.tolist()])
    if (rows < 0).all():
        raise LogError(
            f"the first column of {path} has none of the log's ids, such as {str(ids[0])!r}"
        )
    return {column.name: np.append(_codes(column), 0)[rows] for column in table.get_columns()[1:]}


def _codes(cells: pl.Series) -> Array:
    """Numbers with many values go into equally full bins. Else the commonest values count."""
    filled = (cells != "").to_numpy()
    values, inverse, counts = np.unique(
        np.array(cells, str)[filled], return_inverse=True, return_counts=True
    )
    ranks = np.argsort(np.argsort(-counts, kind="stable")) + 1
    codes = np.zeros(len(cells), np.int8)
    codes[filled] = np.where(ranks < CODES, ranks, 0)[inverse]
    if len(values) >= CODES:
        try:
            numbers = to_numbers(cells.filter(filled))
        except LogError:
            return codes
        codes[filled] = 1 + np.quantile(
            numbers, np.arange(1, CODES - 1) / (CODES - 1)
        ).searchsorted(numbers)
    return codes
