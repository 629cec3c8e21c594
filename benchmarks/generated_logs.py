"""Generated logs of kinds that the real ones lack. Each function takes a seed."""

import numpy as np
import polars as pl


def _zipf(size: int, power: float = 1.0) -> np.ndarray:
    shares = np.arange(1, size + 1) ** -power
    return shares / shares.sum()


def _table(histories: list, rng: np.random.Generator, rows_at_once: int = 1) -> pl.DataFrame:
    """Users come and go within one year. The ids say nothing of the items."""
    names = rng.permutation(max(map(max, histories)) + 1)
    rows = [
        (user, names[item], times[step // rows_at_once])
        for user, items in enumerate(histories)
        for times in [np.sort(rng.integers(rng.integers(2e7), 3e7, len(items))) + 1_700_000_000]
        for step, item in enumerate(items)
    ]
    return pl.DataFrame(np.array(rows), ["user", "item", "time"], orient="row")


def groceries(seed: int) -> pl.DataFrame:
    """Baskets of four. 85% of a user's rows are their own five staples."""
    rng, shares, histories = np.random.default_rng(seed), _zipf(1500, 0.7), []
    for _ in range(1500):
        staples, rows = rng.choice(1500, 5, False, shares), rng.integers(8, 80)
        others = rng.choice(1500, rows, p=shares)
        histories.append(np.where(rng.random(rows) < 0.85, rng.choice(staples, rows), others))
    return _table(histories, rng, 4)


def music(seed: int) -> pl.DataFrame:
    """Albums of ten tracks, mostly played in order, and each user's favourites again and again."""
    rng, shares, histories = np.random.default_rng(seed), _zipf(300, 0.8), []
    for _ in range(800):
        taste = shares * np.where(np.arange(300) % 15 == rng.integers(15), 20, 1)
        albums, tracks, rows = rng.choice(300, 6, p=taste / taste.sum()), [], rng.integers(10, 200)
        while len(tracks) < rows:
            album = rng.choice(albums) if rng.random() < 0.7 else rng.choice(300, p=shares)
            order = np.arange(10) if rng.random() < 0.5 else rng.permutation(10)
            tracks += list(10 * album + order[: rng.geometric(0.3)])
        histories.append(tracks)
    return _table(histories, rng)


def chain(seed: int) -> pl.DataFrame:
    """The next item follows the last by a fixed table half of the time, and is random otherwise."""
    rng = np.random.default_rng(seed)
    table, items = rng.permutation(2000), rng.integers(2000, size=(2000, 25))
    for step in range(1, 25):
        follows = rng.random(2000) < 0.5
        items[follows, step] = table[items[follows, step - 1]]
    return _table(list(items), rng)


LOGS = {"groceries": groceries, "music": music, "chain": chain}
