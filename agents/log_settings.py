"""What an agent and its network have, to learn from a log."""

from pydantic import Field
from torch import nn

from .settings import Settings


class LogSettings(Settings):
    """Those of the networks that a log hands over. A spec gives them beside the agent's own."""

    state_encoder: str = Field("flat", description="On a log: flat, gru, attention, or your own.")
    dropout: float = Field(0.5, ge=0, lt=1, description="On a log: the share of the state dropped.")
    negatives: int = Field(
        2048, ge=1, description="On a log: items sampled for the softmax, if there are more."
    )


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
