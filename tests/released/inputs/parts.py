"""A user's own parts, as a user would write them."""

import copy
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import polars as pl
import torch
from gymnasium import spaces
from pydantic import Field
from torch import nn

from rlbuf.agents import DQN, Agent, Report, Settings, StateEncoder, Target
from rlbuf.buffers import Sampler, SumTree
from rlbuf_cli import register


class Walk(gym.Env):
    """Walk along a line to a goal, seen as a vector, an image or a dict."""

    def __init__(self, sees="vector", acts="choice"):
        self.sees, self.acts = sees, acts
        vector, push = spaces.Box(-2, 2, (2,)), spaces.Box(-1, 1, (1,))
        self.observation_space = {
            "vector": vector,
            "image": spaces.Box(0, 255, (16, 16), np.uint8),
            "dict": spaces.Dict(at=vector, rest=spaces.Tuple([spaces.Discrete(2), push])),
        }[sees]
        self.action_space = {
            "choice": spaces.Discrete(3),
            "box": push,
            "both": spaces.Dict(gear=spaces.Discrete(3), push=push),
        }[acts]

    def observe(self):
        vector = np.array([self.at, self.goal], np.float32)
        if self.sees == "image":
            image = np.zeros((16, 16), np.uint8)
            image[:8, int(4 * self.at + 8)] = image[8:, int(4 * self.goal + 8)] = 255
            return image
        if self.sees == "dict":
            return {"at": vector, "rest": (int(self.at > self.goal), vector[:1] / 2)}
        return vector

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.goal = self.np_random.uniform(-1, 1, 2)
        return self.observe(), {}

    def step(self, action):
        if self.acts == "both":
            action = action["gear"] * action["push"][0]
        else:
            action = action - 1 if self.acts == "choice" else action[0]
        self.at = float(np.clip(self.at + 0.3 * action, -1.5, 1.5))
        miss = float(abs(self.at - self.goal))
        return self.observe(), -miss, miss < 0.1, False, {"is_success": miss < 0.1, "miss": miss}


gym.register("MineWalk-v0", Walk, max_episode_steps=7)


@register("own_fading")
@dataclass
class Fading(Sampler):
    """Leaves its saving and its draws to the defaults."""

    fade: float = 0.7

    def start(self):
        self.mass = np.zeros(self.rows.capacity)

    def add(self, slots):
        self.mass[slots] = 1.0

    def update(self, slots, errors):
        self.mass[slots] *= self.fade

    def probabilities(self):
        return self.mass[: len(self.rows)] / self.mass.sum()


@register("own_tree")
@dataclass
class ByReward(Sampler):
    """Draws from a tree that it saves itself, and reads fields and links."""

    uses_errors = False
    follows_links = True

    def start(self):
        self.tree = SumTree(self.rows.capacity)

    def add(self, slots):
        follows = self.rows.predecessors(slots, 2)[:, 1] >= 0
        self.tree.set(slots, 1.0 + follows + (self.rows.read("reward", slots) > -0.5))

    def probabilities(self):
        return self.tree.get(np.arange(len(self.rows))) / self.tree.total

    def draw(self, count, beta):
        return self.tree.locate(self.rng.random(count) * self.tree.total), None

    def state(self):
        return {"masses": self.tree.get(np.arange(self.rows.capacity))}

    def restore(self, state):
        self.tree.set(np.arange(self.rows.capacity), state["masses"])


class Average:
    def __init__(self):
        self.value = 0.0

    def state(self):
        return {"value": self.value}

    def restore(self, state):
        self.value = state["value"]


class SoftSettings(Settings):
    temperature: float = Field(0.2, gt=0)


