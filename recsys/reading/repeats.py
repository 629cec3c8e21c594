"""Rows that are equal in every column: double entries, or things that happened twice."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rlbuf.core.data import Array

from .order import neighbours


def repeats(hashes: Array, *keys: Array) -> tuple[Array, Array]:
    """The rows that equal an earlier one, and that one. `keys` guard against clashing hashes."""
    ordered = np.sort(hashes)
    shared = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    del ordered
    rows = pl.Series(hashes).is_in(pl.Series(shared).implode()).arg_true()
    suspects = pl.DataFrame([column[rows] for column in (hashes, *keys)], orient="col")
    first = pl.col("row").first().over(suspects.columns)
    firsts = suspects.with_columns(row=rows).select(first).to_series()
    return rows.filter(rows != firsts).to_numpy(), firsts.filter(rows != firsts).to_numpy()


def is_coarse(user: Array, item: Array, clocks: Sequence[Array]) -> bool:
    """Whether the times are whole days or hours, or those of baskets."""
    rows, ties = neighbours(user, clocks)
    time, moves = clocks[0][rows], np.diff(item[rows]) != 0
    is_round = (time % 900 == 0).all() or ((time > 19_000_000) & (time < 21_000_000)).all()
    pairs = moves & (np.diff(user[rows]) == 0)
    return bool((is_round and len(clocks) == 1) or (ties & moves).sum() > 0.2 * pairs.sum())


def pasted(rows: Array, firsts: Array, user: Array, time: Array) -> Array:
    """Of the `repeats`, those that come of writing all rows twice, or a stretch of them."""
    originals, copies = np.unique(firsts, return_counts=True)
    if len(originals) == len(user) - len(rows) >= 10 and (times := np.gcd.reduce(copies + 1)) > 1:
        nth = np.arange(len(rows)) - np.repeat(copies.cumsum() - copies, copies) + 1
        return np.sort(
            rows[firsts.argsort(kind="stable")][nth >= np.repeat(copies + 1, copies) // times]
        )
    is_next = np.diff(rows) == 1
    stretch = np.append(0, np.cumsum(~is_next))
    # No real repeat goes on in step with its original from one basket to the next.
    crosses = is_next & (np.diff(firsts) == 1) & ((np.diff(user[rows]) | np.diff(time[rows])) != 0)
    return np.asarray(rows[np.bincount(stretch, np.append(0, crosses))[stretch] >= 5])
