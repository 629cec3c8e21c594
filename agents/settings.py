"""The settings that agents share."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PositiveInt,
    field_validator,
)

from .networks.encoders import encoder_maker
from .networks.memory import MemorySettings
from .networks.mlp import Activation
from .spaces.actions import Actions
from .spaces.moments import CLIP
from .spaces.observations import Channels, Reading

Layers = Annotated[list[PositiveInt], Field(max_length=100)]
SHAPING = (
    "hidden", "activation", "layer_norm", "encoder", "channels", "image_features", "clip_obs",
    "memory",
)  # fmt: skip
"""The settings that give any agent's weights their meaning."""
OWN_SHAPING = (
    "scale_rewards", "dueling", "quantiles", "critics", "critic_hidden", "policy", "angles", "head",
    "kernel_size", "mixing_heads", "clip_mean", "standardize", "state_encoder", "learns_vectors",
)  # fmt: skip
"""Those that do so in the agents that have them."""


class Settings(BaseModel):
    """The settings that all agents share. A subclass adds its own and may change the defaults."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)
    on_file: ClassVar[Mapping[str, object]] = {"bc_weight": 1.0, "scale_rewards": False}
    """Other defaults, for learning from a file."""
    on_clone: ClassVar[Mapping[str, object]] = {}
    """And for going on in an env from a clone: it should explore little."""
    uses_cloning: ClassVar[bool | None] = None
    """Shorthand for the agent's `abilities.cloning`."""

    gamma: float = Field(0.99, ge=0, le=1, description="The discount for each step.")
    lr: float = Field(1e-3, ge=0, description="Adam's learning rate.")
    lr_final: float | None = Field(
        None, ge=0, description="Move the learning rate to this over the run."
    )
    lr_schedule: Literal["linear", "cosine"] = Field("linear", description="The way to lr_final.")
    batch_size: int = Field(256, ge=1, description="Rows in an update.")
    hidden: Layers = Field([64, 64], description="Units in each hidden layer, of at most 100.")
    activation: Activation = Field("relu", description="The hidden layers' activation.")
    encoder: Literal["auto", "mlp", "cnn"] | str | dict[str, JsonValue] = Field(
        "auto",
        description="auto convolves uint8 images; cnn also other grids; mlp flattens everything. "
        "Or a registered Encoder: NAME, or `{kind: NAME, ...arguments}`.",
    )
    channels: Channels = Field(
        "auto",
        description="Where an image has them: first or last. short_last is last only where that "
        "axis is the shortest.",
    )
    image_features: PositiveInt | None = Field(
        None, description="End each image's convolutions in a layer of so many units."
    )
    clip_obs: float = Field(CLIP, gt=0, description="Clip standardised observations to this.")
    memory: MemorySettings | None = Field(
        None, description="gru or lstm; or `{kind, size: 64, length: 16, burn_in: 8}`."
    )
    layer_norm: bool = Field(
        False, description="Normalise each hidden layer before its activation."
    )
    weight_decay: float = Field(0.0, ge=0, description="Decoupled from the gradient, as in AdamW.")
    max_grad_norm: float | None = Field(None, gt=0, description="Clip gradients to this norm.")

    @field_validator("encoder")
    @classmethod
    def _check_encoder(cls, value: str | dict[str, JsonValue]) -> str | dict[str, JsonValue]:
        if value not in ("auto", "mlp", "cnn"):
            encoder_maker(value)
        return value

    def default_sampler(self) -> dict[str, object]:
        """For a spec that names none, or names this one and leaves these settings out."""
        return {"kind": "uniform"}

    def for_rewards(self, mean_square: Callable[[], float]) -> dict[str, object]:
        """The settings that a file's rewards decide."""
        return {}

    def idle(self) -> Iterator[tuple[str, str]]:
        """Each that the others leave without effect, and a phrase that says why."""
        if self.lr_final is None:
            yield "lr_schedule", "without agent.lr_final"

    @property
    def scales_itself(self) -> bool:
        """Whether it takes observations and actions as amounts, in any units."""
        return False

    def follows_progress(self) -> bool:
        """Whether a setting moves over the run, which must then have a length."""
        return self.lr_final is not None

    def scales_batches(self) -> bool:
        """Whether the rewards that it is given by replay are to be scaled."""
        return False

    @property
    def has_drifting_noise(self) -> bool:
        return False

    def after_clone(self, actions: Actions) -> dict[str, object]:
        return dict(self.on_clone)

    def effective_encoder(self) -> Reading:
        return self.encoder if self.encoder in ("auto", "mlp", "cnn") else "own"  # type: ignore[return-value]


def memory_of(settings: Settings) -> MemorySettings | None:
    """A user's settings may have a `memory` of their own, with another meaning."""
    return settings.memory if isinstance(settings.memory, MemorySettings) else None


def redefault(name: str, default: Any, of: type[Settings] = Settings) -> Any:
    """An inherited setting with another default, and the same limits and description."""
    inherited = of.model_fields[name]
    replacement: Any = Field(default, description=inherited.description)
    replacement.metadata = list(inherited.metadata)
    return replacement


class ReplaySettings(Settings):
    """For agents that learn values from replay."""

    loss: Literal["mse", "huber"] = Field(
        "mse", description="The loss on the TD error. huber discounts rare, large rewards."
    )


class ActorSettings(ReplaySettings):
    """For agents whose actor climbs such values."""

    weigh_actor: bool = Field(
        True, description="Apply the sampler's weights to the actor's loss, as to the critic's."
    )


class CriticSettings(Settings):
    critic_hidden: Layers | None = Field(
        None, description="A critic's hidden layers, if not the same as the actor's."
    )


class ScalingSettings(ReplaySettings):
    """For agents that take rewards in any units."""

    scale_rewards: bool = Field(
        True, description="Learn from rewards divided by their running size. From a file, false."
    )

    def scales_batches(self) -> bool:
        return self.scale_rewards


class TargetSettings(ReplaySettings):
    """For agents that bootstrap from target networks."""

    tau: float = Field(0.005, gt=0, le=1, description="How far a target network moves each time.")


def between(start: float, final: float | None, progress: float) -> float:
    return start if final is None else start + (final - start) * progress
