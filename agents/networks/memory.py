"""A recurrent layer beneath all of an agent's networks, which then see its features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlbuf.core.data import Nested

from .encoders import Encoder
from .network import Acting, features


class Memory(Acting):
    """Its features are an embedding of the present observation, and the state beside it.

    The carry is the state; an LSTM's has its cells after that.
    """

    def __init__(
        self, encoders: Sequence[Encoder], inputs: int, kind: str, size: int, fast: bool
    ) -> None:
        super().__init__(fast)
        self.encoders, self.embed = nn.ModuleList(encoders), nn.Linear(inputs, size)
        self.is_lstm = kind == "lstm"
        self.rnn = (nn.LSTM if self.is_lstm else nn.GRU)(size, size)
        self.carry_size = size * (2 if self.is_lstm else 1)
        with torch.no_grad():  # at first, keep most of the state: a gradient then reaches far back
            self.rnn.get_parameter("bias_hh_l0")[size : 2 * size] += 1

    def _embedded(self, obs: Nested) -> Tensor:
        embedding: Tensor = self.embed(features(self.encoders, obs))
        return embedding.tanh()

    def forward(self, obs: Nested, carry: Tensor) -> Tensor:
        """Of sequences from this carry. In and out, all first steps come before all second."""
        inputs = self._embedded(obs)
        start: Nested = carry[None]
        if self.is_lstm:
            start = tuple(part.contiguous() for part in start.chunk(2, 2))
        states, _ = self.rnn(inputs.unflatten(0, (-1, len(carry))), start)
        return torch.cat([inputs, states.flatten(0, 1)], 1)

    def step(self, obs: Nested, carry: Tensor) -> tuple[Tensor, Tensor]:
        """One step's features, and the next carry."""
        inputs, weights = self._embedded(obs), self.rnn.parameters()
        if self.is_lstm:
            state, cells = torch.lstm_cell(inputs, carry.chunk(2, 1), *weights)
            return torch.cat([inputs, state], 1), torch.cat([state, cells], 1)
        state = torch.gru_cell(inputs, carry, *weights)
        return torch.cat([inputs, state], 1), state
