"""A deterministic policy as torch operations alone, from raw observations to the env's actions.

It repeats what `Observations.encode` and `Actions.decode` do in numpy, so that it can be exported.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.agents.attributes import modules_of
from rlbuf.agents.base import Agent
from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.moments import CLIP, Moments
from rlbuf.agents.spaces.observations import Observations, Part
from rlbuf.agents.spaces.tree import assemble, pick, space_leaves
from rlbuf.core.data import Nested

from ..tasks.carried import one_hot


def traceable(agent: Agent) -> nn.ModuleList:
    """The agent's networks, switched for good to no gradients."""
    return nn.ModuleList(modules_of(agent)).requires_grad_(False)


class PolicyGraph(nn.Module):
    """Takes and returns a batch for each leaf of the spaces, one agent after another.

    The carries of agents with a memory come after all those, both in and out.
    """

    def __init__(self, agents: Sequence[Agent]) -> None:
        super().__init__()
        self.agents = agents
        self.networks = nn.ModuleList(map(traceable, agents))

    def forward(self, *leaves: Tensor) -> tuple[Tensor, ...]:
        inputs: Any = iter(leaves)
        seen = [assemble(agent.observations.space, inputs) for agent in self.agents]
        outputs, carries = [], []
        for agent, raw in zip(self.agents, seen, strict=True):
            obs, observations = _encode(agent.observations, raw), agent.observations
            if agent.inference.memory is not None:
                obs, carry = agent.inference.memory.step(obs, next(inputs))
                carries.append(carry)
            masks: Nested = [observations.mask(raw)] if observations.has_mask else []
            outputs += _decode(agent.actions, agent.greedy(obs, *masks))
        return (*outputs, *carries)


def _columns(part: Part, values: Tensor) -> Tensor:
    if part.table is not None:
        vectors, half = torch.tensor(part.table)[values.long()], (values.shape[1] + 1) // 2
        halves = [vectors[:, :half], vectors[:, half:]][: values.shape[1]]
        return torch.cat([ids.mean(1) for ids in halves], 1).double()
    if part.counts is None:
        return values.double() * torch.tensor(part.scale, dtype=torch.float64)
    return one_hot(values, part.counts, part.starts)


def _standardize(moments: Moments, vector: Tensor, own: slice = slice(None)) -> Tensor:
    limit = torch.tensor(np.where(moments.active[own], CLIP, np.inf))
    scores = (vector - torch.tensor(moments.mean[own])) * torch.tensor(moments.scale[own])
    return torch.minimum(torch.maximum(scores, -limit), limit)


def _whole(observations: Observations, obs: Nested) -> Nested:
    moments, parts = observations.moments, []
    for part, (_, leaf) in zip(
        observations.parts, space_leaves(observations.seen_space, ""), strict=True
    ):
        values = pick(obs, part.path)
        if moments is not None and moments.active[part.columns].any():
            columns = _columns(part, values[..., None].flatten(1))
            values = _standardize(moments, columns, part.columns).reshape(-1, *leaf.shape)
        parts.append(values.float() if part.counts is None else values.long())
    return values[..., None].flatten(1)[:, :0].float(), assemble(
        observations.seen_space, iter(parts)
    )


def _encode(observations: Observations, obs: Nested) -> Nested:
    if observations.is_whole:
        return _whole(observations, obs)
    images = []
    for image in observations.images:
        pixels = pick(obs, image.path).float()
        images.append(
            (pixels.movedim(-1, -3) if image.channels_last else pixels).reshape(-1, *image.shape)
        )
    if not observations.parts:
        return (images[0].flatten(1)[:, :0], *images)
    flat = [(part, pick(obs, part.path)[..., None].flatten(1)) for part in observations.parts]
    vector = torch.cat([_columns(*pair) for pair in flat], 1)
    if observations.moments is not None:
        vector = _standardize(observations.moments, vector)
    return (vector.float(), *images) if images else vector.float()


def _decode(actions: Actions, codes: Tensor) -> list[Tensor]:
    middle, half, low, high = map(torch.tensor, actions.table)
    values = torch.minimum(torch.maximum(middle + half * codes.double(), low), high)
    outputs = []
    for part in actions.parts:
        own = values[:, part.columns].round() if part.rounds else values[:, part.columns]
        outputs.append(own.reshape(-1, *part.space.shape).to(getattr(torch, part.space.dtype.name)))
    return outputs
