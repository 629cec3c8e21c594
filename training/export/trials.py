"""What every export of a policy starts from: its graph, and inputs on which to check the result."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlbuf.agents import Agent
from rlbuf.agents.spaces.tree import Space, assemble, pick, space_leaves
from rlbuf.agents.team import Team
from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, leaves, map_leaves
from rlbuf.core.errors import InputError, RunError
from rlbuf.envs.collect.episodes import stacked_space

from ..tasks.carried import Carried
from .graph import PolicyGraph

CHECKED_ROWS, TOLERANCE = 64, 1e-3
DRAWS = "draws"
TIES = 1
"""How many of the checked rows may differ, since rounding can tip a tie between two choices."""


def check_agreement(differing: Array, who: str = "onnxruntime") -> None:
    if differing.sum() > TIES:
        raise RunError(
            f"{who} disagrees with the policy on {differing.sum()} of {len(differing)} "
            "trial inputs, so nothing was written."
        )


def _trial_observations(agent: Agent) -> Any:
    """Drawn from the space; where statistics are kept, from around the mean that they hold."""
    parts, own = agent.observations.parts, agent.observations.moments
    centres = {p.path: (own.mean[p.columns], own.scale[p.columns]) for p in parts if own}
    return _drawn(agent.observations.space, centres)


def _drawn(space: Space, centres: Mapping[Any, tuple[Array, Array]]) -> Any:
    """`centres` has the means of some parts, by their paths, and what standardises them."""
    rng, drawn = np.random.default_rng(0), []
    for path, leaf in space_leaves(space, "the observation"):
        leaf.seed(0)
        if isinstance(leaf, spaces.Box) and leaf.dtype.kind == "f":
            mean, scale = centres.get(path, (0, 1))
            values = mean + rng.normal(size=(CHECKED_ROWS, int(np.prod(leaf.shape)))) / scale
            values = values.reshape(-1, *leaf.shape).clip(leaf.low, leaf.high)
        else:
            values = np.stack([leaf.sample() for _ in range(CHECKED_ROWS)])
        drawn.append(values.astype(leaf.dtype))
    return assemble(space, iter(drawn))


def _decided(team: Team, carry: Nested, obs: Nested, draws: Array) -> tuple[Nested, Nested]:
    """The policy's next carry, and its actions: by these draws, if it samples."""
    after, actions, _ = team.policy(carry, obs, None, "greedy")
    if team.samples:
        agent, outputs = team.members[0], torch.tensor(team.policies[0].outputs(carry, obs))
        codes = agent.inference.chooser.sample(outputs, torch.tensor(draws))
        actions = agent.actions.decode(codes.detach().numpy())
    return after, actions


class _InBareEnv(torch.nn.Module):
    """One agent's graph in its carried wrappers. One memory has their stacks, then its own."""

    def __init__(self, agent: Agent, carried: Carried, frames: int | None, samples: bool) -> None:
        super().__init__()
        self.policy, self.carried, self.frames = PolicyGraph([agent], samples), carried, frames
        self.seen = agent.observations.space
        self.actions = len(agent.actions.parts)

    def observe(self, obs: Nested, memory: Tensor) -> tuple[Nested, Tensor]:
        if not self.frames:
            return self.carried.observe(obs, memory)
        obs = self.carried.observe(map_leaves(lambda x: x.flatten(0, 1), obs), memory)[0]
        return map_leaves(lambda x: x.reshape(-1, self.frames, *x.shape[1:]), obs), memory

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        draws = given[-1:] if self.policy.samples else ()
        inputs: Any = iter(given[: len(given) - len(draws)])
        obs, size = assemble(self.carried.space, inputs), self.carried.memory_size
        memory = next(inputs, torch.zeros(0, 0))
        obs, stacks = self.observe(obs, memory[:, :size])
        seen = [pick(obs, path) for path, _ in space_leaves(self.seen, "")]
        outputs = self.policy(*seen, *[memory[:, size:]] * (memory.shape[1] > size), *draws)
        kept = [*[stacks] * bool(size), *outputs[self.actions :]]
        actions = map(self.carried.act, outputs[: self.actions])
        return (*actions, torch.cat(kept, 1)) if kept else tuple(actions)

    def trials(
        self, team: Team, carry: Nested, draws: Array
    ) -> tuple[Nested, Nested, Nested, Nested]:
        """Observations and memories, and the policy's actions and next memories for them."""
        carried, centres = self.carried, {}
        if carried.observing and (rule := carried.observing[0])["kind"] == "scale":
            by, plus = (np.tile(np.ravel(rule[n]), self.frames or 1) for n in ("by", "plus"))
            by = np.where(by == 0, 1, by)
            centres = dict.fromkeys([(), (OBSERVATION,)], (-plus / by, by))
        obs = _drawn(stacked_space(carried.space, self.frames), centres)
        earlier = map_leaves(lambda x: torch.tensor(x).roll(1, 0), obs)
        stacks = self.observe(earlier, torch.zeros(CHECKED_ROWS, carried.memory_size))[1]
        stacks[::4] = 0  # as at an episode's start
        seen, later = self.observe(map_leaves(torch.tensor, obs), stacks)
        after, actions = _decided(team, carry, map_leaves(Tensor.numpy, seen), draws)
        if carried.acting:
            actions = carried.act(torch.tensor(actions)).numpy()
        if carried.memory_size:
            carry = np.hstack([stacks.numpy(), *(own for _, own in leaves(carry))])
            after = np.hstack([later.numpy(), *(own for _, own in leaves(after))])
        return obs, carry, actions, after


