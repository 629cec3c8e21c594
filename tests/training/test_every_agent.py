"""Each feature with each agent in the registry, and with users' own that have no line about any."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from command_line import rlbuf, sets, train
from gymnasium.spaces import Box, Discrete
from workplace import write

from rlbuf.agents import Abilities, Agent, Report, Target, compiled
from rlbuf.core.registry import is_built_in
from rlbuf.training import register
from rlbuf.training.spec import yaml_text
from rlbuf.training.spec.parts import parts

pytestmark = pytest.mark.filterwarnings("ignore")
MEMORY = "agent.memory={size: 8, length: 4, burn_in: 2}"


class OwnQ(Agent):
    abilities = Abilities("discrete")

    def build(self):
        self.q = self.network(self.actions.choices[0])
        self.target_q, self.adam = Target(self.q), self.optimizer(self.q)

    def choose(self, obs, explore):
        values = self.q.infer(obs)
        return (values + explore * self.rng.gumbel(0, 0.2, values.shape)).argmax(1)[:, None]

    @compiled
    def learn(self, batch):
        targets = batch.reward + batch.discount * self.target_q(batch.next_obs).amax(1)
        errors = self.q(batch.obs).gather(1, batch.action.long())[:, 0] - targets
        self.adam.minimize(loss := (batch.weight * errors**2).mean())
        self.target_q.follow(0.1)
        return Report({"q": loss}, errors)


class OwnActor(Agent):
    """Not compiled, with no targets, and its critic's optimiser is not the first."""

    abilities = Abilities("continuous")

    def build(self):
        self.actor, self.q = self.network(self.actions.size), self.network(1, self.actions.size)
        self.actor_adam, self.q_adam = self.optimizer(self.actor), self.optimizer(self.q)

    def greedy(self, obs):
        return self.actor(obs).tanh()

    def choose(self, obs, explore):
        codes = np.tanh(self.actor.infer(obs))
        return (codes + explore * self.rng.normal(0, 0.3, codes.shape)).clip(-1, 1)

    def learn(self, batch):
        batch = self.tensors(batch)
        with torch.no_grad():
            later = self.q(batch.next_obs, self.greedy(batch.next_obs))[:, 0]
        errors = self.q(batch.obs, batch.action)[:, 0] - batch.reward - batch.discount * later
        self.q_adam.minimize(loss := (batch.weight * errors**2).mean())
        self.actor_adam.minimize(-self.q(batch.obs, self.greedy(batch.obs)).mean())
        return Report({"q": loss}, errors)


OWN = {"own_q": OwnQ, "own_actor": OwnActor}
EVERY = {name: part for name, part in parts("agent").items() if is_built_in(part)} | OWN
each_agent = pytest.mark.parametrize("agent", EVERY)


class Recall(gym.Env):
    """Shows a sign, and two steps later pays for giving it back. Without a memory that earns 0."""

    observation_space = Box(-1, 1, (2,))

    def __init__(self, choices=False):
        self.action_space = Discrete(2) if choices else Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.left = self.np_random.choice([-1, 1]), 2
        return np.float32([self.sign, 0]), {}

    def step(self, action):
        said = 2 * action - 1 if isinstance(self.action_space, Discrete) else action[0]
        self.left -= 1
        is_over = self.left < 0
        return (
            np.float32([0, self.left == 0]),
            is_over * float(said * self.sign),
            is_over,
            False,
            {},
        )


@pytest.fixture(autouse=True)
def own_parts():
    gym.register("MineRecall-v0", Recall)
    for name, part in OWN.items():
        register(name)(part)


def recall(agent):
    return {
        "id": "MineRecall-v0",
        "kwargs": {"choices": EVERY[agent].abilities.actions == "discrete"},
    }


def record_recall(choices=False):
    """Writes shown.npz, with 100 episodes whose last action is right."""
    rng = np.random.default_rng(0)
    signs, seen = rng.choice([-1, 1], 100), np.zeros((100, 4, 2), "f4")
    seen[:, 0, 0], seen[:, 2, 1] = signs, 1
    said = np.column_stack([rng.choice([-1, 1], (100, 2)), signs]).ravel()
    is_last = np.arange(300) % 3 == 2
    np.savez(
        "shown.npz", obs=seen[:, :3].reshape(-1, 2), next_obs=seen[:, 1:].reshape(-1, 2),
        action=(said > 0).astype(int) if choices else np.float32(0.95 * said[:, None]),
        reward=0.95 * is_last, terminated=is_last,
    )  # fmt: skip


def run(agent, *changes, env, out="run", options=()):
    """A tiny run in the env, or for an agent that needs a file, on shown.npz and scored there."""
    if not EVERY[agent].abilities.offline:
        return train(*changes, agent=agent, env=env, out=out, options=options)
    spec = {"data": "shown.npz", "env": env, "train": {"updates": 60}, "eval": {"episodes": 2}}
    spec["agent"] = {"kind": agent, "hidden": [8], "batch_size": 8}
    spec = write("offline.yaml", yaml_text.dump(spec))
    return rlbuf("train", spec, "--out", out, "--json", *sets(*changes), *options)


@each_agent
def test_it_learns_a_task_that_needs_a_memory(agent):
    able = EVERY[agent].abilities
    changes = [MEMORY, "agent={lr: 0.01, batch_size: 64, hidden: [16]}", "eval.episodes=20"]
    if able.offline:
        record_recall()
        changes += ["train.updates=150"]
    elif able.on_policy:
        changes += ["env.num_envs=8", "agent={rollout_steps: 32, epochs: 4}", "train.steps=4096"]
    else:
        changes += ["env.num_envs=4", "buffer.capacity=999", "agent.gamma=0.5" * able.memory]
        changes += ["train={steps: 1200, warmup_steps: 400}"]
    changes += {"sac": ["agent.entropy=0.05"], "dqn": ["agent.target_every=20"]}.get(agent, [])
    reply = run(agent, *filter(None, changes), env=recall(agent))
    if able.memory:
        assert reply.json()["eval"]["mean_return"] > 0.7
        assert reply.json()["backend"]["update"] == "compiled" or agent == "own_actor"
    else:
        assert f"{agent} cannot have a memory" in reply.error()
