"""The settings that agents share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from .nn.mlp import Activation
from .spaces.observations import Encoder


class Settings(BaseModel):
    """The settings that all agents share. A subclass adds its own and may change the defaults."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)
    earlier: ClassVar[Mapping[str, object]] = {}
    """For each setting that was added later: how agents behaved before it existed."""

    gamma: float = Field(0.99, ge=0, le=1, description="The discount for each step.")
    lr: float = Field(1e-3, ge=0, description="Adam's learning rate.")
    lr_final: float | None = Field(
        None, ge=0, description="Move the learning rate linearly to this over the run."
    )
    batch_size: int = Field(256, ge=1, description="Rows in an update.")
    hidden: list[PositiveInt] = Field([64, 64], description="Units in each hidden layer.")
    activation: Activation = Field("relu", description="The hidden layers' activation.")
    encoder: Literal["auto", "mlp", "cnn"] = Field(
        "auto",
        description="auto convolves uint8 images; cnn also other grids; mlp flattens everything.",
    )
    max_grad_norm: float | None = Field(None, gt=0, description="Clip gradients to this norm.")

    def effective_encoder(self) -> Encoder:
        return self.encoder


def redefault(name: str, default: Any, of: type[Settings] = Settings) -> Any:
    """An inherited setting with another default, and the same limits and description."""
    inherited = of.model_fields[name]
    replacement: Any = Field(default, description=inherited.description)
    replacement.metadata = list(inherited.metadata)
    return replacement


class ReplaySettings(Settings):
    """For agents that learn values from replay."""

    loss: Literal["mse", "huber"] = Field(
        "mse", description="The loss on the TD error. The lap sampler makes huber the default."
    )


class TargetSettings(ReplaySettings):
    """For agents that bootstrap from target networks."""

    tau: float = Field(0.005, gt=0, le=1, description="How far a target network moves each time.")


def between(start: float, final: float | None, progress: float) -> float:
    return start if final is None else start + (final - start) * progress