class Trials:
    """`graph` takes the `inputs` in their order, and should give what is `expected`."""

    def __init__(self, team: Team, carried: Carried, frames: int | None) -> None:
        members, self.wrappers, self.frames = team.members, carried.others, frames
        if type(members[0]).greedy is Agent.greedy and type(members[0]).act is Agent.act:
            raise InputError(f"{members[0].kind} must define act() or greedy() to be exported.")
        if team.samples and not (len(members) == 1 and team.policies[0].can_sample):
            raise InputError("this policy samples in a way that has no export. Add --greedy.")
        if frames and carried.memory_size:
            raise InputError(
                "a policy with both frame_stack and FrameStackObservation has no export."
            )
        rng, start = np.random.default_rng(0), team.policy.start(CHECKED_ROWS)
        carry = map_leaves(lambda x: rng.uniform(-1, 1, x.shape).astype(x.dtype), start)
        draws = rng.standard_normal((CHECKED_ROWS, members[0].actions.size), np.float32)
        self.graph: torch.nn.Module
        if carried.observing or carried.acting:
            self.graph = _InBareEnv(members[0], carried, frames, team.samples)
            obs, carry, actions, after = self.graph.trials(team, carry, draws)
        else:
            self.graph = PolicyGraph(members, team.samples)
            seats = tuple(map(_trial_observations, members))
            obs = seats if len(seats) > 1 else seats[0]
            after, actions = _decided(team, carry, obs, draws)
        inputs = dict([*leaves(obs, "obs"), *leaves(carry, "memory")])
        self.expected = dict([*leaves(actions, "action"), *leaves(after, "next_memory")])
        if members[0].observations.has_mask:  # under the names that the env's user knows
            plain = {f"obs/{OBSERVATION}": "obs"} if len(inputs.keys() - {"memory"}) == 2 else {}
            inputs = {
                (plain | {f"obs/{MASK}": MASK}).get(name, name): x for name, x in inputs.items()
            }
        self.inputs = inputs | ({DRAWS: draws} if team.samples else {})

    def check(self, results: Iterable[Array], who: str = "onnxruntime") -> None:
        differing = np.zeros(CHECKED_ROWS, bool)
        for ours, theirs in zip(self.expected.values(), results, strict=True):
            slack = TOLERANCE * max(float(np.abs(ours).max()), 1e-3) * (ours.dtype.kind == "f")
            are_close = np.isclose(theirs.reshape(ours.shape), ours, 0, slack)
            differing |= ~are_close.reshape(CHECKED_ROWS, -1).all(1)
        check_agreement(differing, who)

    def described(self) -> dict[str, Any]:
        sides = {"inputs": _described(self.inputs), "outputs": _described(self.expected)}
        return sides | {"wrappers": self.wrappers}


def _described(arrays: Mapping[str, Array]) -> dict[str, Any]:
    return {n: {"shape": ["batch", *x.shape[1:]], "dtype": x.dtype.name} for n, x in arrays.items()}
