"""Which parts of an observation a network cannot learn from as they are."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from rlbuf.core.data import Array, Nested

from .observations import Observations
from .tree import pick, space_leaves

LARGEST, NARROWEST = 10.0, 0.5
"""Bounds within the first, and at least the second apart, are near 1."""
LEAST_CHANGE = 0.02
"""In a value below 1; or else as a share of it."""
FAINT_BYTE = 32
"""Bytes that stay below it are codes or counts, and next to nothing once divided by 255."""


def _is_declared_near_one(leaf: spaces.Box) -> bool:
    low, high = leaf.low.astype(float), leaf.high.astype(float)
    is_within = (low >= -LARGEST) & (high <= LARGEST)
    return bool((is_within & ((high - low >= NARROWEST) | (high == low))).all())


def _belies_bounds(values: Array) -> bool:
    """Bounds are often loose, or wrong."""
    largest, change = abs(values).max(0), np.ptp(values, axis=0)
    share = np.where(change > 0, change / np.maximum(largest, 1), largest)
    is_faint = (share < LEAST_CHANGE) & (largest > 1e-12)
    return bool((is_faint | (largest > LARGEST)).any())


def to_normalize(seen: Observations, sample: Callable[[], Nested | None]) -> bool | list[str]:
    """As `env.normalize` says it. `sample` gives some observations, and is called only if need be.

    Images and categories have scales of their own, and so has a user's encoder.
    """
    if seen.is_whole:
        return False
    leaves = dict(space_leaves(seen.seen_space, "the observation", seen.root))
    numeric = [part for part in seen.parts if part.counts is None]
    boxes = {
        part.path: leaf
        for part in numeric
        if isinstance(leaf := leaves[part.path], spaces.Box) and part.scale == 1
    }
    needy = {path for path, leaf in boxes.items() if not _is_declared_near_one(leaf)}
    needy |= {part.path for part in numeric if part.table is not None}  # which has no bounds
    whole_bytes = [part.path for part in numeric if part.scale != 1]
    doubted = [path for path in boxes if path not in needy and boxes[path].dtype.kind == "f"]
    if (doubted or whole_bytes) and (obs := sample()) is not None:
        needy |= {path for path in whole_bytes if 0 < pick(obs, path).max() < FAINT_BYTE}
        needy |= {path for path in doubted if _belies_bounds(np.asarray(pick(obs, path), float))}
    if len(needy) in (0, len(numeric)):
        return bool(needy)
    return ["/".join(map(str, part.path)) for part in numeric if part.path in needy]
