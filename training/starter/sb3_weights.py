"""A Stable-Baselines3 model's networks as ours. What differs between them goes into the weights:
the order of the features, their scales, and the actions' units."""

import math
import re
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces

from rlbuf.agents import PPO, Agent
from rlbuf.agents.spaces.observations import Observations
from rlbuf.agents.spaces.tree import Path, pick
from rlbuf.core.data import Array
from rlbuf.core.errors import InputError
from rlbuf.core.notes import note

from .sb3_files import Model, class_name

Layer = tuple[Array, Array]
_EXTRACTORS = ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
_CONVOLUTIONS = {"cnn.0": 0, "cnn.2": 2, "cnn.4": 4, "linear.0": 7}  # theirs, and our places
_READ_LATER = r".*(_extractor\.(extractors\..*\.)?(cnn\.[024]|linear\.0)\.\w+|log_std.*|ent_coef.*)"
_SDE_STD = 0.2  # as after a clone


@dataclass
class Network:
    extractor: str
    """The start of the names of its convolutions' weights."""
    layers: list[Layer]

    @property
    def hidden(self) -> list[int]:
        return [len(bias) for _, bias in self.layers[:-1]]


class Networks:
    """A model's, by the names of their counterparts in our agent."""

    is_stacked = False
    """Whether our observations have a first axis of frames, which `VecFrameStack` has not."""

    def __init__(self, model: Model, normalizer: Any) -> None:
        self._model, self._normalizer, self._left = model, normalizer, set(model.weights)
        extractor = class_name(model.options.get("features_extractor_class", ""))
        if extractor and not (extractor.startswith("stable_b") and extractor.endswith(_EXTRACTORS)):
            raise model.cannot_rebuild(f"the features extractor {extractor}")
        usual = "Tanh" if model.kind == "ppo" else "ReLU"
        activation = class_name(model.options.get("activation_fn", f"torch.nn.{usual}"))
        if not re.fullmatch(r"torch\.nn\.(modules\.activation\.)?(ReLU|Tanh)", activation):
            raise model.cannot_rebuild(f"the activation {activation}")
        self.activation = activation.rpartition(".")[2].lower()
        self.has_sde, self.nets = bool(model.data.get("use_sde")), self._read()
        self.actor = self.nets["q" if model.kind == "dqn" else "actor"]
        found = (
            re.fullmatch(
                r"(?:extractors\.(.*)\.)?linear\.0\.bias", name.removeprefix(self.actor.extractor)
            )
            for name in self._left
        )
        self.images: dict[Path, int] = {
            (own[1],) if own[1] else (): len(model.weights[self.actor.extractor + own[0]])
            for own in found
            if own
        }
        """The features of each part that is convolved."""
        for name in sorted(self._left):
            if not re.fullmatch(_READ_LATER, name):
                raise model.cannot_rebuild(f"the layer {name.rpartition('.')[0] or name}")

    def _layers(self, *prefixes: str) -> list[Layer]:
        """The linear layers at or beneath each of these names, in order."""
        layers = []
        for prefix in prefixes:
            for stem in (prefix, *(f"{prefix}.{at}" for at in range(0, 200, 2))):
                names = f"{stem}.weight", f"{stem}.bias"
                if self._left >= set(names) and self._model.weights[names[0]].ndim == 2:
                    self._left -= set(names)
                    layers.append((self._model.weights[names[0]], self._model.weights[names[1]]))
        if not layers:
            raise self._model.cannot_rebuild(f"another network in the place of {prefixes[-1]}")
        return layers

    def _read(self) -> dict[str, Network]:
        kind, nets = self._model.kind, {}
        if kind == "ppo":
            shared, mlp = "mlp_extractor.shared_net", "mlp_extractor"
            first = self._layers(shared) if f"{shared}.0.bias" in self._left else []
            is_apart = any(name.startswith("vf_features_extractor") for name in self._left)
            for ours, side, *stems in (
                ("actor", "pi_", f"{mlp}.policy_net", "action_net"),
                ("critic", "vf_", f"{mlp}.value_net", "value_net"),
            ):
                nets[ours] = Network(
                    f"{side * is_apart}features_extractor.", first + self._layers(*stems)
                )
            return nets
        holders = {"q": ("q_net", "q_net"), "target_q.network": ("q_net_target", "q_net")}
        if kind != "dqn":
            holders = {"actor": ("actor", "mu")}
            holders |= {"target_actor.network": ("actor_target", "mu")} if kind != "sac" else {}
            critics = re.findall(r"\bcritic\.qf\d+\.0\.bias", " ".join(self._left))
            for at in range(len(critics) or 1):
                holders[f"critics.{at}"] = "critic", f"qf{at}"
                holders[f"critics.target_{at}.network"] = "critic_target", f"qf{at}"
        for ours, (holder, mlp) in holders.items():
            layers = self._layers(f"{holder}.latent_pi", f"{holder}.{mlp}")
            nets[ours] = Network(f"{holder}.features_extractor.", layers)
        return nets

    def shape(self) -> dict[str, object]:
        """The agent's settings for these networks."""
        model, critic = self._model, self.nets.get("critic") or self.nets.get("critics.0")
        own: dict[str, object] = {"hidden": self.actor.hidden, "activation": self.activation}
        if critic and critic.hidden != self.actor.hidden:
            own["critic_hidden"] = critic.hidden
        if "critics.0" in self.nets:
            own["critics"] = sum(name.startswith("critics.target") for name in self.nets)
        if self.images:
            own |= {"image_features": max(self.images.values()), "channels": "short_last"}
        if model.kind == "ppo" and self.has_sde:
            own["std"] = _SDE_STD
            own["policy"] = "tanh" if model.options.get("squash_output") else "gaussian"
        if model.kind == "sac" and self.has_sde:
            own["clip_mean"] = model.options.get("clip_mean", 2.0) or None
        if self.has_sde:
            note("rlbuf has no use_sde, so further training explores by independent noise.")
        return own

    def _is_image(self, leaf: Any) -> bool:
        """To them, that is bytes with three axes."""
        if not isinstance(leaf, spaces.Box) or len(leaf.shape) - self.is_stacked != 3:
            return False
        return bool(leaf.dtype == np.uint8 and (leaf.low == 0).all() and (leaf.high == 255).all())

    def _divisor(self, leaf: Any) -> float:
        is_scaled = self._is_image(leaf) and self._model.options.get("normalize_images", True)
        return 255 if is_scaled else 1

    def _order(self, leaf: Any, size: int) -> Array:
        """Where each of its values lies once they have flattened it."""
        order = np.arange(size)
        if self._is_image(leaf):  # whose channels they move to the front
            *stack, height, width, channels = leaf.shape
            if channels < min(height, width):
                order = np.moveaxis(order.reshape(*stack, channels, height, width), -3, -1)
        elif self.is_stacked:  # they join frames along the last axis
            frames, *first, last = leaf.shape
            order = np.moveaxis(order.reshape(*first, frames, last), -2, 0)
        return order.ravel()

    def statistics(self, path: Path) -> Any:
        """Those by which this part of the observation was normalised, if it was."""
        normalizer = self._normalizer
        if not (normalizer and normalizer.norm_obs):
            return None
        if isinstance(normalizer.obs_rms, dict):
            return normalizer.obs_rms.get(path[0] if path else None)
        return None if path else normalizer.obs_rms

    def _inputs(self, seen: Observations) -> tuple[Array, Array]:
        """For each of our features: which of theirs it is, and the factor that makes it so."""
        sizes = {part.path: part.columns.stop - part.columns.start for part in seen.parts}
        sizes |= self.images
        listing = str(self._model.data["observation_space"].get("spaces"))
        paths = sorted(sizes, key=lambda path: listing.find(f"{path[0]!r}" if path else ""))
        starts = dict(zip(paths, np.cumsum([0, *map(sizes.get, paths)]), strict=False))
        columns, factors = [], []
        for part in seen.parts:
            leaf, size = pick(seen.space, part.path), sizes[part.path]
            factor = 1 if self.statistics(part.path) else 1 / part.scale / self._divisor(leaf)
            columns.append(starts[part.path] + self._order(leaf, size))
            factors.append(np.full(size, factor))
        for image in seen.images:
            columns.append(starts[image.path] + np.arange(sizes[image.path]))
            factors.append(np.ones(sizes[image.path]))
        return np.concatenate(columns), np.concatenate(factors)

    def _last_layer(self, agent: Agent, weight: Array, bias: Array) -> Layer:
        """The actor's, whose outputs are our codes."""
        model, actions = self._model, agent.actions
        if model.kind == "sac":
            spread = 0 * weight, np.full_like(bias, math.log(_SDE_STD))
            more = spread if self.has_sde else self._layers("actor.log_std")[0]
            return np.vstack([weight, more[0]]), np.append(bias, more[1])
        if model.kind == "ppo" and isinstance(actions.space, spaces.MultiBinary):
            odd = np.arange(2 * len(bias)) % 2
            return weight.repeat(2, 0) * odd[:, None], bias.repeat(2) * odd
        if model.kind == "ppo" and actions.continuous and not model.options.get("squash_output"):
            middle, half = actions.table[0], np.where(actions.table[1], actions.table[1], 1)
            return weight / half[:, None], (bias - middle) / half
        return weight, bias

    def _moments(self, agent: Agent) -> dict[str, Array]:
        if (moments := agent.observations.moments) is None:
            return {}
        for part in agent.observations.parts:
            if own := self.statistics(part.path):
                if own.mean.size != len(moments.mean[part.columns]):
                    raise InputError(
                        f"the normalizer is for observations of shape {own.mean.shape}, and not "
                        f"for those of {self._model.path}."
                    )
                # Ours has divided bytes by 255 before.
                mean, variance = own.mean.ravel() * part.scale, own.var.ravel() * part.scale**2
                floor, moments.count = self._normalizer.epsilon * part.scale**2, round(own.count)
                moments.mean[part.columns] = mean
                moments.squares[part.columns] = variance * moments.count
                moments.scale[part.columns] = (variance + floor) ** -0.5
        return {f"normalizer.{name}": array for name, array in moments.state().items()}

    def _worth(self, agent: Agent) -> float:
        """That of a unit of its values, in ours. PPO goes on scaling rewards by the same rule."""
        if not (self._normalizer and self._normalizer.norm_reward):
            return 1.0
        returns = self._normalizer.ret_rms
        deviation = math.sqrt(returns.var + self._normalizer.epsilon)
        if not isinstance(agent, PPO):
            return deviation
        scaler = agent.reward_scaler.moments
        scaler.count, scaler.mean[:] = round(returns.count), returns.mean
        scaler.squares[:], scaler.scale[:] = returns.var * returns.count, 1 / deviation
        return 1.0

    def _convolutions(self, network: Network, seen: Observations) -> dict[str, Array]:
        found = {}
        for at, image in enumerate(seen.images):
            stem = network.extractor + "".join(f"extractors.{key}." for key in image.path)
            for (theirs, ours), part in product(_CONVOLUTIONS.items(), ("weight", "bias")):
                array = self._model.weights[f"{stem}{theirs}.{part}"]
                if (ours, part) == (0, "weight"):
                    array = array * image.peak / self._divisor(pick(seen.space, image.path))
                found[f"encoders.{at}.layers.{ours}.{part}"] = array
        return found

    def _mlp(self, name: str, agent: Agent, worth: float) -> dict[str, Array]:
        (columns, factors), layers = self._inputs(agent.observations), list(self.nets[name].layers)
        weight, bias = layers[0]
        taken = weight.shape[1] - (agent.actions.size if name.startswith("critics") else 0)
        if taken != len(columns):
            raise ValueError(f"it takes {taken} features, not {len(columns)}")
        layers[0] = np.hstack([weight[:, columns] * factors, weight[:, taken:]]), bias
        weight, bias = layers[-1]
        if "actor" in name:
            layers[-1] = self._last_layer(agent, weight, bias)
        else:
            layers[-1] = weight * worth, bias * worth
        return {
            f"mlp.{at}.{part}": array
            for at, layer in enumerate(layers)
            for part, array in zip(("weight", "bias"), layer, strict=True)
        }

    def load_into(self, agent: Agent) -> None:
        """Raises `ValueError` or `LookupError` if they do not fit its spaces."""
        model, weights, worth = self._model, agent.weights(), self._worth(agent)
        for name, network in self.nets.items():
            own = self._mlp(name, agent, worth) | self._convolutions(network, agent.observations)
            weights |= {f"{name}.{part}": array for part, array in own.items()}
        if "policy.log_std" in weights and not self.has_sde:
            half = agent.actions.table[1]
            weights["policy.log_std"] = model.weights["log_std"] - np.log(np.where(half, half, 1))
        if model.kind == "sac":
            log_weight = model.weights.get("log_ent_coef", np.log([model.get("ent_coef") or 1.0]))
            weights["log_weight"] = log_weight.reshape(1) + math.log(worth)
        agent.load_weights(weights | self._moments(agent))
