"""Causal self-attention over a history, after SASRec (Kang and McAuley 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlbuf.agents import StateEncoder
from rlbuf.agents.networks.network import Acting
from rlbuf.core.data import Nested

HEADS = 2
_FORBIDDEN = -1e4


def dropped(values: Tensor, share: float) -> Tensor:
    """While learning."""
    if not share or not values.requires_grad:
        return values
    return values * torch.rand_like(values).ge_(share).div_(1 - share)


def _ages(turns: Tensor, asking: int) -> tuple[Tensor, Tensor]:
    """How far back each step is from each of the last few, and what hides it from there.

    A step sees those up to itself that have the same number in `turns`.
    """
    steps = torch.arange(turns.shape[1], device=turns.device)
    ages = steps[-asking:, None] - steps
    is_seen = (turns[:, -asking:, None] == turns[:, None]) & (ages >= 0)
    return ages.clamp(min=0), torch.where(is_seen, 0.0, _FORBIDDEN)


class _Block(nn.Module):
    SPEED = 10.0

    def __init__(self, length: int, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.size, self.dropout = -(-width // HEADS), dropout
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * HEADS * self.size)
        self.merge = nn.Linear(HEADS * self.size, width)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        # Places are told by age alone, so a history means the same wherever it lies in a row.
        slopes = torch.linspace(1.5, 0.5, HEADS)[:, None] / self.SPEED
        self.by_age = nn.Parameter(-slopes * torch.arange(length).log1p())

    def forward(self, states: Tensor, turns: Tensor, asking: int) -> Tensor:
        """The new states of the last so many steps."""
        ages, hidden = _ages(turns, asking)
        parts = self.project(self.first_norm(states)).unflatten(2, (3, HEADS, self.size))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4).unbind(0)
        logits = (queries[:, :, -asking:] * self.size**-0.5) @ keys.transpose(2, 3)
        shares = (logits + self.SPEED * self.by_age[:, ages] + hidden[:, None]).softmax(3)
        attended = self.merge((shares @ values).transpose(1, 2).flatten(2))
        states = states[:, -asking:] + dropped(attended, self.dropout)
        return states + dropped(self.mlp(self.second_norm(states)), self.dropout)


class AttentionEncoder(StateEncoder):
    """Causal self-attention. An actor with it also learns the items' vectors."""

    kind = "attention"

    def __init__(
        self, length: int, width: int, hidden: Sequence[int] = (64,), dropout: float = 0.0
    ) -> None:
        super().__init__(length, width)
        self.size, self.dropout = width, dropout
        self.of_rating = nn.Linear(1, width)
        self.blocks = nn.ModuleList(_Block(length, width, size, dropout) for size in hidden)
        self.norm = nn.LayerNorm(width)

    def last_steps(self, embeddings: Tensor, ratings: Tensor, turns: Tensor, count: int) -> Tensor:
        states = embeddings * self.size**0.5 + 0.3 * self.of_rating(ratings[..., None])
        states = dropped(states, self.dropout)
        for block in self.blocks:
            states = block(states, turns, count if block is self.blocks[-1] else turns.shape[1])
        normal: Tensor = self.norm(states[:, -count:])
        return normal

    def forward(self, embeddings: Tensor, ratings: Tensor, mask: Tensor) -> Tensor:
        return self.last_steps(embeddings, ratings, mask.long(), 1)[:, 0]


class ItemVectors(nn.Module):
    """The fitted embeddings, and perhaps a learned correction to each that is not private."""

    def __init__(self, fitted: Tensor, learns: bool, private: Tensor | None) -> None:
        super().__init__()
        self.fitted, self._open = fitted, 1.0 if private is None else (~private).float()[:, None]
        self.correction = nn.Parameter(torch.zeros_like(fitted)) if learns else None

    def forward(self) -> Tensor:
        return (
            self.fitted if self.correction is None else self.fitted + self.correction * self._open
        )


class SequenceActor(Acting):
    """A query is a mean of the items so far, and attention's correction.

    Of packed rows it gives one at every step, and of others only at the last.
    """

    def __init__(
        self, vectors: ItemVectors, length: int, hidden: Sequence[int], dropout: float
    ) -> None:
        super().__init__(fast=False)
        width = vectors.fitted.shape[1]
        self.vectors, self.encoder = vectors, AttentionEncoder(length, width, hidden, dropout)
        self.out = nn.Linear(width, width)
        self.by_age = nn.Parameter(-torch.arange(length).log1p() / _Block.SPEED)
        self.log_scale = nn.Parameter(torch.zeros(width))
        for part in self.out.parameters():
            nn.init.zeros_(part)

    def forward(self, obs: Nested) -> Tensor:
        (items, ratings, turns), count = obs[-1], obs[0].shape[1] if len(obs) > 4 else 1
        embeddings = nn.functional.embedding(items.long(), self.vectors(), padding_idx=0)
        ages, hidden = _ages(turns, count)
        states = self.encoder.last_steps(embeddings, ratings, turns, count)
        shares = (_Block.SPEED * self.by_age[ages] + hidden).softmax(2)
        recent = shares @ dropped(embeddings, self.encoder.dropout)
        queries: Tensor = self.out(states) + recent * (_Block.SPEED * self.log_scale).exp()
        return queries
