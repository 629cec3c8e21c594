"""Networks over a user's history of item embeddings and ratings."""

import torch
from torch import Tensor, nn

from rlbuf.buffers.data import Nested

from .mlp import MLP


class StateEncoder(nn.Module):
    """Turns histories into `size` numbers each, and is trained with the agent.

    `forward` gets embeddings (rows, length, width), ratings (rows, length) and a boolean mask of
    the real steps. The newest step is last, and padding is zeros in front.
    """

    kind = ""
    size: int

    def __init__(self, length: int, width: int) -> None:
        super().__init__()


class FlatEncoder(StateEncoder):
    """The frame's embeddings and ratings side by side."""

    kind = "flat"

    def __init__(self, length: int, width: int) -> None:
        super().__init__(length, width)
        self.size = length * (width + 1)

    def forward(self, embeddings: Tensor, ratings: Tensor, mask: Tensor) -> Tensor:
        return torch.cat([embeddings.flatten(1), ratings], 1)


class GRUEncoder(StateEncoder):
    """A GRU over the history, for histories of any length."""

    kind = "gru"

    def __init__(self, length: int, width: int) -> None:
        super().__init__(length, width)
        self.size = 64
        self.gru = nn.GRU(width + 1, self.size)

    def forward(self, embeddings: Tensor, ratings: Tensor, mask: Tensor) -> Tensor:
        # Turn each row so that its real steps come first, and read the state at the last of them.
        lengths, rows = mask.sum(1), torch.arange(mask.shape[0], device=mask.device)
        longest = mask.shape[1] if torch.onnx.is_in_onnx_export() else max(int(lengths.max()), 1)
        steps = (torch.arange(longest, device=mask.device)[:, None] - lengths) % mask.shape[1]
        states, _ = self.gru(torch.cat([embeddings[rows, steps], ratings[rows, steps, None]], 2))
        last: Tensor = states[(lengths - 1).clamp(min=0), rows]
        return last * (lengths > 0)[:, None]


class Skip(nn.Module):
    """A mean of the history's embeddings, weighted by age and by rating, and rescaled."""

    SPEED = 10.0  # these few numbers have far to go, and Adam moves each by about lr a step

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.by_age = nn.Parameter(torch.zeros(length))
        self.by_rating = nn.Parameter(torch.zeros(1))
        self.log_scale = nn.Parameter(torch.zeros(width))

    def forward(self, embeddings: Tensor, ratings: Tensor, mask: Tensor) -> Tensor:
        logits = self.SPEED * (self.by_age + self.by_rating * ratings)
        shares = logits.masked_fill(~mask, -1e4).softmax(1)
        return (shares[:, None] @ embeddings)[:, 0] * (self.SPEED * self.log_scale).exp()


class HistoryNetwork(nn.Module):
    """A state encoder and an MLP. With `skip`, the MLP starts at zero and corrects that mean."""

    def __init__(self, encoder: StateEncoder, mlp: MLP, dropout: float, skip: Skip | None) -> None:
        super().__init__()
        self.encoder, self.mlp, self.dropout, self.skip = encoder, mlp, dropout, skip
        if skip is not None:
            for part in mlp.layers(mlp.weights.detach())[-1]:
                part.zero_()

    def forward(self, obs: Nested, extra: Tensor | None = None, frozen: bool = False) -> Tensor:
        learns = torch.is_grad_enabled() and not frozen and self.mlp.weights.requires_grad
        with torch.set_grad_enabled(learns):
            state = self.encoder(*obs)
            if learns and self.dropout:
                state = state * ((torch.rand_like(state) >= self.dropout) / (1 - self.dropout))
        outputs: Tensor = self.mlp(state if extra is None else torch.cat([state, extra], 1), frozen)
        return outputs if self.skip is None else outputs + self.skip(*obs)
