"""Agents on made-up spaces and rows, with no env."""

import numpy as np
from gymnasium import spaces

from rlbuf.agents import Context, Policy
from rlbuf.buffers import Buffer

VECTOR = spaces.Box(-10, 10, (3,))
TORQUE = spaces.Box(-1, 1, (2,))


def make(agent, observations=VECTOR, actions=None, fast=True, device="cpu", seed=0, **settings):
    if actions is None:
        actions = spaces.Discrete(3) if agent.kind == "dqn" else TORQUE
    return agent(
        settings, Context(observations, actions, np.random.default_rng(seed), False, device, fast)
    )


def act(agent, obs):
    return Policy(agent)((), obs, None, "greedy")[1]


def explore(agent, obs, mode="explore"):
    return Policy(agent)((), obs, None, mode)[1:]


def random_buffer(agent, rows=64):
    rng = np.random.default_rng(1)
    obs, next_obs = rng.normal(size=(2, rows, 3)).astype(np.float32)
    action, extras = explore(agent, obs)
    buffer = Buffer(rows, seed=2)
    ends = rng.random(rows) < 0.2
    buffer.extend(obs, action, rng.normal(size=rows), next_obs, ends, stream=0, extras=extras)
    if agent.learns_by == "rollouts":
        buffer.annotate(**agent.prepare(buffer.steps()))
    return buffer


def set_constant(network, value):
    """Make the network give these outputs, whatever its inputs."""
    weights = network.mlp.weights.detach()
    weights.zero_()
    network.mlp.layers(weights)[-1][1].numpy()[:] = value
