"""What a log's rows mean, told from the data: which are liked, and whether items recur."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from rlbuf.core.data import Array

from ..reading import Log

Rule = str | Mapping[str, float]

LOW = 0.45
"""A rating below this share of its scale is a dislike: up to 2 of 5, or 4 of 10."""
FEWEST_REPEATS = 0.05
_SAMPLE_ROWS = 1_000_000


def _least_liked(log: Log) -> float | None:
    """None where nothing is low; or where most rows are, as with counts, unless it is yes or no."""
    if (ratings := log.values.get("rating")) is None:
        return None
    least, most = float(ratings.min()), float(ratings.max())
    is_low = ratings < (edge := min(least, 0) + LOW * (most - min(least, 0)))
    is_label = least <= 0 and ((ratings == least) | (ratings == most)).all()
    return float(f"{edge:.4g}") if is_low.any() and (is_label or is_low.mean() < 0.5) else None


def usual_rule(log: Log, as_is: bool) -> Rule:
    name = next((name for name in ("click", "event") if name in log.values), "all")
    if as_is or (least := _least_liked(log)) is None:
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


def taken_back(log: Log) -> Array:
    """The rows of a user and an item that count no more than that user's dislike of it.

    An item that was viewed, put in the cart and removed again is not one to recommend.
    """
    event = log.values.get("event")
    against = np.maximum(log.values.get("hate", 0), 0 if event is None else -event)
    if event is not None and (least := _least_liked(log)) is not None:
        against = np.maximum(against, log.values["rating"] < least)
    if not np.any(against):
        return np.zeros(len(log.user), bool)
    rows = pl.DataFrame({"user": log.user, "item": log.item, "against": against})
    most = rows.select(pl.col("against").max().over("user", "item")).to_series().to_numpy()
    return np.asarray((most > 0) & (most >= (1 if event is None else event)))


def has_repeats(log: Log, order: Array, positive: Array) -> bool:
    """Whether users often take an item that they had met before. `order` is by user and time."""
    rows = order[log.user[order] % (1 + len(order) // _SAMPLE_ROWS) == 0]
    is_first = pl.DataFrame([log.user[rows], log.item[rows]]).to_struct().is_first_distinct()
    again = positive[rows] & ~is_first.to_numpy()
    return bool(again.sum() > FEWEST_REPEATS * positive[rows].sum())
