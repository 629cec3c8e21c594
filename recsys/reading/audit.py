"""Signs that a log with no header has the item first."""

from dataclasses import replace

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import finding

from .model import Log, LogFormat
from .order import SORTED_BY_ITEM, sorted_by_item

__all__ = ["SORTED_BY_ITEM", "SWAPPED_COLUMNS", "right_way_round", "sorted_by_item"]

SWAPPED_COLUMNS = "swapped_columns"

_USERS = r"(?i)^(u|us[e]?r|cust|customer|member|visitor)[-_ ]?\d+$|^A[0-9A-Z]{11,27}$"
_ITEMS = r"(?i)^(i|item|sku|prod|product|movie|song|track|video|tt)[-_ ]?\d+$|^B0[0-9A-Z]{8}$"


def _signs(index: Array, ids: Array, time: Array | None) -> Array:
    """That these are users: by their spelling, even counts, rows together and times together."""
    names, counts = pl.Series(ids[:: 1 + len(ids) // 1000]).str, np.bincount(index)
    spelling = names.contains(_USERS).to_numpy().mean() - names.contains(_ITEMS).to_numpy().mean()
    if len(ids) < 10 or len(index) < max(100, 2 * len(ids)):
        return np.array([round(spelling), 0, 0, 0])
    is_grouped, is_brief = np.count_nonzero(index[1:] != index[:-1]) < 1.1 * len(ids), False
    if time is not None:
        rows = slice(None, None, 1 + len(index) // 500_000)
        ranks, own = pl.Series(time[rows]).rank().to_numpy(), index[rows]
        seen = np.bincount(own)
        spread = np.square(ranks - np.bincount(own, ranks)[own] / seen[own]).sum()
        is_brief = spread < 0.25 * ranks.var() * (len(own) - np.count_nonzero(seen))
    return np.array([round(spelling), counts.var() < 0.1 * counts.mean(), is_grouped, is_brief])


def right_way_round(log: Log, format: LogFormat) -> Log:
    """For a log whose users and items were taken by their position alone."""
    first, second = (
        _signs(log.user, log.user_ids, log.time),
        _signs(log.item, log.item_ids, log.time),
    )
    spelling, even, grouped, brief = second - first
    # 16 items for each user are real (MovieLens), but those recur. Best-sellers stand out.
    lengths, recur = np.bincount(log.user), np.median(np.bincount(log.item)) > 1
    ratio = 20 if recur else np.inf if first[2] and lengths.max() < 3 * lengths.mean() else 4
    doubt = (len(log.item_ids) >= max(ratio * len(lengths), 100)) + even + (grouped > 0) + brief
    if spelling < 0 or (doubt <= 0 and not spelling):
        return log
    user, item, key = (
        int(log.columns["user"]),
        int(log.columns["item"]),
        f"{format.section}.columns",
    )
    message = (
        f"there is no header, and column {item} ({len(log.item_ids):,} ids) looks more like the "
        f"users than column {user} ({len(lengths):,} ids). Set {key} to {{user: {item}, item: "
        f"{user}}} if it is, or else to {{user: {user}, item: {item}}}."
    )
    if format.as_is:
        return replace(log, findings=[*log.findings, finding(SWAPPED_COLUMNS, f"T{message[1:]}")])
    if not (spelling or (even > 0 and doubt > 1)):
        raise FormatError(message, ("columns",))
    columns = log.columns | {"user": str(item), "item": str(user)}
    taken = ", ".join(f"{position} as the {role}" for role, position in columns.items())
    said = f"There is no header, and the item is first. Took column {taken}. {key} changes that."
    findings = [f | {"message": said} if f["code"] == "no_header" else f for f in log.findings]
    settled = log.settled | {"columns": {**format.columns, "user": item, "item": user}}
    swapped = log.item, log.user, log.item_ids, log.user_ids
    return Log(*swapped, log.time, log.values, columns, findings, log.request, settled)
