"""Tables of users' or items' features, as small integer codes."""

from pathlib import Path

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.notes import note
from rlbuf.core.progress import report
from rlbuf.readers.tables.numbers import to_numbers

from ..logs.features import rows_for
from ..reading import read_table

CODES = 16
"""Codes of a feature. 0 is missing, or one of a text column's rarer values."""


def read_features(path: Path, ids: Array) -> dict[str, Array]:
    """Each column after the first, which holds the ids, as a code for each of `ids`.

    An empty id is padding.
    """
    table = read_table(path)
    names = table.to_series(0)
    rows, real = rows_for(table, ids, path), ids != ""
    if len(unused := names.filter(~names.is_in(ids[real].tolist()))):
        note(
            f"{len(unused):,} of the {len(names):,} rows of {path} are not used: their ids, such "
            f"as {unused[0]!r}, are not in the log."
        )
    if len(lacking := ids[real & (rows < 0)]):
        note(
            f"{len(lacking):,} of the log's ids, such as {str(lacking[0])!r}, are not in {path}, "
            "so their features count as missing."
        )
    features = {}
    for column in table.get_columns()[1:]:
        features[column.name] = np.append(_codes(column), 0)[rows]
        report(f"coding {path.name}", len(features) / (table.width - 1))
    return features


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
        except FormatError:
            return codes
        edges = np.quantile(numbers, np.arange(1, CODES - 1) / (CODES - 1))
        codes[filled] = 1 + edges.searchsorted(numbers)
    return codes
