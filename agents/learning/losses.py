"""Targets and losses over a batch, each row counting as much as its weight.

The means are dot products, whose gradients are the cheapest both in torch and compiled.
"""

import torch
from torch import Tensor, nn

from rlbuf.core.data import Batch


def td_target(batch: Batch, next_value: Tensor) -> Tensor:
    """reward + discount * next_value"""
    return torch.addcmul(batch.reward, batch.discount, next_value)


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    return (weight / len(weight)).dot(values)


def row_mean(values: Tensor, weight: Tensor | None, axis: int = 0) -> Tensor:
    """The mean of all the values. Those of a row, along `axis`, count as much as any weight."""
    if weight is None:
        return values.mean()
    return (values * weight.view(-1, *[1] * (values.ndim - 1 - axis))).mean()


def regression_loss(errors: Tensor, weight: Tensor, kind: str = "mse") -> Tensor:
    """The weighted mean of the squared or Huber errors."""
    if kind == "mse":
        return (weight / len(weight) * errors).dot(errors)
    return weighted_mean(nn.functional.huber_loss(errors, torch.zeros_like(errors), "none"), weight)


def quantile_loss(quantiles: Tensor, samples: Tensor, weight: Tensor) -> Tensor:
    """Huber errors of each row's evenly spaced quantiles against its samples, tilted by level."""
    count = quantiles.shape[1]
    levels = (torch.arange(count, device=weight.device) + 0.5) / count
    errors = samples[:, :, None] - quantiles[:, None, :]
    huber = nn.functional.huber_loss(errors, torch.zeros_like(errors), "none")
    tilts = torch.where(errors.detach() < 0, 1 - levels, levels)
    return weighted_mean((tilts * huber).view(len(weight), -1).sum(1) / count, weight)


def centred_quantile_loss(quantiles: Tensor, samples: Tensor, weight: Tensor) -> Tensor:
    """The quantiles' mean learns the samples' by a squared error, and their loss only spreads them.

    Left to that loss, they would miss rare outcomes and overrate small ones.
    """
    mean = quantiles.mean(1, keepdim=True)
    spread = quantile_loss(quantiles - mean + mean.detach(), samples, weight)
    # The factor makes the pull on the mean that of the quantile loss, for errors under 1.
    factor = quantiles.shape[1] / 4
    return spread + regression_loss(mean.view(-1) - samples.mean(1), weight) * factor
