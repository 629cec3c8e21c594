"""Telling rewards that say nothing of the state from those that do."""

import numpy as np

from .nest import Array, Nested, arrays_of


def pays_for_effort(action: Nested, rewards: Array) -> bool:
    """Whether they are never above 0, and a constant or the actions' sizes account for them."""
    rewards = rewards.astype(float)
    sizes = np.hstack([part.reshape(len(rewards), -1) for part in arrays_of(action)], dtype=float)
    efforts = np.column_stack([np.ones(len(sizes)), np.square(sizes).sum(1), abs(sizes).sum(1)])
    misses = rewards - efforts @ np.linalg.lstsq(efforts, rewards, rcond=None)[0]
    is_explained = not np.ptp(rewards) or np.square(misses).mean() < 1e-4 * rewards.var()
    return bool(is_explained and rewards.max() <= 0)
