"""Keeping forbidden actions out of a softmax or a maximum."""

import torch
from torch import Tensor

FORBIDDEN = -1e30  # and not minus infinity, whose product with its chance of 0 is NaN


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    """`mask` is above 0 for what is allowed. Without one, everything is."""
    return scores if mask is None else torch.where(mask > 0, scores, FORBIDDEN)
