"""Targets and losses over a batch, each row counting as much as its weight.

The means are dot products, whose gradients are the cheapest both in torch and compiled.
"""

import torch
from torch import Tensor, nn

from rlbuf.buffers.data import Batch


def td_target(batch: Batch, next_value: Tensor) -> Tensor:
    """reward + discount * next_value"""
    return torch.addcmul(batch.reward, batch.discount, next_value)


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    return (weight / len(weight)).dot(values)


def regression_loss(errors: Tensor, weight: Tensor, kind: str = "mse") -> Tensor:
    """The weighted mean of the squared or Huber errors."""
    if kind == "mse":
        return (weight / len(weight) * errors).dot(errors)
    return weighted_mean(nn.functional.huber_loss(errors, torch.zeros_like(errors), "none"), weight)
