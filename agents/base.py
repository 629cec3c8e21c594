"""What every agent has: settings, a way to act, a way to learn, and state that can be saved."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from rlbuf.buffers.data import Array, Batch, Nested, State, Steps
from rlbuf.buffers.data.notes import note

from .attributes import pack, unpack, weight_holders
from .devices import seeded_torch
from .heads import BoxHead, ItemHead
from .nn.history import HistoryNetwork, Skip
from .nn.mlp import MLP, Activation
from .nn.network import Network
from .nn.optim import Adam, Target
from .noise import Noise
from .spaces.actions import Actions
from .spaces.catalog import Catalog, HistoryObservations
from .spaces.observations import Encoder, Observations
from .spaces.tree import Space
from .tape import Tapes, defer


class Settings(BaseModel):
    """The settings that all agents share. A subclass adds its own and may change the defaults."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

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


class LogSettings(Settings):
    """For agents that can learn to recommend from a log."""

    state_encoder: str = Field("flat", description="On a log: flat, gru, or your own.")
    dropout: float = Field(0.5, ge=0, lt=1, description="On a log: the share of the state dropped.")
    negatives: int = Field(
        2048, ge=1, description="On a log: items sampled for the softmax, if there are more."
    )


class ReplaySettings(Settings):
    """For agents that learn values from replay."""

    loss: Literal["mse", "huber"] = Field(
        "mse", description="The loss on the TD error. The lap sampler makes huber the default."
    )


class TargetSettings(ReplaySettings):
    """For agents that bootstrap from target networks."""

    tau: float = Field(0.005, gt=0, le=1, description="How far a target network moves each time.")


@dataclass(frozen=True)
class Context:
    """What an agent is told about its task and where it runs."""

    observation_space: Space
    action_space: Space
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    normalize: bool | Sequence[str] = False
    device: str = "cpu"
    fast: bool = True
    catalog: Catalog | None = None
    """Set when the task is to recommend from a log."""
    lookups: Mapping[str, Array] = field(default_factory=dict)
    """For the parts of the observation that hold ids, by path: a vector for each id."""


@dataclass(slots=True)
class Report:
    """What an update returns: its losses by name, and each row's error for the sampler."""

    losses: dict[str, Tensor]
    errors: Tensor | None = None
    stop: bool = False
    """On-policy only: learn no more from this rollout."""


def between(start: float, final: float | None, progress: float) -> float:
    return start if final is None else start + (final - start) * progress


def regression_loss(errors: Tensor, weight: Tensor, kind: str = "mse") -> Tensor:
    """The weighted mean of the squared or Huber errors."""
    shares = weight / len(weight)  # and then dot products, whose gradients are the cheapest
    if kind == "mse":
        return (shares * errors).dot(errors)
    return shares.dot(nn.functional.huber_loss(errors, torch.zeros_like(errors), "none"))


def check_weights(own: Mapping[str, Array], saved: Mapping[str, Array]) -> None:
    for name in sorted(own.keys() | saved.keys()):
        ours, theirs = (part[name].shape if name in part else "absent" for part in (own, saved))
        if ours != theirs:
            raise ValueError(f"{name} is {theirs} in the saved weights, but {ours} in this agent")


def _parameters_of(parts: Iterable[nn.Module | nn.Parameter]) -> list[nn.Parameter]:
    return [
        p for part in parts for p in (part.parameters() if isinstance(part, nn.Module) else [part])
    ]


_UNCHANGING = {"settings", "context", "rng", "device", "observations", "actions"}
_UNCHANGING |= {"_tapes", "_why_torch", "_scheduled", "_modal"}
_MODELESS = (nn.Linear, nn.Conv2d, nn.ReLU, nn.Flatten, nn.Sequential, nn.ModuleList)


