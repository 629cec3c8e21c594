"""What a log's rows mean, told from the data: which are liked, and whether items recur."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from rlbuf.core.data import Array, kernel

from ..reading import Log

Rule = str | Mapping[str, float]

LOW = 0.45
"""A rating below this share of its scale is a dislike: up to 2 of 5, or 4 of 10."""
FEWEST_REPEATS = 0.05
_SAMPLE_ROWS, _STRAYS = 1_000_000, 0.01


def _scale(log: Log) -> tuple[float | None, bool]:
    """The least rating that is liked, if some are low; and whether 0 stands for no rating.

    Counts, such as of plays, are no scale: few rows are at their top, and most would be low.
    """
    if (ratings := log.values.get("rating")) is None:
        return None, False
    ratings = ratings[:: 1 + len(ratings) // _SAMPLE_ROWS]
    least, most = np.quantile(ratings, [_STRAYS, 1 - _STRAYS], method="nearest").tolist()
    if least == most:  # as with rare clicks
        least, most = float(ratings.min()), float(ratings.max())
    kinds, zeros = len(np.unique(ratings)), (ratings == 0).mean()
    lowest = ((ratings > 0) & (ratings <= most / 5)).mean()
    if has_blanks := least == 0 and 3 < kinds <= 21 and zeros > max(0.25, 4 * lowest):
        ratings = ratings[ratings > 0]
    edge = 1.5 if (least, most) == (1, 2) else min(least, 0) + LOW * (most - min(least, 0))
    low, top = (ratings < edge).mean(), (ratings >= most).mean()
    is_scale = low < 0.5 or (low < 0.8 and top > 0.04) or (least <= 0 and kinds == 2)
    return float(f"{edge:.4g}") if low and is_scale else None, bool(has_blanks)


def usual_rule(log: Log, as_is: bool) -> Rule:
    names = "click", "event", *["like"] * (not as_is and "rating" not in log.values)
    name = next((name for name in names if name in log.values), "all")
    least, has_blanks = (None, False) if as_is else _scale(log)
    if least is None or has_blanks:  # `taken_back` then sees to the low ones
        return name
    return {"rating": least} | ({} if name == "all" else {name: 1e-6})


def positives(log: Log, rule: Rule) -> Array:
    found = np.ones(len(log.user), bool)
    if not isinstance(rule, str):
        for name, least in rule.items():
            found &= log.values[name] >= np.float32(least)
    elif rule != "all":
        found &= log.values[rule] > 0
    return found


def refusals(log: Log) -> Array:
    """How much each row is against its item in so many words: by an event, or as a dislike."""
    none = np.zeros(1, np.float32)
    return np.maximum(log.values.get("hate", none), -log.values.get("event", none))


def disliked_below(log: Log, scale: list[float] | None) -> float:
    """In the units of a history's feedback."""
    least, has_blanks = _scale(log)
    if scale is None:
        return 0.0
    edge = 0 if "rating" not in log.values else scale[2] if least is None or has_blanks else least
    return (edge - scale[0]) / scale[1] - 1e-4


@kernel
def _take_back(
    order: Array, users: Array, items: Array, against: Array, worth: Array, out: Array
) -> None:
    """From each user's last row to their first. `worth` may have one value for all."""
    owners, most = np.full(items.max() + 1, -1), np.zeros(items.max() + 1, np.float32)
    for row in order[::-1]:
        item = items[row]
        most[item] = max(against[row], most[item] if owners[item] == users[row] else 0)
        owners[item] = users[row]
        out[row] = most[item] > 0 and most[item] >= worth[min(row, len(worth) - 1)]


def taken_back(log: Log, order: Array, part: Array) -> Array:
    """Dislikes, and the user's earlier rows with that item which count no more than the dislike.

    An item that was viewed, put in the cart and removed again is not one to recommend. No
    held-out row takes back a training one.
    """
    (least, has_blanks), out = _scale(log), np.zeros(len(order), bool)
    against = np.broadcast_to(refusals(log), out.shape)
    if least is not None:
        ratings = log.values["rating"]
        against = np.maximum(against, (ratings < least) & ((ratings > 0) | (not has_blanks)))
    if against.any():
        worth = log.values.get("event", np.ones(1, np.float32))
        _take_back(order, 3 * log.user + part, log.item, np.ascontiguousarray(against), worth, out)
    return out


def has_repeats(log: Log, order: Array, positive: Array) -> bool:
    """Whether users often take an item that they had met before. `order` is by user and time."""
    rows = order[log.user[order] % (1 + len(order) // _SAMPLE_ROWS) == 0]
    is_first = pl.DataFrame([log.user[rows], log.item[rows]]).to_struct().is_first_distinct()
    again = positive[rows] & ~is_first.to_numpy()
    return bool(again.sum() > FEWEST_REPEATS * positive[rows].sum())
