"""A recurrent layer beneath all of an agent's networks, which then see its features."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, model_validator
from torch import Tensor, nn

from rlbuf.core.data import Array, Nested

from .encoders import Encoder
from .network import Acting, features


class MemorySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    kind: Literal["gru", "lstm"] = "gru"
    size: int = Field(64, ge=1, le=8192)
    length: int = Field(16, ge=1, le=10_000)
    burn_in: int = Field(8, ge=0, le=10_000)

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: object) -> object:
        return {"kind": value} if isinstance(value, str) else value


class Memory(Acting):
    """Its features are an embedding of the present observation, and the state beside it.

    The carry is the state; an LSTM's has its cells after that.
    """

    def __init__(
        self, encoders: Sequence[Encoder], inputs: int, form: MemorySettings, fast: bool
    ) -> None:
        super().__init__(fast)
        size, self.length, self.is_lstm = form.size, form.length, form.kind == "lstm"
        self.encoders, self.embed = nn.ModuleList(encoders), nn.Linear(inputs, size)
        self.rnn = (nn.LSTM if self.is_lstm else nn.GRU)(size, size)
        self.carry_size = size * (2 if self.is_lstm else 1)
        with torch.no_grad():  # at first, keep most of the state: a gradient then reaches far back
            self.rnn.get_parameter("bias_hh_l0")[size : 2 * size] += 1

    def start(self, rows: int) -> Array:
        return np.zeros((rows, self.carry_size), np.float32)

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