class Agent:
    """A subclass defines `build`, `choose` and `learn`.

    Modules and parameters that `build` sets on the agent, in lists and dicts too, are its weights.
    Its other attributes are saved for resuming; `unsaved` names those that cannot be.
    """

    kind: ClassVar[str] = ""
    Settings: ClassVar[type[Settings]] = Settings
    on_policy: ClassVar[bool] = False
    """True for an agent that defines `prepare`, and learns from each rollout once."""
    takes_sequences: ClassVar[bool] = False
    one_step: ClassVar[bool] = False
    """True for an agent that learns the reward of a single step, and so refuses `n_step`."""
    needs_data: ClassVar[bool] = False
    """True for an agent that can only learn from a file."""
    takes_logs: ClassVar[bool] = False
    integers_as_choices: ClassVar[bool] = True

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings: Any = self.Settings.model_validate(settings)
        settings = self.settings
        self.context = context
        self.rng = context.rng
        self.device = torch.device(context.device)
        self.observations = (HistoryObservations if context.catalog else Observations)(
            context.observation_space,
            context.normalize,
            settings.effective_encoder(),
            context.lookups,
        )
        self.actions = Actions(context.action_space, self.integers_as_choices)
        self.progress = 0.0
        """The share of the run that is done, for schedules."""
        self._why_torch = self._obstacle()
        self._tapes = None if self._why_torch else Tapes()
        self._scheduled: list[tuple[Adam, float, list[nn.Module | nn.Parameter]]] = []
        self._modal: list[nn.Module] | None = None
        with seeded_torch(int(self.rng.integers(2**63))):
            self.build()
        self._reconnect({})

    def _obstacle(self) -> str | None:
        if not self.context.fast:
            return "train.backend is torch"
        if self.device.type != "cpu":
            return f"it runs on {self.device}"
        # A tape would miss what a subclass, or a recommender's head, does outside torch.
        if not type(self).__module__.startswith(f"{__package__}."):
            return f"{type(self).__name__} is an agent of your own"
        if self.context.catalog is not None:
            return "it learns from a log"
        return "the observation holds images" if self.observations.images else None

    @property
    def why_torch(self) -> str | None:
        """Why updates are not compiled. Some causes only show once there has been an update."""
        if self._tapes is not None and self._tapes.obstacle:
            return f"the compiler lacks an operation that the update uses ({self._tapes.obstacle})"
        return self._why_torch

    def __setattr__(self, name: str, value: object) -> None:
        """A network that takes another's place takes over its optimiser and its target too."""
        old, attributes = vars(self).get(name), vars(self)
        is_new = isinstance(value, nn.Module) and not any(value is x for x in attributes.values())
        super().__setattr__(name, value)
        if isinstance(value, nn.Module):
            self._modal = None
            if (
                is_new
                and isinstance(old, nn.Module)
                and not any(old is x for x in attributes.values())
            ):
                self._tapes, self._why_torch = None, self._why_torch or f"{name} was replaced"
                self._reconnect({id(old): value.to(self.device)})

    def _reconnect(self, replaced: Mapping[int, nn.Module]) -> None:
        for adam, _, parts in self._scheduled:
            parts[:] = [replaced.get(id(part), part) for part in parts]
            if list(map(id, own := _parameters_of(parts))) != list(map(id, adam.parameters)):
                adam.start(own)
        for target in [m for n in self.networks() for m in n.modules() if isinstance(m, Target)]:
            if not target.is_copy_of(
                source := replaced.get(id(target.sources[0]), *target.sources)
            ):
                target.start(source)

    # What a subclass defines

    def build(self) -> None:
        """Check the spaces, and make the networks and optimisers."""
        raise NotImplementedError(f"{type(self).__name__} must define build()")

    def choose(self, obs: Nested, explore: bool) -> Array:
        """Action codes (see `Actions`) for a batch of encoded observations."""
        raise NotImplementedError(f"{type(self).__name__} must define choose()")

    def learn(self, batch: Batch) -> Report:
        """One update."""
        raise NotImplementedError(f"{type(self).__name__} must define learn()")

    def greedy(self, obs: Nested) -> Tensor:
        """`choose` without exploring, in torch. Only `rlbuf export` needs it."""
        raise NotImplementedError(f"{type(self).__name__} must define greedy() to be exported")

    def observe(self, steps: Steps) -> None:
        """Hear what the actions just chosen led to."""

    def prepare(self, rollout: Steps) -> dict[str, Array]:
        """On-policy only: columns, such as advantages, to add to the rollout's rows."""
        raise NotImplementedError(f"{type(self).__name__} must define prepare()")

    # What a subclass builds with

    def network(
        self, outputs: int, extra_inputs: int = 0, hidden: Sequence[int] | None = None
    ) -> Network:
        """A network from the observation, and any further inputs, as the settings describe it."""
        settings = self.settings
        return Network(
            self.observations, settings.hidden if hidden is None else hidden, outputs, extra_inputs,
            settings.activation, self.context.fast,
        ).to(self.device)  # fmt: skip

    def deterministic_actor(self, outputs: int | None = None) -> tuple[Any, BoxHead | ItemHead]:
        """A network with an output for each action dimension, and the head that reads them."""
        catalog = self.context.catalog
        if catalog is None:
            return self.network(outputs or self.actions.size), BoxHead()
        skip = Skip(catalog.history_length, catalog.width)
        embeddings = torch.from_numpy(catalog.embeddings).to(self.device)
        head = ItemHead(embeddings, self.settings.negatives, self.rng)
        return self.history_network(catalog.width, skip=skip), head

    def history_network(
        self, outputs: int, extra_inputs: int = 0, skip: Skip | None = None
    ) -> HistoryNetwork:
        settings, catalog = self.settings, self.context.catalog
        assert catalog is not None
        encoder = catalog.state_encoder(catalog.history_length, catalog.width)
        sizes = [encoder.size + extra_inputs, *settings.hidden, outputs]
        mlp = MLP(sizes, settings.activation, self.context.fast)
        return HistoryNetwork(encoder, mlp, settings.dropout if skip else 0, skip).to(self.device)

    def optimizer(
        self, *parts: nn.Module | nn.Parameter, lr: float | None = None, eps: float = 1e-8
    ) -> Adam:
        """Adam over these parts. Its rate follows `lr_final`, in proportion if `lr` is given."""
        lr = self.settings.lr if lr is None else lr
        adam = Adam(_parameters_of(parts), lr, self.settings.max_grad_norm, eps, self.context.fast)
        self._scheduled.append((adam, lr, list(parts)))
        return adam

    def tensors(self, batch: Batch) -> Batch:
        """The batch on the agent's device, with its observations and actions encoded."""
        return self._encoded(batch).to_torch(self.device)

    def _encoded(self, batch: Batch) -> Batch:
        encode = self.observations.encode
        return Batch(
            encode(batch.obs), self.actions.encode(batch.action), batch.reward, batch.discount,
            encode(batch.next_obs), batch.terminated, batch.truncated, batch.weight, batch.ids,
            batch.extras,
        )  # fmt: skip

    def _apply(self, update: Callable[..., Report], batch: Batch, *options: bool | float) -> Report:
        """`update(self.tensors(batch), *options)`, from a tape where one can be made.

        So all that varies between updates must be in the batch, the options, tensors or `normal`.
        """
        if self._tapes is None:
            return update(self.tensors(batch), *options)
        self._tapes.keep_current(self.settings, self._parameters)
        encoded = self._encoded(batch)
        if (outcome := self._tapes.run(update, encoded, options)) is not None:
            return Report(*outcome)
        return update(encoded.to_torch(self.device), *options)

    def normal(self, *shape: int) -> Tensor:
        """Standard normal noise from the agent's own generator."""
        noise = defer(lambda out: self.rng.standard_normal(None, np.float32, out), shape)
        return noise.to(self.device, non_blocking=self.device.type == "cuda")

    # What the training loop calls

    def act(self, obs: Nested) -> Nested:
        """The deterministic policy's actions for a batch of raw observations."""
        return self.actions.decode(self.decide(self.observations.encode(obs), False))

    def decide(self, obs: Nested, explore: bool) -> Array:
        """`choose`, with the networks in evaluation mode."""
        if self._modal == []:
            return self.choose(obs, explore)
        with self.evaluating(explore):
            return self.choose(obs, explore)

    @contextlib.contextmanager
    def evaluating(self, explore: bool = False) -> Iterator[None]:
        """Dropout is off, and running statistics stand still.

        While exploring, layers of the user's own stay as they are: a noisy layer explores that way.
        """
        if self._modal is None:
            layers = (layer for network in self.networks() for layer in network.modules())
            self._modal = [
                layer
                for layer in layers
                if type(layer) not in _MODELESS and not layer.__module__.startswith("rlbuf.")
            ]
        switched = [
            layer
            for layer in self._modal
            if layer.training and (not explore or layer.__module__.startswith("torch."))
        ]
        for layer in switched:
            layer.training = False
        try:
            yield
        finally:
            for layer in switched:
                layer.training = True

    def explore(self, obs: Nested, rows: int, at_random: bool = False) -> tuple[Nested, Nested]:
        """Actions to train on, and the extras to store with them."""
        self.observations.absorb(obs)
        if at_random:
            return self.actions.decode(self.actions.random(self.rng, rows)), {}
        return self.actions.decode(self.decide(self.observations.encode(obs), True)), {}

    def split(self, steps: Steps) -> list[Steps]:
        """The steps of each seat, as for a `Team`."""
        return [steps]

    def _noises(self) -> list[Noise]:
        return [part for part in vars(self).values() if isinstance(part, Noise)]

    def overhear(self, obs: Nested, rows: int, at_random: bool) -> None:
        """Keep up with an `explore` that a copy of this agent did elsewhere."""
        if not self.on_policy:
            self.observations.absorb(obs)
        for noise in () if at_random else self._noises():
            noise.shrink(rows)

    def briefing(self) -> State:
        """What such a copy needs, to explore as this agent would now."""
        sigmas = [noise.sigma for noise in self._noises()]
        return {"weights": self.weights(), "progress": self.progress, "sigmas": sigmas}

    def take_briefing(self, briefing: State) -> None:
        self.load_weights(briefing["weights"])
        self.advance(briefing["progress"])
        for noise, sigma in zip(self._noises(), briefing["sigmas"], strict=True):
            noise.sigma = sigma

    def extras_like(self) -> dict[str, Nested]:
        """One row shaped like the extras that `explore` returns."""
        return {}

    def advance(self, progress: float) -> None:
        self.progress = progress
        settings = self.settings
        if settings.lr_final is not None and settings.lr:
            share = between(1.0, settings.lr_final / settings.lr, progress)
            for adam, lr, _ in self._scheduled:
                adam.lr = lr * share

    def _attributes(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name not in _UNCHANGING}

    def networks(self) -> list[nn.Module]:
        holders = weight_holders(self._attributes()).values()
        return [part for part in holders if isinstance(part, nn.Module)]

    def _parameters(self) -> list[Tensor]:
        return list(_parameters_of(weight_holders(self._attributes()).values()))  # type: ignore[arg-type]

    def _tensors(self) -> Iterable[tuple[str, Tensor]]:
        for name, part in weight_holders(self._attributes()).items():
            if isinstance(part, nn.Module):
                yield from part.state_dict(prefix=f"{name}.").items()
            else:
                yield name, part.detach()

    def weights(self) -> dict[str, Array]:
        """A copy of all that the policy needs: networks and observation statistics."""
        weights = {name: np.array(t.cpu().numpy(), order="C") for name, t in self._tensors()}
        if self.observations.moments is not None:
            for name, array in self.observations.moments.state().items():
                weights[f"normalizer.{name}"] = array.copy()
        return weights

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        """Raises `ValueError`, and changes nothing, unless every name and shape matches."""
        own = self.weights()
        listed = tuple(name for name in weight_holders(self._attributes()) if "." in name)
        if listed and not any(name.startswith(listed) for name in weights):
            weights = {name: own[name] for name in own if name.startswith(listed)} | dict(weights)
            note(f"The checkpoint has no weights for {', '.join(listed)}, which stay untrained.")
        late = {n: w for n, w in weights.items() if "." not in n and getattr(self, n, None) is None}
        check_weights(own | late, weights)
        for name, array in late.items():  # a tensor that was first set during training
            setattr(self, name, torch.tensor(array, device=self.device))
        for name, tensor in self._tensors():
            tensor.copy_(torch.tensor(weights[name]))
        moments = self.observations.moments
        if moments is not None:
            moments.restore({name: weights[f"normalizer.{name}"] for name in moments.state()})

    def _packed(self, unsaved: list[str]) -> State:
        attributes = self._attributes()
        weights = {
            id(w) for part in weight_holders(attributes).values() for w in _parameters_of([part])
        }  # type: ignore[list-item]
        return {name: pack(part, name, weights, unsaved) for name, part in attributes.items()}

    def unsaved(self) -> list[str]:
        """The attributes that `state` has to leave out, unless a subclass sees to them."""
        names: list[str] = []
        if type(self).state is Agent.state:
            self._packed(names)
        return names

    def state(self) -> State:
        """All that training needs besides the weights."""
        return self._packed([]) | {"rng": self.rng.bit_generator.state}

    def restore(self, state: State) -> None:
        for name, saved in state.items():
            if name == "rng":
                self.rng.bit_generator.state = saved
            else:
                setattr(self, name, unpack(saved, getattr(self, name, None), self.device))
        self.advance(self.progress)
