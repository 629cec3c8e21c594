"""The Policy seam: from raw observations to the env's actions, for every use of an agent.

Collectors, evaluation and `load_policy` all call `policy(carry, obs, mask, mode)`. The carry is the
policy's memory, with a row for each env: callers keep it, and `start` it again with each episode.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, Protocol, TypeAlias

import numpy as np
import torch
from torch import nn

from rlbuf.core.data import PROPENSITY, Array, Nested, State, leaves, map_leaves

from ..attributes import modules_of
from ..networks.memory import Memory
from ..networks.network import foreign_layers
from ..spaces.actions import Actions
from ..spaces.observations import Observations
from .noise import Noise

Mode = Literal["random", "explore", "sample", "greedy"]
"""The first two are for training, and only they change the policy's statistics and noise."""
Decision: TypeAlias = tuple[Nested, Nested, dict[str, Nested]]
"""The next carry, the actions, and the extras to store with them."""
Explore: TypeAlias = Callable[[Nested, Nested], Decision]
"""From a carry and observations."""

_NOT_NOISE = (nn.modules.batchnorm._NormBase, nn.modules.dropout._DropoutNd)


class Actor(Protocol):
    """What a policy needs of its agent."""

    observations: Observations
    actions: Actions
    rng: np.random.Generator
    progress: float
    device: torch.device
    _memory: Memory | None
    _modal: list[nn.Module] | None

    @property
    def choose(self) -> Callable[..., Array]: ...
    def advance(self, progress: float) -> None: ...
    def weights(self) -> dict[str, Array]: ...
    def load_weights(self, weights: Mapping[str, Array]) -> None: ...


@contextlib.contextmanager
def evaluating(agent: Actor, explore: bool = False) -> Iterator[None]:
    """Dropout is off, and running statistics stand still.

    While exploring, layers of the user's own stay as they are: a noisy layer explores that way.
    """
    if agent._modal is None:
        agent._modal = [x for network in modules_of(agent) for x in foreign_layers(network)]
    switched = [
        layer
        for layer in agent._modal
        if layer.training
        and (not explore or layer.__module__.startswith("torch.") or isinstance(layer, _NOT_NOISE))
    ]
    for layer in switched:
        layer.training = False
    try:
        yield
    finally:
        for layer in switched:
            layer.training = True


class Policy:
    """Acts through its agent's `choose`. An agent names a subclass as its `policy_class`."""

    is_stochastic = False
    """If not, `sample` is `greedy`."""
    gives_propensities = False

    def __init__(self, agent: Actor) -> None:
        self.agent = agent

    def start(self, rows: int) -> Nested:
        """The carry at an episode's start."""
        memory = self.agent._memory
        return () if memory is None else np.zeros((rows, memory.carry_size), np.float32)

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        """Without a `mask`, an agent that obeys masks takes the observation's."""
        agent = self.agent
        if mask is None and agent.observations.has_mask:
            mask = agent.observations.mask(obs)
        if mode in ("random", "explore"):
            self.absorb(obs)
        if agent._modal == []:
            after, codes = self._decide(carry, obs, mask, mode)
        else:
            with evaluating(agent, mode == "explore"):
                after, codes = self._decide(carry, obs, mask, mode)
        extras = self.extras(carry, obs, codes)
        if self.gives_propensities and (mode in ("random", "explore") or self.is_stochastic):
            if mode == "random":
                extras[PROPENSITY] = agent.actions.random_chances(len(codes), mask)
            elif mode != "greedy" and (chances := self.chances(carry, obs, codes)) is not None:
                extras[PROPENSITY] = chances
        return after, agent.actions.decode(codes), extras

    def chances(self, carry: Nested, obs: Nested, codes: Array) -> Array | None:
        """Of exploring by these codes, or None if unknown. Densities are in the env's units."""
        agent = self.agent
        own = next(vars(k) for k in type(agent).__mro__ if "choose" in vars(k))
        if "_log_chances" not in own:
            return None
        mask = agent.observations.mask(obs) if agent.observations.has_mask else None
        with evaluating(agent):
            logs = own["_log_chances"](agent, self.perceive(carry, obs)[0], codes, mask)
        return None if logs is None else np.exp(logs.astype(float)) / agent.actions.volume

    def _decide(
        self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode
    ) -> tuple[Nested, Array]:
        agent = self.agent
        if mode == "random":
            carry = carry if agent._memory is None else self.perceive(carry, obs)[1]
            return carry, agent.actions.random(agent.rng, len(next(leaves(obs))[1]), mask)
        seen, carry = self.perceive(carry, obs)
        explores = mode == "explore" or (mode == "sample" and self.is_stochastic)
        return carry, agent.choose(seen, explores) if mask is None else agent.choose(
            seen, explores, mask
        )

    def frozen(self, example: Nested) -> contextlib.AbstractContextManager[Explore]:
        """For a stretch of steps like this one, in which the agent does nothing else."""
        return contextlib.nullcontext(lambda carry, obs: self(carry, obs, None, "explore"))

    def perceive(self, carry: Nested, obs: Nested) -> tuple[Nested, Nested]:
        """What the agent's networks take, and the next carry."""
        seen, memory = self.agent.observations.encode(obs), self.agent._memory
        if memory is None:
            return seen, carry
        features, after = memory.on_arrays(memory.step, seen, carry)
        return features, after

    def value(self, carry: Nested, obs: Nested, mask: Array | None = None) -> Array:
        """The return that the agent expects from each observation, by its `state_value`."""
        agent = self.agent
        if not hasattr(agent, "state_value"):
            raise ValueError(f"{type(agent).__name__} learns no values")
        if mask is None and agent.observations.has_mask:
            mask = agent.observations.mask(obs)
        with evaluating(agent), torch.no_grad():
            inputs = (self.perceive(carry, obs)[0], *(() if mask is None else (mask,)))
            values = agent.state_value(
                *map_leaves(lambda x: torch.tensor(x, device=agent.device), inputs)
            )
        return np.asarray(values.cpu().numpy().reshape(-1))

    def absorb(self, obs: Nested) -> None:
        """Count observations into the statistics that normalise them."""
        self.agent.observations.absorb(obs)

    def extras(self, carry: Nested, obs: Nested, codes: Array) -> dict[str, Nested]:
        """What to store with rows for which the policy had this carry, and chose these codes."""
        extras = {} if self.agent._memory is None else {"memory": carry}
        if self.agent.observations.lookups:  # ids mean little without their tables
            extras["state"] = self.agent.observations.encode(obs)
        return extras

    # Collecting elsewhere

    def _noises(self) -> list[Noise]:
        return [part for part in vars(self.agent).values() if isinstance(part, Noise)]

    def state(self) -> State:
        """All that a copy needs, to explore as this policy would now."""
        sigmas = [noise.sigma for noise in self._noises()]
        return {"weights": self.agent.weights(), "progress": self.agent.progress, "sigmas": sigmas}

    def restore(self, state: State) -> None:
        self.agent.load_weights(state["weights"])
        self.agent.advance(state["progress"])
        for noise, sigma in zip(self._noises(), state["sigmas"], strict=True):
            noise.sigma = sigma

    def sync(self, obs: Nested, mode: Mode) -> None:
        """Keep up with a step that a copy took."""
        self.absorb(obs)
        for noise in self._noises() if mode == "explore" else ():
            noise.shrink(len(next(leaves(obs))[1]))


class StochasticPolicy(Policy):
    """For an agent that explores by sampling from what it has learned."""

    is_stochastic = True
