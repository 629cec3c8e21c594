"""The Policy seam: from raw observations to the env's actions, for every use of an agent.

Collectors, evaluation and `load_policy` all call `policy(carry, obs, mask, mode)`. The carry is the
policy's memory, with a row for each env: callers keep it, and `start` it again with each episode.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Literal, Protocol, TypeAlias

import numpy as np
from torch import nn

from rlbuf.buffers.data import Array, Nested, State, leaves

from .attributes import modules_of
from .noise import Noise
from .spaces.actions import Actions
from .spaces.observations import Observations

Mode = Literal["random", "explore", "sample", "greedy"]
"""The first two are for training, and only they change the policy's statistics and noise."""
Decision: TypeAlias = tuple[Nested, Nested, dict[str, Nested]]
"""The next carry, the actions, and the extras to store with them."""

_MODELESS = (nn.Linear, nn.Conv2d, nn.ReLU, nn.Flatten, nn.Sequential, nn.ModuleList)


class Actor(Protocol):
    """What a policy needs of its agent."""

    observations: Observations
    actions: Actions
    rng: np.random.Generator
    progress: float
    _modal: list[nn.Module] | None

    def choose(self, obs: Nested, explore: bool) -> Array: ...
    def advance(self, progress: float) -> None: ...
    def weights(self) -> dict[str, Array]: ...
    def load_weights(self, weights: Mapping[str, Array]) -> None: ...


@contextlib.contextmanager
def evaluating(agent: Actor, explore: bool = False) -> Iterator[None]:
    """Dropout is off, and running statistics stand still.

    While exploring, layers of the user's own stay as they are: a noisy layer explores that way.
    """
    if agent._modal is None:
        agent._modal = [
            layer
            for network in modules_of(agent)
            for layer in network.modules()
            if type(layer) not in _MODELESS and not layer.__module__.startswith("rlbuf.")
        ]
    switched = [
        layer
        for layer in agent._modal
        if layer.training and (not explore or layer.__module__.startswith("torch."))
    ]
    for layer in switched:
        layer.training = False
    try:
        yield
    finally:
        for layer in switched:
            layer.training = True


class Policy:
    """Acts through its agent's `choose`. An agent names a subclass as its `Policy`."""

    def __init__(self, agent: Actor) -> None:
        self.agent = agent

    def start(self, rows: int) -> Nested:
        """The carry at an episode's start."""
        return ()

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        agent = self.agent
        if mode in ("random", "explore"):
            self.absorb(obs)
        if mode == "random":
            codes = agent.actions.random(agent.rng, len(next(leaves(obs))[1]))
        elif agent._modal == []:
            carry, codes = self.choose(carry, agent.observations.encode(obs), mask, mode)
        else:
            with evaluating(agent, mode == "explore"):
                carry, codes = self.choose(carry, agent.observations.encode(obs), mask, mode)
        return carry, agent.actions.decode(codes), self.extras(obs, codes)

    def choose(
        self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode
    ) -> tuple[Nested, Array]:
        """The next carry and the action codes, for encoded observations."""
        return carry, self.agent.choose(obs, mode == "explore")

    def absorb(self, obs: Nested) -> None:
        """Count observations into the statistics that normalise them."""
        self.agent.observations.absorb(obs)

    def extras(self, obs: Nested, codes: Array) -> dict[str, Nested]:
        """Ids mean little without their tables, so rows keep what the policy made of them."""
        observations = self.agent.observations
        return {"state": observations.encode(obs)} if observations.lookups else {}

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

    def choose(
        self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode
    ) -> tuple[Nested, Array]:
        return carry, self.agent.choose(obs, mode != "greedy")
