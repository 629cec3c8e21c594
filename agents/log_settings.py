"""What an agent and its network have, to learn from a log."""

from collections.abc import Callable
from typing import Self

from pydantic import Field, model_serializer
from torch import nn

from .settings import Settings


class LogSettings(Settings):
    """Those of the networks that a log hands over. A spec gives them beside the agent's own."""

    state_encoder: str = Field("flat", description="On a log: flat, gru, attention, or your own.")
    dropout: float = Field(0.5, ge=0, lt=1, description="On a log: the share of the state dropped.")
    learns_vectors: bool | None = Field(
        None, description="On a log: attention learns the items' vectors. Null: up to 100,000."
    )
    negatives: int = Field(
        2048, ge=1, description="On a log: items sampled for the softmax, if there are more."
    )

    @model_serializer(mode="wrap")
    def _leave_out_unsaid(self, dump: Callable[[Self], dict[str, object]]) -> dict[str, object]:
        """A log settles all of them. Elsewhere they have no effect, so a run's spec omits them."""
        unsaid = ON_A_LOG - self.model_fields_set
        return {name: value for name, value in dump(self).items() if name not in unsaid}


ON_A_LOG = LogSettings.model_fields.keys() - Settings.model_fields.keys()


class StateEncoder(nn.Module):
    """Turns histories into `size` numbers each, and is trained with the agent.

    `forward` gets embeddings (rows, length, width), ratings (rows, length) and a boolean mask of
    the real steps. The newest step is last, and padding is zeros in front.
    """

    role = "state_encoder"
    kind = ""
    size: int

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
