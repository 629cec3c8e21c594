"""The Policy seam: from raw observations to the env's actions, for every use of an agent.

Collectors, evaluation and `load_policy` all call `policy(carry, obs, mask, mode)`. The carry is the
policy's memory, with a row for each env: callers keep it, and `start` it again with each episode.
"""

import functools
from typing import Literal, TypeAlias

import numpy as np
import torch

from rlbuf.core.data import PROPENSITY, Array, Nested, State, Steps, leaves
from rlbuf.core.data.calls import Calls, needs
from rlbuf.core.data.extras import CARRY, ENCODED, OUTPUTS, RAW_ACTION

from .base import Agent
from .devices import as_tensors, seeded_torch
from .policy.actor import evaluating
from .policy.distributions import Chooser
from .policy.noise import Noise

Mode = Literal["random", "explore", "sample", "greedy"]
"""The first two are for training, and only they change the policy's statistics and noise."""
Decision: TypeAlias = tuple[Nested, Nested, dict[str, Nested]]
"""The next carry, the actions, and the extras to store with them."""


class Policy:
    """Acts through its agent's `choose`, which by default follows the agent's `act`."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self._memory = agent, agent.inference.memory
        self.gives_propensities: bool = agent.context.propensities
        self._is_holding = False

    @functools.cached_property
    def is_stochastic(self) -> bool:
        """If not, `sample` is `greedy`. A user's `act` shows which by what it returns."""
        declared = self.agent.abilities.stochastic
        return self._tried_chooser().is_stochastic if declared is None else declared

    @functools.cached_property
    def can_sample(self) -> bool:
        """Whether it is stochastic in a way that an export can repeat."""
        follows_act = self.is_stochastic and self.agent.abilities.propensities
        return follows_act and self._tried_chooser().follows_normals

    def _tried_chooser(self) -> Chooser:
        with evaluating(self.agent), seeded_torch(0):
            self.outputs(self.start(1), self.agent.observations.example())
        return self.agent.inference.chooser

    def start(self, rows: int) -> Nested:
        """The carry at an episode's start."""
        return () if self._memory is None else self._memory.start(rows)

    def _mask(self, obs: Nested, given: Array | None = None) -> Array | None:
        """That `given`, or the observation's; less unsupported choices, unless none is left."""
        observations, actions = self.agent.observations, self.agent.actions
        mask = observations.mask(obs) if given is None and observations.has_mask else given
        if actions.supported is None:
            return mask
        allowed = np.ones((len(next(leaves(obs))[1]), 1), bool) if mask is None else mask > 0
        return actions.usable(allowed & actions.supported, allowed) > 0

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        agent, mask = self.agent, self._mask(obs, mask)
        if mode in ("random", "explore"):
            self._is_holding = mode == "random"
            self.absorb(obs)
        if not agent.inference.modal(agent):  # which spares a quarter of the call's time
            return self._decide(carry, obs, mask, mode)
        with evaluating(agent, mode == "explore"):
            return self._decide(carry, obs, mask, mode)

    def _decide(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        agent, chances = self.agent, None
        draws = mode == "explore" or (mode == "sample" and self.is_stochastic)
        seen, after = self.perceive(carry, obs)
        if mode == "random":
            codes = agent.actions.random(agent.rng, len(next(leaves(obs))[1]), mask)
            if agent.held_actions:
                codes = agent.held_actions.hold(codes, agent.rng)
            if self.gives_propensities:
                chances = agent.actions.random_chances(len(codes), mask)
        elif draws and self.gives_propensities and agent.abilities.propensities:
            outputs = agent.inference.run(agent, seen, mask, False)
            codes = agent.inference.chooser.draw(outputs, agent.rng)
            chances = self._chances(outputs, codes)
        else:
            codes = agent.choose(seen, draws) if mask is None else agent.choose(seen, draws, mask)
        extras = self.extras(carry, obs, codes)
        if chances is not None:
            extras[PROPENSITY] = chances
        return after, agent.actions.decode(codes), extras

    def outputs(self, carry: Nested, obs: Nested) -> Array:
        """Those of the choice that the agent's `act` gives, under the observation's mask."""
        seen, _ = self.perceive(carry, obs)
        return self.agent.inference.run(self.agent, seen, self._mask(obs), False)

    def chances(self, carry: Nested, obs: Nested, codes: Array) -> Array | None:
        """Of exploring by these codes, or None if unknown. Densities are in the env's units."""
        if not self.agent.abilities.propensities:
            return None
        with evaluating(self.agent):
            return self._chances(self.outputs(carry, obs), codes)

    def _chances(self, outputs: Array, codes: Array) -> Array | None:
        logs = self.agent.inference.chooser.log_chances(outputs, codes)
        return None if logs is None else np.exp(logs.astype(float)) / self.agent.actions.volume

    def bind(self, calls: Calls, obs: Nested, mode: Mode) -> tuple[Array, dict[str, Nested]]:
        """Its acting on these arrays, to explore or greedily. Gives those of actions and extras."""
        agent, able, explores = self.agent, self.agent.abilities, mode == "explore"
        needs(able.propensities and agent.actions.supported is None)
        needs(not explores or (agent.is_steady and not self.gives_propensities))
        codes = agent.inference.bind(
            agent, calls, obs, not explores, explores and not able.scores_samples
        )
        kept = {OUTPUTS: codes} if able.scores_samples else {}
        if explores:
            codes = agent.inference.chooser.bind(calls, codes, agent.rng)
        return agent.actions.bind_decode(calls, codes), self.extras((), obs, codes) | kept

    def perceive(self, carry: Nested, obs: Nested) -> tuple[Nested, Nested]:
        """What the agent's networks take, and the next carry."""
        seen, memory = self.agent.observations.encode(obs), self._memory
        if memory is not None:
            seen, carry = memory.on_arrays(memory.step, seen, carry)
        return seen, carry

    def value(self, carry: Nested, obs: Nested, mask: Array | None = None) -> Array:
        """The return that the agent expects from each observation, by its `state_value`."""
        agent, mask = self.agent, self._mask(obs, mask)
        if not hasattr(agent, "state_value"):
            raise ValueError(f"{type(agent).__name__} has no state_value() to give its values")
        with evaluating(agent), torch.no_grad():
            inputs = (self.perceive(carry, obs)[0], *([] if mask is None else [mask]))
            values = agent.state_value(*as_tensors(inputs, agent.device))
        return np.asarray(values.cpu().numpy().reshape(-1) / agent.replay_factor)

    def observe(self, steps: Steps) -> None:
        """Hear what its latest actions led to."""
        if self._is_holding and self.agent.held_actions:
            self.agent.held_actions.observe(steps)
        self.agent.observe(steps)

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

    def extras_like(self, obs: Nested) -> dict[str, Nested]:
        """Those of one row. Its propensity is None, if the agent cannot say."""
        codes = np.zeros((1, self.agent.actions.size), np.float32)
        extras = self.extras(self.start(1), obs, codes)
        if self.gives_propensities:
            extras[PROPENSITY] = self.chances(self.start(1), obs, codes)
        return extras

    # Collecting elsewhere

    def _noises(self) -> list[Noise]:
        return [part for part in vars(self.agent).values() if isinstance(part, Noise)]

    def state(self) -> State:
        """All that a copy needs, to explore as this policy would now."""
        agent, sigmas = self.agent, [noise.sigma for noise in self._noises()]
        far = {"progress": agent.progress, "step": agent.inference.step}
        return {"weights": agent.weights(), "sigmas": sigmas} | far

    def restore(self, state: State) -> None:
        self.agent.load_weights(state["weights"])
        self.agent.inference.step = state["step"]
        self.agent.advance(state["progress"])
        for noise, sigma in zip(self._noises(), state["sigmas"], strict=True):
            noise.sigma = sigma

    def sync(self, obs: Nested, mode: Mode) -> None:
        """Keep up with a step that a copy took."""
        self.absorb(obs)
        for noise in self._noises() if mode == "explore" else ():
            noise.shrink(len(next(leaves(obs))[1]))
