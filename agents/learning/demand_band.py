"""The band in which the demands for a task have lain, outside which a critic only guesses."""

from torch import Tensor, nn

from rlbuf.core.data import Nested

from ..base import Agent
from .losses import row_mean

TAIL = 0.01  # the share of the demands that lies beyond each edge
START, MIN_WIDTH = 0.6, 0.015  # for demands that are scaled to a deviation of 0.3


class DemandBand(nn.Module):
    """A low and a high edge for each task, learned by quantile regression."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.size = agent.actions.size
        self.network = agent.network(2 * self.size)

    def forward(self, tasks: Nested) -> tuple[Tensor, Tensor]:
        outputs = self.network(tasks)
        return outputs[:, : self.size] - START, outputs[:, self.size :] + START


def _overshoot(demands: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return (low - demands).clamp(min=0) + (demands - high).clamp(min=0)


def quantile_loss(demands: Tensor, low: Tensor, high: Tensor, weight: Tensor | None) -> Tensor:
    """The sum of the two edges' pinball losses."""
    return row_mean(_overshoot(demands, low, high) + TAIL * (high - low), weight)


def confine(demands: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest demands inside the band, and their distances in widths of it."""
    low, high = low.detach(), high.detach()
    distances = _overshoot(demands, low, high) / (high - low).clamp(min=MIN_WIDTH)
    return demands.maximum(low).minimum(high), distances
