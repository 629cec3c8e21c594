"""A Stable-Baselines3 model's networks as ours. What differs between them goes into the weights:
the order of the features, their scales, and the actions' units."""

import math
import re
from dataclasses import dataclass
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
            for at in range(
                max(1, sum(bool(re.fullmatch(r"critic\.qf\d+\.0\.bias", n)) for n in self._left))
            ):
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
            own |= {"std": _SDE_STD} | (
                {"policy": "tanh"} if model.options.get("squash_output") else {}
            )
        if model.kind == "sac" and self.has_sde:
            own["clip_mean"] = model.options.get("clip_mean", 2.0) or None
        if self.has_sde:
            note("rlbuf has no use_sde, so further training explores by independent noise.")
        return own

    def _divisor(self, leaf: Any) -> float:
        """They take bytes with three axes for an image."""
        is_image = isinstance(leaf, spaces.Box) and leaf.dtype == np.uint8 and len(leaf.shape) >= 3
        is_image = is_image and (leaf.low == 0).all() and (leaf.high == 255).all()
        return 255 if is_image else 1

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
        sizes = {
            part.path: part.columns.stop - part.columns.start for part in seen.parts
        } | self.images
        listing = str(self._model.data["observation_space"].get("spaces"))
        paths = sorted(sizes, key=lambda path: listing.find(f"{path[0]!r}" if path else ""))
        starts = dict(zip(paths, np.cumsum([0, *map(sizes.get, paths)]), strict=False))
        columns, factors = [], []
        for part in seen.parts:
            leaf, order = pick(seen.space, part.path), np.arange(sizes[part.path])
            factor = 1 / part.scale
            if self._divisor(leaf) != 1:
                *stack, height, width, channels = leaf.shape
                if channels < min(height, width):  # they move the channels to the front
                    order = np.moveaxis(
                        order.reshape(*stack, channels, height, width), -3, -1
                    ).ravel()
                factor /= 255 if self._model.options.get("normalize_images", True) else 1
            columns.append(starts[part.path] + order)
            factors.append(np.full(len(order), 1 if self.statistics(part.path) else factor))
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
                moments.count = max(round(own.count), 1)
                moments.mean[part.columns] = own.mean.ravel() * part.scale
                moments.squares[part.columns] = own.var.ravel() * part.scale**2 * moments.count
                moments.scale[part.columns] = (
                    own.var.ravel() + self._normalizer.epsilon
                ) ** -0.5 / part.scale
        return {f"normalizer.{name}": array for name, array in moments.state().items()}

    def load_into(self, agent: Agent) -> None:
        """Raises `ValueError` or `IndexError` if they do not fit its spaces."""
        model, seen, weights = self._model, agent.observations, agent.weights()
        columns, factors = self._inputs(seen)
        returns = self._normalizer.ret_rms if getattr(self._normalizer, "norm_reward", 0) else None
        worth = math.sqrt(returns.var + self._normalizer.epsilon) if returns else 1.0
        if isinstance(agent, PPO) and returns:  # which scales rewards by the same rule
            scaler = agent.reward_scaler.moments
            scaler.count, scaler.mean[:] = round(returns.count), returns.mean
            scaler.squares[:], scaler.scale[:], worth = returns.var * returns.count, 1 / worth, 1.0
        for name, network in self.nets.items():
            (weight, bias), *rest = network.layers
            extra = agent.actions.size * name.startswith("critics")
            if weight.shape[1] != len(columns) + extra:
                raise ValueError(f"it takes {weight.shape[1] - extra} features, not {len(columns)}")
            layers = [
                (np.hstack([weight[:, columns] * factors, weight[:, len(columns) :]]), bias),
                *rest,
            ]
            weight, bias = layers[-1]
            layers[-1] = (
                self._last_layer(agent, weight, bias)
                if "actor" in name
                else (weight * worth, bias * worth)
            )
            for at, (weight, bias) in enumerate(layers):
                weights[f"{name}.mlp.{at}.weight"], weights[f"{name}.mlp.{at}.bias"] = weight, bias
            for at, image in enumerate(seen.images):
                stem = network.extractor + "".join(f"extractors.{key}." for key in image.path)
                for theirs, ours in _CONVOLUTIONS.items():
                    for part in ("weight", "bias"):
                        weights[f"{name}.encoders.{at}.layers.{ours}.{part}"] = model.weights[
                            f"{stem}{theirs}.{part}"
                        ]
                divisor = (
                    self._divisor(pick(seen.space, image.path))
                    if model.options.get("normalize_images", True)
                    else 1
                )
                first = f"{name}.encoders.{at}.layers.0.weight"
                weights[first] = weights[first] * (image.peak / divisor)
        if "policy.log_std" in weights and not self.has_sde:
            half = agent.actions.table[1]
            weights["policy.log_std"] = model.weights["log_std"] - np.log(np.where(half, half, 1))
        if model.kind == "sac":
            fixed = np.log([model.get("ent_coef") or 1.0])
            weights["log_weight"] = model.weights.get("log_ent_coef", fixed).reshape(1) + math.log(
                worth
            )
        agent.load_weights(weights | self._moments(agent))
