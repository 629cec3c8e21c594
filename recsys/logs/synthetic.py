"""A generated log of ratings. No person is behind it: it is for examples, tests and benchmarks."""

import numpy as np

from rlbuf.core.data import Array

NAME = "synthetic"
"""The value of `data.path` that stands for this log."""

_ITEMS_IN_A_GENRE = 50


def generate(
    users: int = 600, items: int = 1000, rows: int = 30_000, seed: int = 0
) -> dict[str, Array]:
    """Columns of user, item, rating and time.

    Each user has a favourite genre, which they rate higher. They stay with one genre for a few
    items at a time, mostly that one, and within it lean to its popular items.
    """
    rng = np.random.default_rng(seed)
    genres = max(1, items // _ITEMS_IN_A_GENRE)
    user = np.sort(rng.integers(users, size=rows, dtype=np.int32))
    favourite = rng.integers(genres, size=users, dtype=np.int32)[user]
    switches = (rng.random(rows) < 0.2) | (np.diff(user, prepend=-1) > 0)
    choice = np.where(rng.random(rows) < 0.5, favourite, rng.integers(genres, size=rows))
    genre = choice[np.flatnonzero(switches)[np.cumsum(switches) - 1]]
    item = genre + genres * (rng.random(rows) ** 1.5 * (items // genres)).astype(np.int32)
    quality = rng.normal(0, 0.5, items)
    rating = np.clip(
        np.rint(3 + quality[item] + (genre == favourite) + rng.normal(0, 0.7, rows)), 1, 5
    )
    gaps = np.cumsum(rng.integers(60, 86_400, rows))
    first = np.searchsorted(user, user)
    time = 1_600_000_000 + rng.integers(10**7, size=users)[user] + gaps - gaps[first]
    return {"user": user, "item": item, "rating": rating.astype(np.float32), "time": time}
