"""Networks over a user's history of item embeddings and ratings."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlbuf.agents import Head, LogSettings, Networks, Settings, StateEncoder
from rlbuf.agents.networks.mlp import MLP
from rlbuf.agents.networks.network import Acting
from rlbuf.agents.spaces.observations import Observations
from rlbuf.core.data import Array, Nested
from rlbuf.training.spec.parts import parts

from .attention import AttentionEncoder, ItemVectors, SequenceActor
from .heads import ItemHead
from .logs.items import Items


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


class HistoryNetwork(Acting):
    """A state encoder and an MLP. With `skip`, the MLP starts at zero and corrects that mean."""

    def __init__(self, encoder: StateEncoder, mlp: MLP, dropout: float, skip: Skip | None) -> None:
        super().__init__(fast=False)
        self.encoder, self.mlp, self.dropout, self.skip = encoder, mlp, dropout, skip
        if skip is not None:
            for part in mlp.layers(mlp.weights.detach())[-1]:
                part.zero_()

    def forward(self, obs: Nested, extra: Tensor | None = None) -> Tensor:
        state = self.encoder(*obs[:3])
        if self.dropout and torch.is_grad_enabled() and self.mlp.weights.requires_grad:
            state = state * ((torch.rand_like(state) >= self.dropout) / (1 - self.dropout))
        outputs: Tensor = self.mlp(state if extra is None else torch.cat([state, extra], 1))
        return outputs if self.skip is None else outputs + self.skip(*obs[:3])


class HistoryObservations(Observations):
    """What a state encoder takes; and the items' numbers, for an actor with vectors of its own."""

    def encode(self, obs: Nested) -> Nested:
        steps = obs["items"], obs["ratings"], obs["mask"] * 1
        packed = [obs["packed"]] if "packed" in obs else []
        return obs["embeddings"], obs["ratings"], obs["mask"], steps, *packed


def history_spaces(length: int, width: int) -> tuple[spaces.Dict, spaces.Box]:
    """Observations are histories of items, and an action is a query."""
    history = spaces.Dict(
        embeddings=spaces.Box(-np.inf, np.inf, (length, width)),
        ratings=spaces.Box(-np.inf, np.inf, (length,)),
        mask=spaces.MultiBinary((length,)),
    )
    return history, spaces.Box(-np.inf, np.inf, (width,))


def reads_sequences(settings: Settings) -> bool:
    """Whether its actor learns from every step of a history at once."""
    return isinstance(settings, LogSettings) and settings.state_encoder == AttentionEncoder.kind


@dataclass(frozen=True, eq=False)
class HistoryNetworks(Networks):
    settings: LogSettings
    items: Items
    length: int

    def make(
        self, outputs: int, extra_inputs: int, hidden: Sequence[int], skip: Skip | None = None
    ) -> nn.Module:
        kind = parts("state_encoder")[self.settings.state_encoder]
        encoder = kind(self.length, self.actions.size)
        mlp = MLP([encoder.size + extra_inputs, *hidden, outputs], self.settings.activation)
        return HistoryNetwork(encoder, mlp, self.settings.dropout if skip else 0, skip)

    @functools.cached_property
    def _vectors(self) -> ItemVectors:
        learns = reads_sequences(self.settings) and self.settings.learns_vectors is not False
        fitted, private = torch.from_numpy(self.items.embeddings), self.items.private
        marks = None if private is None else torch.tensor(private, device=self.device)
        return ItemVectors(fitted.to(self.device), learns, marks)

    def table(self) -> Array:
        """The vectors by which its actor's queries score the items now."""
        if self._vectors.correction is None:
            return self.items.embeddings
        learned: Array = self._vectors().numpy(force=True)
        if len(alikes := self.items.look_alikes):
            learned[self.items.trained :][: len(alikes)] = learned[alikes].mean(1)
        return learned

    def head(self) -> Head:
        vectors, trained = self._vectors, self.items.trained
        return ItemHead(lambda: vectors()[:trained], self.settings.negatives, self.rng)

    def actor(self, outputs: int, network: Callable[[int], nn.Module]) -> nn.Module:
        hidden, dropout, width = self.settings.hidden, self.settings.dropout, self.actions.size
        if reads_sequences(self.settings):
            return SequenceActor(self._vectors, self.length, hidden, dropout).to(self.device)
        return self.make(width, 0, hidden, Skip(self.length, width)).to(self.device)
