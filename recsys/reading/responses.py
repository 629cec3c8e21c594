"""A column that may hold a response, which only the whole file shows."""

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.roles import simplified
from rlbuf.readers.tables.account import Findings
from rlbuf.readers.tables.numbers import Numbers, is_missing

from .names import LABELS, QUANTITIES


def as_numbers(cells: pl.Series) -> Array:
    """NaN where a cell is empty, and infinite where it is no number."""
    values = Numbers("", ".", None, Findings()).read(cells).cast(pl.Float32)
    if values.has_nulls():
        values = values.set(values.is_null() & ~is_missing(cells), np.inf)
    return values.to_numpy()


def are_flags(values: Array) -> bool:
    """But for a few slips."""
    return bool(np.isin(values, (-1, 0, 1)).sum() >= 0.98 * (~np.isnan(values)).sum())


def response_in(name: str, values: Array) -> Array | None:
    """None if it holds none, or the same for all rows."""
    if simplified(name) in QUANTITIES:
        values = values < 0  # a return
    elif simplified(name) in LABELS and are_flags(values):
        # Where only the 1s are marked, the rest are 0. Where labels began late, the rest count.
        is_late = (values <= 0).any() and np.isnan(values).mean() > 0.5
        values = (values == 1) | (np.isnan(values) & is_late)
    elif simplified(name) in LABELS or np.isinf(values).sum() > np.isfinite(values).sum():
        return None
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    return values if values.min() < values.max() else None
