"""Signs that a log which reads well does not mean what it seems to."""

import numpy as np

from rlbuf.core.findings import Finding, finding

from .model import Log

SORTED_BY_ITEM, SWAPPED_COLUMNS = "sorted_by_item", "swapped_columns"

_SAMPLE_ROWS = 200_000
_FEWEST_PAIRS = 20  # of fewer, all may be in order by chance
_FEWEST_ITEMS = 100


def swapped_columns(log: Log, section: str) -> list[Finding]:
    """For a log whose users and items were taken by their position alone.

    Catalogues of 16 items for each user are real (MovieLens), but their items recur.
    """
    users, items = len(log.user_ids), len(log.item_ids)
    ratio = 20 if np.median(np.bincount(log.item)) > 1 else 4
    if items < max(ratio * users, _FEWEST_ITEMS):
        return []
    user, item = log.columns["user"], log.columns["item"]
    message = (
        f"Column {user} was taken as the user and has {users:,} ids, and column {item} as the item "
        f"and has {items:,}, so they may be the other way round. If so, set {section}.columns to "
        f"{{user: {item}, item: {user}}}; if not, to {{user: {user}, item: {item}}}."
    )
    return [finding(SWAPPED_COLUMNS, message)]


def sorted_by_item(log: Log, section: str = "data") -> list[Finding]:
    """Whether the file, and no time, orders most of each user's rows, and does so by item id."""
    rows = np.flatnonzero(log.user % (1 + len(log.user) // _SAMPLE_ROWS) == 0)
    time = np.zeros(len(rows)) if log.time is None else log.time[rows]
    order = np.lexsort((time, log.user[rows]))
    user, item, time = log.user[rows[order]], log.item[rows[order]], time[order]
    pairs = (np.diff(user) == 0) & (np.diff(item) != 0)
    ties = pairs & (np.diff(time) == 0)
    if ties.sum() < max(_FEWEST_PAIRS, pairs.sum() / 2):
        return []
    as_text = np.diff(item)[ties]
    longer = np.diff(np.char.str_len(log.item_ids)[item])[ties]
    as_numbers = np.where(longer, longer, as_text)
    if all(0.05 < np.mean(steps > 0) < 0.95 for steps in (as_text, as_numbers)):
        return []
    cause = "No time column is used, and each user's rows"
    if log.time is not None:
        cause = "Most rows share their time with another of the user's, and those"
    message = (
        f"{cause} are sorted by item id. That is unlikely to be the order of events, and it makes "
        "the next item easy to guess, so hit rates are inflated. Give each row its exact time, in "
        f"a column that {section}.columns.time names."
    )
    return [finding(SORTED_BY_ITEM, message)]
