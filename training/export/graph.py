"""A policy as torch operations alone, from raw observations to the env's actions.

`Observations.encode` and `Actions.decode` run kernels that no exporter can trace, so it has a twin
of each. Every export is checked against the policy.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlbuf.agents.attributes import modules_of
from rlbuf.agents.base import Agent
from rlbuf.agents.policy.choices import choice_of
from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.moments import Moments
from rlbuf.agents.spaces.observations import Observations, Part
from rlbuf.agents.spaces.tree import assemble, pick
from rlbuf.core.data import MASK, Nested

from ..tasks.carried import one_hot, scaled


def traceable(agent: Agent) -> nn.ModuleList:
    """The agent's networks, switched for good to no gradients."""
    return nn.ModuleList(modules_of(agent)).requires_grad_(False)


class PolicyGraph(nn.Module):
    """Takes and returns a batch for each leaf of the spaces, one agent after another.

    The carries of agents with a memory come after all those, both in and out. One that `samples`
    takes standard normal draws as its last input.
    """

    def __init__(self, agents: Sequence[Agent], samples: bool = False) -> None:
        super().__init__()
        self.agents, self.samples = agents, samples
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
            masks: Nested = []
            if observations.has_mask:  # older runtimes compare no small integers
                masks = [observations.mask({MASK: raw[MASK].float()})]
            if agent.actions.supported is not None:
                masks = [_narrowed(agent.actions, *masks)]
            if self.samples:
                chooser, scores = choice_of(agent.act(obs), *masks or [None])
                codes = chooser.sample(scores, leaves[-1])
            else:
                codes = agent.greedy(obs, *masks)
            outputs += _decode(agent.actions, codes)
        return (*outputs, *carries)


def _columns(part: Part, obs: Nested, moments: Moments | None) -> Tensor:
    values = pick(obs, part.path)[..., None].flatten(1)
    if part.table is not None:
        vectors, half = torch.tensor(part.table)[values.long()], (values.shape[1] + 1) // 2
        halves = [vectors[:, :half], vectors[:, half:]][: values.shape[1]]
        columns = torch.cat([ids.mean(1) for ids in halves], 1).double()
    elif part.counts is None:
        columns = values.double() * torch.tensor(part.scale, dtype=torch.float64)
    else:
        columns = one_hot(values, part.counts, part.starts)
    if moments is not None and moments.active[part.columns].any():
        mean, scale = (row[part.columns] for row in (moments.mean, moments.scale))
        columns = scaled(columns, scale, -mean * scale).clip(-moments.clip, moments.clip)
    return columns.float()


def _encode(observations: Observations, obs: Nested) -> Nested:
    moments, parts = observations.moments, observations.parts
    nothing = pick(obs, (parts or observations.images)[0].path)[..., None].flatten(1)[:, :0].float()
    if observations.is_whole:
        whole = []
        for part in parts:
            values = pick(obs, part.path)
            if moments is not None and moments.active[part.columns].any():
                values = _columns(part, obs, moments).reshape(values.shape)
            whole.append(values.float() if part.counts is None else values.long())
        return nothing, assemble(observations.seen_space, iter(whole))
    vector = torch.cat([_columns(part, obs, moments) for part in parts], 1) if parts else nothing
    images = []
    for image in observations.images:
        pixels = pick(obs, image.path).float()
        pixels = pixels.movedim(-1, -3) if image.channels_last else pixels
        images.append(pixels.reshape(-1, *image.shape))
    return (vector, *images) if images else vector


def _narrowed(actions: Actions, mask: Tensor | None = None) -> Tensor:
    supported = torch.tensor(actions.supported)[None]
    mask = supported if mask is None else mask
    parts = zip(*(x.split(actions.choices, 1) for x in (mask, mask & supported)), strict=True)
    return torch.cat([both | (own & ~both.any(1, keepdim=True)) for own, both in parts], 1)


def _decode(actions: Actions, codes: Tensor) -> list[Tensor]:
    middle, half, low, high = map(torch.tensor, actions.table)
    values = torch.minimum(torch.maximum(middle + half * codes.double(), low), high)
    for k, marks, levels in actions.snaps:
        nearest = (values[:, k, None] - torch.tensor(marks)).abs().argmin(1, keepdim=True)
        values = torch.where(torch.arange(actions.size) == k, torch.tensor(levels)[nearest], values)
    outputs = []
    for part in actions.parts:
        own = values[:, part.columns].round() if part.rounds else values[:, part.columns]
        outputs.append(own.reshape(-1, *part.space.shape).to(getattr(torch, part.space.dtype.name)))
    return outputs