@register("own_soft")
class Soft(Agent):
    """Uses rlbuf's networks, optimiser and target, and keeps each kind of attribute."""

    Settings = SoftSettings

    def build(self):
        self.actions.require_discrete("own_soft")
        self.q = self.network(outputs=self.actions.choices[0])
        self.target_q, self.adam = Target(self.q), self.optimizer(self.q)
        self.mean_reward, self.calls = Average(), 0
        self.counts, self.drift = np.zeros(self.actions.choices[0]), torch.zeros(1)

    def choose(self, obs, explore):
        values = self.q.infer(obs)
        if explore:
            noise = self.settings.temperature * self.rng.gumbel(size=values.shape)
            values = values + (1 - self.progress) * noise - self.counts / 100
            np.add.at(self.counts, values.argmax(1), 1)
        return values.argmax(1)[:, None]

    def learn(self, batch):
        self.calls += 1
        self.mean_reward.value += (float(batch.reward.mean()) - self.mean_reward.value) / self.calls
        self.drift += self.normal(1) / 10
        batch = self.tensors(batch)
        reward = batch.reward - self.mean_reward.value + self.drift
        target = reward + batch.discount * self.target_q(batch.next_obs).logsumexp(1)
        errors = self.q(batch.obs).gather(1, batch.action.long())[:, 0] - target
        loss = (batch.weight * errors**2).mean()
        self.adam.minimize(loss)
        self.target_q.follow(0.1)
        return Report(losses={"q": loss}, errors=errors)


@register("own_plain")
class Plain(Agent):
    """Plain torch modules and a plain torch optimiser."""

    def build(self):
        self.q = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 3))
        self.frozen = copy.deepcopy(self.q)
        self.adam = torch.optim.Adam(self.q.parameters(), lr=self.settings.lr)

    def choose(self, obs, explore):
        values = self.q(torch.as_tensor(obs)).detach().numpy()
        noise = self.rng.normal(size=values.shape) if explore else 0
        return (values + noise).argmax(1)[:, None]

    def learn(self, batch):
        batch = self.tensors(batch)
        target = batch.reward + batch.discount * self.frozen(batch.next_obs).amax(1).detach()
        errors = self.q(batch.obs).gather(1, batch.action.long())[:, 0] - target
        loss = (errors**2).mean()
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()
        return Report(losses={"q": loss}, errors=errors)


@register("own_sequences")
class MonteCarlo(Agent):
    """Regresses a first step's value on the sum of its sequence's rewards."""

    takes_sequences = True

    def build(self):
        self.q = self.network(outputs=1, extra_inputs=1)
        self.actor = self.network(outputs=1)
        self.q_adam, self.actor_adam = self.optimizer(self.q), self.optimizer(self.actor)

    def greedy(self, obs):
        return self.actor(obs).tanh()

    def choose(self, obs, explore):
        codes = np.tanh(self.actor.infer(obs))
        return np.clip(codes + self.rng.normal(0, 0.3, codes.shape), -1, 1) if explore else codes

    def learn(self, batch):
        batch = batch.to_torch("cpu")
        obs, total = batch.obs[:, 0], (batch.reward * batch.extras["mask"]).sum(1)
        errors = self.q(obs, batch.action[:, 0])[:, 0] - total
        loss = (batch.weight * errors**2).mean()
        self.q_adam.minimize(loss)
        self.actor_adam.minimize(-self.q(obs, self.greedy(obs)).mean())
        return Report(losses={"q": loss}, errors=errors)


@register("own_dqn")
class Impatient(DQN):
    """A built-in agent with a setting, an attribute and a step of its own."""

    class Settings(DQN.Settings):
        cost: float = 0.1

    def build(self):
        super().build()
        self.calls = 0

    def learn(self, batch):
        self.calls += 1
        batch.reward[:] -= self.settings.cost * self.calls
        return super().learn(batch)


@register("own_mean")
class Mean(StateEncoder):
    def __init__(self, length, width):
        super().__init__(length, width)
        self.size, self.layer = 3, nn.Linear(width, 3)

    def forward(self, embeddings, ratings, mask):
        return self.layer((embeddings * (mask * (1 + ratings))[..., None]).mean(1))


@register("own_step")
def without_item_0(log):
    return log.filter(pl.col("item") != "0")
