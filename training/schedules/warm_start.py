"""Going on in an env from a policy that `bc` or `iql` learned, with another agent."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlbuf.agents import DDPG, DQN, PPO, SAC, Agent, Policy
from rlbuf.agents.learning.losses import TAUGHT
from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.tree import brief, space_from_json
from rlbuf.buffers import Batch
from rlbuf.core.data import Array, State
from rlbuf.core.errors import InputError, bad_setting

from ..saved.checkpoints import Checkpoint
from ..spec.model import Spec
from .demonstrations import can_clone, faded

FIRST_STD = 0.2
"""Of its exploration, in half ranges."""
_SHAPING = ("hidden", "activation", "layer_norm", "encoder", "channels")
_SLACK = 0.05  # of a range, between the bounds that a file showed and the env's


def is_from_clone(spec: Spec, checkpoint: Checkpoint) -> bool:
    is_clone = checkpoint.source().get("agent", "kind") in ("bc", "iql")
    return is_clone and issubclass(spec.agent.part, DDPG | DQN | SAC | PPO)


def _actions(checkpoint: Checkpoint) -> Actions:
    return Actions(space_from_json(checkpoint.manifest["action_space"]))


def _inherited(checkpoint: Checkpoint) -> dict[str, object]:
    """The settings without which its actor's weights would mean something else."""
    trained = checkpoint.source().get("agent")
    actions = _actions(checkpoint)
    is_squashed = not (actions.choices or actions.unbounded)
    plain = {"policy": "tanh" if is_squashed else "gaussian", "head": "flat", "memory": None}
    return {name: trained[name] for name in _SHAPING if name in trained} | plain | {"angles": []}


def suit_to_start(spec: Spec) -> Spec:
    """What the weights of `train.init_from` depend on is taken over, unless the spec says."""
    if not (start := spec.train.init_from):
        return spec
    try:
        checkpoint = Checkpoint.best_of(Path(start))
    except InputError:  # which is reported when the weights are read
        return spec
    trained = checkpoint.source().values
    if spec.env.normalize == "auto":  # a log has none
        spec = spec.changed({"env.normalize": trained["env"].get("normalize", "auto")})
    if is_from_clone(spec, checkpoint):
        return _suit_to_clone(spec, checkpoint)
    names = {*_SHAPING, "standardize", "band_penalty"} & trained["agent"].keys()
    return replace(spec, agent=spec.agent.with_defaults(**{n: trained["agent"][n] for n in names}))


def _suit_to_clone(spec: Spec, checkpoint: Checkpoint) -> Spec:
    """Its networks take the clone's shape, and it explores little."""
    start = spec.train.init_from
    inherited = _inherited(checkpoint)
    gentle = {"epsilon": 0.1, "noise": FIRST_STD / 2}
    gentle |= {"entropy": 0.1} if issubclass(spec.agent.part, SAC) else {}
    gentle |= {"std": FIRST_STD} if _actions(checkpoint).continuous else {}
    agent = spec.agent.with_defaults(**inherited, **(gentle if spec.collects else {}))
    spec = replace(spec, agent=agent)
    for name, value in inherited.items():
        if getattr(spec.agent.settings, name, value) != value:
            cure = "Leave it out" + ", or train the clone with it" * (name in _SHAPING)
            raise bad_setting(
                f"agent.{name}", f" must be {value} to take the policy of {start}. {cure}."
            )
    if can_clone(spec) and spec.collects and spec.train.init_cloning_steps is None:
        return spec.changed({"train.init_cloning_steps": max(1, spec.length // 2)})
    return spec


def _check_actions(theirs: Actions, ours: Actions) -> None:
    is_alike = (theirs.choices, theirs.size) == (ours.choices, ours.size)
    if not is_alike or (abs(theirs.table - ours.table)[:2] > _SLACK * ours.table[1]).any():
        raise ValueError(
            f"its actions are {brief(theirs.space)}, and the env's are {brief(ours.space)}. Train "
            "it again with env.id set, so that it has the env's"
        )


def _last_layer(agent: Agent, weight: Array, bias: Array) -> tuple[Array, Array]:
    """What gives the same action, in this agent's outputs."""
    if isinstance(agent, SAC):  # which gives deviations too
        spread = np.full_like(bias, math.log(FIRST_STD))
        return np.vstack([weight, 0 * weight]), np.append(bias, spread)
    if isinstance(agent, DQN):  # whose outputs are combinations of choices, and perhaps a value
        columns = agent._numbering[0].astype(int) + np.cumsum([0, *agent.actions.choices[:-1]])
        spare = int(agent.settings.dueling)
        weight, bias = weight[columns].sum(1), bias[columns].sum(1)
        weight, bias = np.pad(weight, ((0, spare), (0, 0))), np.pad(bias, (0, spare))
        return weight.repeat(agent.settings.quantiles, 0), bias.repeat(agent.settings.quantiles)
    return weight, bias


def take_policy(agent: Agent, checkpoint: Checkpoint) -> None:
    """Its actor and its observations' statistics. Critics start afresh."""
    _check_actions(_actions(checkpoint), agent.actions)
    saved, weights = checkpoint.weights(), agent.weights()
    actor = {
        name.removeprefix("actor"): w for name, w in saved.items() if name.startswith("actor.")
    }
    layers = [int(n[1]) for name in actor if (n := re.fullmatch(r"\.mlp\.(\d+)\.bias", name))]
    last = [f".mlp.{max(layers)}.{part}" for part in ("weight", "bias")]
    actor |= zip(last, _last_layer(agent, *map(actor.__getitem__, last)), strict=True)
    own = "q" if isinstance(agent, DQN) else "actor"
    weights = {name: w for name, w in weights.items() if not name.startswith("normalizer.")}
    weights |= {name: w for name, w in saved.items() if name.startswith("normalizer.")}
    weights |= {own + name: w for name, w in actor.items()}
    agent.load_weights(weights)
    if target := getattr(agent, f"target_{own}", None):
        target.follow(1.0)


class Teacher:
    """The policy that a run began with. Batches carry its actions, for a fading cloning term."""

    def __init__(self, spec: Spec, agent: Agent) -> None:
        self._train, self.step = spec.train, 0
        self._agent = type(agent)(
            agent.settings, replace(agent.context, rng=np.random.default_rng(0))
        )
        self._agent.load_weights(agent.weights())
        self._policy = Policy(self._agent)

    def label(self, batch: Batch) -> Batch:
        train = self._train
        if weight := faded(train.init_cloning, self.step, train.init_cloning_steps or 1):
            codes = self._agent.actions.encode(self._policy((), batch.obs, None, "greedy")[1])
            batch.extras[TAUGHT] = codes, np.full(len(codes), weight, np.float32)
        return batch

    def state(self) -> State:
        return {"weights": self._agent.weights(), "step": self.step}

    def restore(self, state: State) -> None:
        self._agent.load_weights(state["weights"])
        self.step = state["step"]
