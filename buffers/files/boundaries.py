"""Where episodes end, from the ways in which files say so other than by a flag at the end."""

from collections.abc import Iterator

import numpy as np

from rlbuf.core.data import Array

MOST_ENVS = 1024


def _readings(role: str, values: Array, steps: int) -> Iterator[Array]:
    """The episodes' lengths, for each thing that offsets or lengths could count."""
    if role == "lengths":
        yield from (values, values - 1)  # steps, or observations
        return
    edges = values[values != 0]
    for in_steps in (edges, edges - np.arange(1, len(edges) + 1)):
        yield np.diff(np.append(in_steps[in_steps != steps], steps), prepend=0)


def last_steps(role: str, values: Array, flagged: Array, spare: int) -> Array | None:
    """Flags for the last step of each episode, or None if the values cannot mean that.

    `flagged` is (steps, envs), and true where a flag ends an episode. `spare` is how many more
    observations than steps there are.
    """
    steps, envs = flagged.shape
    if role in ("episode", "episode_start") and values.size == flagged.size:
        values = values.reshape(steps, envs)
        if role == "episode":
            return np.vstack([values[1:] != values[:-1], np.ones((1, envs), bool)])
        if np.isin(values, (0, 1)).all():
            return np.vstack([values[1:] != 0, np.ones((1, envs), bool)])
    if role == "episode" or envs > 1 or values.ndim != 1 or values.dtype.kind not in "iuf":
        return None
    is_a_count = spare != steps and np.array_equal(values, np.arange(steps))
    if not is_a_count and (values == values.round()).all():
        found = []
        for lengths in _readings(role, values.astype(np.int64), steps):
            if lengths.sum() == steps and lengths.min() > 0 and spare in (0, 1, len(lengths)):
                found.append(np.zeros((steps, 1), bool))
                found[-1][lengths.cumsum() - 1] = True
        return min(found, key=lambda ends: np.count_nonzero(flagged & ~ends), default=None)
    return None


def lingers(flagged: Array, lasts: Array) -> bool:
    """Whether a flag stays up from when a task is solved until its episode's last step."""
    rises = flagged & (~np.roll(flagged, 1) | np.roll(lasts, 1))
    is_held = (flagged & ~rises & lasts).any() and not flagged.all()
    return bool(is_held and rises.sum() <= 1.5 * lasts.sum())


def time_limited(lasts: Array, is_piece: Array, reward: Array) -> Array:
    """The last steps of the episodes that a time limit seems to have cut."""
    ends, found = np.flatnonzero(lasts), np.zeros(len(lasts), bool)
    lengths = np.where(is_piece[ends], 0, np.diff(ends, prepend=-1))
    longest = ends[lengths == (limit := lengths.max())]
    near = int(((lengths < limit) & (lengths >= 0.9 * limit - 1)).sum())
    # A task that pays at its end does end there.
    if limit > 2 and len(longest) >= max(3, 2 * near):
        found[ends] = (lengths == limit) | is_piece[ends]
        found &= abs(reward[longest]).sum() <= 3 * abs(reward[longest - 1]).sum()
    return found


def envs_in_turn(obs: Array, next_obs: Array, ended: Array) -> int:
    """How many envs took turns to add these rows: each row leads to the one so many further on."""

    def share(lag: int) -> float:
        going = np.flatnonzero(~ended[:-lag])[:64]
        leads = (next_obs[going] == obs[going + lag]).reshape(len(going), obs[0].size).all(1)
        return float(leads.mean()) if len(going) >= 4 else 0.0

    lags = range(1, min(MOST_ENVS, len(obs) // 3) + 1)
    return 1 if not lags or share(1) > 0.8 else next((n for n in lags if share(n) > 0.95), 1)
