"""A convolutional network whose head shares its weights across the cells of a grid."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlbuf.core.data import Nested
from rlbuf.core.errors import SpaceError

from ..spaces.actions import Actions
from ..spaces.observations import Observations
from ..spaces.tree import brief
from .mlp import MLP, Activation
from .network import Acting


def count_cells(observations: Observations, actions: Actions) -> int:
    """The cells of the grid, which the observation and the action must share."""
    grids = [image.shape[1:] for image in observations.images]
    if actions.choices or grids != [(actions.space.shape or ())[-2:]]:
        raise SpaceError(
            "head: shared needs one grid in the observation and a Box of continuous actions whose "
            f"last two axes match it, but the spaces are {brief(observations.space)} and "
            f"{brief(actions.space)}. Use head: flat."
        )
    return math.prod(grids[0])


class Mixer(nn.Module):
    """Lets each cell see the whole grid, in a way that no order of its rows or columns affects.

    Each head compares every two columns over all the rows, and then passes each cell the other
    cells of its row, weighted by those comparisons (attention, without a softmax). The cell also
    gets the product of what it is passed with its own features, so that it can relate the two.
    """

    CHANNELS = 2

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.inputs = 4 * heads * self.CHANNELS
        self.outputs = heads * (self.CHANNELS + 1)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, height, width, `inputs`) to (batch, height, width, `outputs`)."""
        batch, height, width, _ = features.shape
        parts = features.view(batch, height, width, 4, self.heads, self.CHANNELS)
        # Each becomes (batch, heads, width, channels x height).
        query, key, value, own = parts.permute(3, 0, 4, 2, 5, 1).flatten(4).unbind()
        others = 1 - torch.eye(width, device=features.device)
        passed = (query @ key.mT * (others / height**0.5)) @ value
        passed, own = (x.unflatten(3, (self.CHANNELS, height)) for x in (passed, own))
        mixed = torch.cat([passed, (passed * own).sum(3, keepdim=True)], 3)
        return mixed.permute(0, 4, 2, 1, 3).flatten(3)


class GridNetwork(Acting):
    """One small network runs at every cell, on the patch around it: convolutions throughout.

    It gives `outputs` planes of the grid's size, flattened; or with `pooled`, their means.
    """

    def __init__(
        self,
        observations: Observations,
        hidden: Sequence[int],
        outputs: int,
        kernel: int = 1,
        mixing_heads: int = 0,
        pooled: bool = False,
        activation: Activation = "relu",
        fast: bool = True,
    ) -> None:
        super().__init__(fast)
        (image,) = observations.images
        self.kernel, self.pooled, self.peak = kernel, pooled, image.peak
        inputs = image.shape[0] * kernel**2 + observations.size
        self.mixer = Mixer(mixing_heads) if mixing_heads else None
        if self.mixer is not None:
            self.embedding = MLP([inputs, *hidden[:1], self.mixer.inputs], activation)
            inputs += self.mixer.outputs
        self.mlp = MLP([inputs, *hidden, outputs], activation)

    def forward(self, obs: Nested) -> Tensor:
        vector, grid = obs
        batch, _, height, width = grid.shape
        grid = grid / self.peak
        if self.kernel > 1:
            grid = nn.functional.unfold(grid, self.kernel, padding=self.kernel // 2)
        cells = grid.flatten(2).mT
        if vector.shape[1]:  # whatever else is observed goes to every cell
            cells = torch.cat([cells, vector[:, None].expand(-1, height * width, -1)], 2)
        cells = cells.flatten(0, 1)
        if self.mixer is not None:
            mixed = self.mixer(self.embedding(cells).view(batch, height, width, -1))
            cells = torch.cat([cells, mixed.flatten(0, 2)], 1)
        outputs: Tensor = self.mlp(cells).view(batch, height * width, -1)
        return outputs.mean(1) if self.pooled else outputs.mT.flatten(1)
