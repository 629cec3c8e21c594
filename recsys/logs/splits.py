"""Which rows are held out. As a log grows, no training row becomes a held-out one."""

import hashlib

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError

from ..reading import Log
from ..settings import LogTaskSettings
from .histories import Part


def _last_two(log: Log, positive: Array, order: Array, slates: Array | None) -> Array:
    """Each user's last two positives are held out, with what follows them, if they have three."""
    part, user, counted = np.zeros(len(order), np.int8), log.user[order], positive[order].cumsum()
    totals = np.bincount(log.user, positive)
    held = (counted - totals.cumsum()[user] + 2).clip(0, 2) * (totals[user] > 2)
    if slates is not None:  # a slate is held out whole
        np.maximum.at(held, slates, held.copy())
        held = held[slates]
    part[order] = held
    return part


def _by_user(log: Log, kept: Array, data: LogTaskSettings) -> Array:
    """By a hash of the id. Among a handful of users, each part gets at least one."""
    users = np.flatnonzero(np.bincount(log.user[kept]))
    if data.as_is:
        np.random.default_rng(data.seed).shuffle(users)
        tested = max(1, round(data.held_out * len(users)))
        held = 2 * tested
    else:
        texts = (f"{data.seed} {name}".encode() for name in log.user_ids[users].tolist())
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
        places = np.frombuffer(digests, "<u8") / 2.0**64
        users, counts = (
            users[places.argsort()],
            [(places < n * data.held_out).sum() for n in (1, 2)],
        )
        tested = max(1, min(counts[0], len(users) - 2))
        held = max(tested + 1, min(counts[1], len(users) - 1))
    parts = np.zeros(len(log.user_ids), np.int8)
    parts[users[:tested]], parts[users[tested:held]] = Part.TEST, Part.VALIDATION
    return parts[log.user]


def _by_time(log: Log, kept: Array, share: float) -> Array:
    if log.time is None:
        raise FormatError("a split by time needs a log with a time column", ("split",))
    part, rows = np.zeros(len(log.user), np.int8), np.flatnonzero(kept)
    rows = rows[np.argsort(log.time[rows], kind="stable")[::-1]]
    held = max(1, round(share * len(rows)))
    part[rows[:held]], part[rows[held : 2 * held]] = Part.TEST, Part.VALIDATION
    if log.request is None:
        return part
    slates = pl.DataFrame({"user": log.user, "request": log.request, "part": part})
    earliest = pl.col("part").min().over("user", "request")  # with which a slate goes whole
    return slates.select(earliest).to_series().to_numpy()


def parts_of(
    log: Log,
    data: LogTaskSettings,
    kept: Array,
    positive: Array,
    order: Array,
    slates: Array | None,
) -> Array:
    """Each row's `Part`. `order` is by user and time, and `slates` are their starts in it."""
    if data.split == "leave_one_out":
        return _last_two(log, positive, order, slates)
    if data.split == "users":
        return _by_user(log, kept, data)
    if data.split == "time":
        return _by_time(log, kept, data.held_out)
    return np.zeros(len(log.user), np.int8)
