"""The order of rows whose times tie."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.findings import Finding, finding

from .model import Log

SORTED_BY_ITEM = "sorted_by_item"

_SAMPLE_ROWS = 200_000
_FEWEST_PAIRS = 20  # of fewer, all may be in order by chance


def neighbours(user: Array, clocks: Sequence[Array]) -> tuple[Array, Array]:
    """Some users' rows in order, and for each but the last, whether the next one ties with it."""
    rows = np.flatnonzero(user % (1 + len(user) // _SAMPLE_ROWS) == 0)
    rows = rows[np.lexsort([key[rows] for key in (*clocks[::-1], user)])]
    return rows, np.all([np.diff(key[rows]) == 0 for key in (user, *clocks)], 0)


def _follows_the_ids(log: Log, clocks: Sequence[Array]) -> bool:
    rows, ties = neighbours(log.user, clocks)
    pairs = ties & (np.diff(log.item[rows]) != 0)
    for items in log.item[rows[:-1]], log.item[rows[1:]]:  # a landing page is first for a reason
        pairs &= 2 * np.bincount(items, pairs)[items] <= pairs.sum()
    if pairs.sum() < _FEWEST_PAIRS:
        return False
    ids, group = pl.Series(log.item_ids[log.item[rows]]), np.cumsum(~ties)[pairs]
    sizes = np.bincount(group)
    density = sizes[group].mean() / ids.n_unique()
    for key in ids, ids.str.to_lowercase(), ids.str.pad_start(log.item_ids.itemsize // 4):
        steps = np.diff(key.rank("dense").to_numpy().astype(int))[pairs]
        usual = np.unique(steps, return_counts=True)[1].max() / len(steps)
        for slips in steps > 0, steps < 0:
            whole = sizes[(np.bincount(group, slips) == 0) & (sizes > 5)].sum() / len(steps)
            # Episodes that are watched in turn rise too, but by one step, whereas a sort skips.
            is_series = usual > max(0.4 if slips.any() else 0.95, 1.2 * density)
            if (slips.mean() < 0.1 or whole > 0.25) and not is_series:
                return True
    return False


def _mixed(keys: Array) -> Array:
    """SplitMix64's last step. A library's hash may change with its version."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys


def _lots(log: Log) -> Array:
    """By the ids' text, and by how often the two met before, so that baskets differ in order."""
    user, item = (
        np.array([zlib.crc32(name.encode()) for name in ids.tolist()], np.uint64)
        for ids in (log.user_ids, log.item_ids)
    )
    pairs = _mixed(user[log.user] << np.uint64(32) | item[log.item])
    order = pairs.argsort(kind="stable")
    ordered = pairs[order]
    pairs[order] += (np.arange(len(order)) - ordered.searchsorted(ordered)).astype(np.uint64)
    return _mixed(pairs)


def sorted_by_item(log: Log) -> list[Finding]:
    """For a log that is left in its order."""
    message = "Rows with no time, or equal times, are sorted by item id, which inflates hit rates."
    is_sorted = _follows_the_ids(log, [] if log.time is None else [log.time])
    return [finding(SORTED_BY_ITEM, message)] * is_sorted


def with_ties_settled(log: Log, finer: Sequence[Array] = ()) -> Log:
    """By the `finer` times, and then by lot if the file has them in the order of their ids."""
    keys, findings = [] if log.time is None else [log.time, *finer], log.findings
    is_placed = log.request is not None and log.values.keys() & {"position", "propensity"}
    if not is_placed and _follows_the_ids(log, keys):
        message = (
            "Rows with no time, or with equal times, were sorted by item id, which would make the "
            "next item easy to guess. They were put in an arbitrary order, the same at every read. "
            "If that was their true order, set data.as_is: true."
        )
        keys, findings = [*keys, _lots(log)], [*findings, finding(SORTED_BY_ITEM, message, "info")]
    elif not finer:
        return log
    table = pl.DataFrame(keys, orient="col")
    rows = table.select(pl.arg_sort_by(table.columns, maintain_order=True)).to_series().to_numpy()
    columns = {name: getattr(log, name) for name in ("user", "item", "time", "request")}
    columns = {name: own[rows] for name, own in columns.items() if own is not None}
    values = {name: own[rows] for name, own in log.values.items()}
    return replace(log, **columns, values=values, findings=findings)
