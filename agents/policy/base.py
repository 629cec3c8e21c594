"""The Policy seam: from raw observations to the env's actions, for every use of an agent.

Collectors, evaluation and `load_policy` all call `policy(carry, obs, mask, mode)`. The carry is the
policy's memory, with a row for each env: callers keep it, and `start` it again with each episode.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import torch

from rlbuf.core.data import PROPENSITY, Array, Nested, State, leaves, map_leaves
from rlbuf.core.data.extras import CARRY, ENCODED, RAW_ACTION

from ..abilities import Abilities
from ..devices import seeded_torch
from ..spaces.actions import Actions
from ..spaces.observations import Observations
from . import rollout
from .actor import Actor, evaluating
from .noise import Noise
from .rollout import Decision, Explore

Mode = Literal["random", "explore", "sample", "greedy"]
"""The first two are for training, and only they change the policy's statistics and noise."""


class Owner(Protocol):
    """What a policy needs of its agent."""

    abilities: ClassVar[Abilities]
    inference: Actor
    context: Any
    observations: Observations
    actions: Actions
    rng: np.random.Generator
    progress: float
    device: torch.device

    @property
    def choose(self) -> Callable[..., Array]: ...
    def advance(self, progress: float) -> None: ...
    def weights(self) -> dict[str, Array]: ...
    def load_weights(self, weights: Mapping[str, Array]) -> None: ...


class Policy:
    """Acts through its agent's `choose`, which by default follows the agent's `act`."""

    def __init__(self, agent: Owner) -> None:
        self.agent, self._memory = agent, agent.inference.memory
        self.gives_propensities: bool = agent.context.propensities

    @functools.cached_property
    def is_stochastic(self) -> bool:
        """If not, `sample` is `greedy`. A user's `act` shows which by what it returns."""
        agent = self.agent
        if (declared := agent.abilities.stochastic) is not None:
            return declared
        with evaluating(agent), seeded_torch(0):
            self.outputs(self.start(1), agent.observations.example())
        return agent.inference.chooser.is_stochastic

    def start(self, rows: int) -> Nested:
        """The carry at an episode's start."""
        memory = self._memory
        return () if memory is None else np.zeros((rows, memory.carry_size), np.float32)

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        """Without a `mask`, an agent that obeys masks takes the observation's."""
        agent = self.agent
        if mask is None and agent.observations.has_mask:
            mask = agent.observations.mask(obs)
        if mode in ("random", "explore"):
            self.absorb(obs)
        if not agent.inference.modal(agent):
            return self._decide(carry, obs, mask, mode)
        with evaluating(agent, mode == "explore"):
            return self._decide(carry, obs, mask, mode)

    def _decide(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        agent, chances = self.agent, None
        if mode == "random":
            after = carry if self._memory is None else self.perceive(carry, obs)[1]
            codes = agent.actions.random(agent.rng, len(next(leaves(obs))[1]), mask)
            if self.gives_propensities:
                chances = agent.actions.random_chances(len(codes), mask)
        else:
            draws = mode == "explore" or (mode == "sample" and self.is_stochastic)
            seen, after = self.perceive(carry, obs)
            if draws and self.gives_propensities and agent.abilities.propensities:
                outputs = agent.inference.run(agent, seen, mask, False)
                codes = agent.inference.chooser.draw(outputs, agent.rng)
                chances = self._chances(outputs, codes)
            elif mask is None:
                codes = agent.choose(seen, draws)
            else:
                codes = agent.choose(seen, draws, mask)
        extras = self.extras(carry, obs, codes)
        if chances is not None:
            extras[PROPENSITY] = chances
        return after, agent.actions.decode(codes), extras

    def outputs(self, carry: Nested, obs: Nested) -> Array:
        """Those of the choice that the agent's `act` gives, under the observation's mask."""
        agent = self.agent
        mask = agent.observations.mask(obs) if agent.observations.has_mask else None
        return agent.inference.run(agent, self.perceive(carry, obs)[0], mask, False)

    def chances(self, carry: Nested, obs: Nested, codes: Array) -> Array | None:
        """Of exploring by these codes, or None if unknown. Densities are in the env's units."""
        if not self.agent.abilities.propensities:
            return None
        with evaluating(self.agent):
            return self._chances(self.outputs(carry, obs), codes)

    def _chances(self, outputs: Array, codes: Array) -> Array | None:
        logs = self.agent.inference.chooser.log_chances(outputs, codes)
        return None if logs is None else np.exp(logs.astype(float)) / self.agent.actions.volume

    def frozen(self, example: Nested) -> contextlib.AbstractContextManager[Explore]:
        """For a stretch of steps like this one, in which the agent does nothing else."""
        agent, encode, actions = self.agent, self.agent.observations.encode, self.agent.actions
        is_steady = agent.abilities.scores_samples and agent.abilities.propensities
        if is_steady and not (self._memory or agent.observations.lookups or actions.choices):
            bound = agent.inference.bound(agent, encode(example))
            if bound and rollout.is_plain(chooser := agent.inference.chooser, actions):
                return rollout.exploring(bound, chooser, actions, encode, agent.rng)
        return contextlib.nullcontext(lambda carry, obs: self(carry, obs, None, "explore"))

    def perceive(self, carry: Nested, obs: Nested) -> tuple[Nested, Nested]:
        """What the agent's networks take, and the next carry."""
        seen, memory = self.agent.observations.encode(obs), self._memory
        if memory is None:
            return seen, carry
        features, after = memory.on_arrays(memory.step, seen, carry)
        return features, after

    def value(self, carry: Nested, obs: Nested, mask: Array | None = None) -> Array:
        """The return that the agent expects from each observation, by its `state_value`."""
        agent = self.agent
        if not hasattr(agent, "state_value"):
            raise ValueError(f"{type(agent).__name__} has no state_value() to give its values")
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
        if not self.agent.abilities.scores_samples:
            self.agent.observations.absorb(obs)

    def extras(self, carry: Nested, obs: Nested, codes: Array) -> dict[str, Nested]:
        """What to store with rows for which the policy had this carry, and chose these codes."""
        extras: dict[str, Nested] = {}
        if self.agent.abilities.scores_samples:
            extras[RAW_ACTION] = codes
        if self._memory is not None:
            extras[CARRY] = carry
        if self.agent.observations.lookups:  # ids mean little without their tables
            extras[ENCODED] = self.agent.observations.encode(obs)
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
