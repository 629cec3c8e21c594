"""A log as a polars DataFrame, for users' own preparation steps, and back."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError

from ..reading import Log


def to_frame(log: Log) -> pl.DataFrame:
    ids = {"user": pl.Series(log.user_ids)[log.user], "item": pl.Series(log.item_ids)[log.item]}
    order = {"time": log.time, "request": log.request}
    return pl.DataFrame(ids | {n: own for n, own in order.items() if own is not None} | log.values)


def _numbered(column: pl.Series) -> tuple[Array, Array]:
    text = column.cast(pl.String)
    return (text.rank("dense") - 1).to_numpy().astype(np.int32), np.array(text.unique().sort(), str)


def from_columns(columns: pl.DataFrame | Mapping[str, Array]) -> Log:
    """Besides `user`, `item`, `time` and `request`, every numeric column is kept."""
    if not isinstance(columns, pl.DataFrame | Mapping):
        raise FormatError(f"it must return a polars DataFrame, not {type(columns).__name__}")
    frame = pl.DataFrame(columns)
    if not {"user", "item"} <= set(frame.columns) or frame.is_empty():
        raise FormatError("it must leave some rows, and the columns user and item")
    values = {
        column.name: column.cast(pl.Float32).to_numpy(writable=True)
        for column in frame.drop("user", "item", "time", "request", strict=False)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean
    }
    for name in frame.columns:
        if frame[name].null_count() or not np.isfinite(values.get(name, 0)).all():
            raise FormatError(f"the column {name} has missing or non-finite values")
    (user, user_ids), (item, item_ids) = _numbered(frame["user"]), _numbered(frame["item"])
    time = frame["time"].rank("dense").to_numpy().astype(np.int64) if "time" in frame else None
    return Log(
        user=user, item=item, user_ids=user_ids, item_ids=item_ids, time=time, values=values,
        columns={}, findings=[],
        request=frame["request"].hash().to_numpy() if "request" in frame else None,
    )  # fmt: skip
