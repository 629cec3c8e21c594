"""Keeping forbidden actions out of a softmax or a maximum."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from rlbuf.core.data import Array

FORBIDDEN = -1e30  # and not minus infinity, whose product with its chance of 0 is NaN
T = TypeVar("T", Array, Tensor)


def masked(scores: T, mask: T | None) -> T:
    """`mask` is above 0 for what is allowed. Without one, everything is."""
    if mask is None:
        return scores
    if isinstance(scores, Tensor):
        return torch.where(mask > 0, scores, FORBIDDEN)
    return np.where(mask > 0, scores, np.float32(FORBIDDEN))
