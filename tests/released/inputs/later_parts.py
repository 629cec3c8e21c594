"""A user's parts that need rlbuf 0.2.0, and an env whose mask can be ignored."""

import gymnasium as gym
import numpy as np
from torch import nn

from rlbuf.agents import Agent, Encoder, Report, Target, compiled, regression_loss
from rlbuf.training import Schedule, Section, register


class Gauge(gym.Env):
    """A reading near 5,000 tells which action pays. The mask, if offered, forbids that action."""

    observation_space, action_space = gym.spaces.Box(0, 10_000, (1,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pays = int(self.np_random.integers(3))
        return np.float32([5000 + 10 * self.pays]), {}

    def step(self, action):
        reward = float(action == self.pays) + self.np_random.uniform(0, 0.1)
        return self.reset()[0], reward, False, False, {}


class MaskedGauge(Gauge):
    def action_masks(self):
        return np.arange(3) != self.pays


gym.register("MineGauge-v0", Gauge, max_episode_steps=5)
gym.register("MineMaskedGauge-v0", MaskedGauge, max_episode_steps=5)


@register("own_compiled")
class Compiled(Agent):
    def build(self):
        self.q = self.network(outputs=self.actions.choices[0])
        self.target_q, self.adam = Target(self.q), self.optimizer(self.q)

    def choose(self, obs, explore):
        values = self.q.infer(obs)
        return (values + explore * self.rng.gumbel(size=values.shape)).argmax(1)[:, None]

    @compiled
    def learn(self, batch):
        batch = self.tensors(batch)
        target = batch.reward + batch.discount * self.target_q(batch.next_obs).amax(1)
        errors = self.q(batch.obs).gather(1, batch.action.long())[:, 0] - target
        loss = regression_loss(errors, batch.weight, "huber")
        self.adam.minimize(loss)
        self.target_q.follow(0.1)
        return Report(losses={"q": loss}, errors=errors)


@register("own_layer")
class Layer(Encoder):
    def __init__(self, space, size=2):
        super().__init__()
        self.size, self.layer = size, nn.Linear(space.shape[0], size)

    def forward(self, obs):
        return self.layer(obs).tanh()


@register("own_bursts")
class Bursts(Schedule):
    """Keeps a count of its own."""

    class Settings(Section):
        every: int = 2

    bursts = 0

    def batches(self, start, stop):
        if stop % self.settings.every == 0:
            self.bursts += 1
            yield from (self.sample() for _ in range(self.bursts % 3))
