"""Envs as users write them, for `defaults.py`. Run, it prints what a simple rule scores on each."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class InUnits(gym.Wrapper):
    """Rewards times `pay`; and observations, or `only` one, times `scale` plus `shift`."""

    def __init__(self, env, pay, scale, shift, only):
        super().__init__(env)
        space, part = env.observation_space, slice(None) if only is None else only
        self.pay, self.scale, self.shift = pay, np.ones(space.shape), np.zeros(space.shape)
        self.scale[part], self.shift[part] = scale, shift
        self.observation_space = Box(self.seen(space.low), self.seen(space.high))

    def seen(self, obs):
        return np.float32(obs * self.scale + self.shift)

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return self.seen(obs), info

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return self.seen(obs), reward * self.pay, *rest


def in_units(id, pay=1.0, scale=1.0, shift=0.0, only=None):
    """Its reward is changed beneath any wrapper, since a score leaves reward wrappers out."""
    inner = InUnits(gym.make(id), pay, scale, shift, only)

    class Plain(gym.Env):
        observation_space, action_space = inner.observation_space, inner.action_space

        def reset(self, seed=None, options=None):
            return inner.reset(seed=seed)

        def step(self, action):
            return inner.step(action)

    return Plain()


class Room(gym.Env):
    """A day of heating through a slow radiator, in kelvin and watts. Power is dear by day."""

    observation_space = Box(np.float32([250, 250, 250, 0]), np.float32([330, 400, 310, 24]))
    action_space = Box(0, 4000, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.air = self.radiator = self.np_random.uniform(288, 295)
        self.outside, self.hour = self.np_random.uniform(268, 283), 0.0
        return self.seen(), {}

    def seen(self):
        return np.float32([self.air, self.radiator, self.outside, self.hour])

    def step(self, action):
        flow = 100 * (self.radiator - self.air)
        self.radiator += (float(action[0]) - flow) / 400
        self.air += (flow - 100 * (self.air - self.outside)) / 2000 + self.np_random.normal(0, 0.05)
        price, self.hour = 0.4 if 7 <= self.hour < 21 else 0.1, self.hour + 0.25
        cost = price * float(action[0]) / 4000 + 0.2 * (self.air - 294) ** 2
        return self.seen(), -cost, False, self.hour >= 24, {}

    def rule(self, obs):
        """A proportional controller, with the heat that is being lost as its base."""
        return np.clip([100 * (294 - obs[2]) + 1500 * (294 - obs[0])], 0, 4000)


class Shop(gym.Env):
    """Orders of up to 9 cases take two days to come, and each costs a fee."""

    observation_space, action_space = Box(0, np.inf, (3,)), Discrete(10)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day = [30, 0, 0], 0
        return np.float32(self.stock), {}

    def step(self, action):
        here, soon, later = self.stock
        sold = min(here, self.np_random.poisson(20))
        self.stock, self.day = [here - sold + soon, later, 10 * int(action)], self.day + 1
        profit = 12 * sold - 70 * action - 80 * (action > 0) - 0.6 * (here - sold)
        return np.float32(self.stock), float(profit), False, self.day == 120, {}

    def rule(self, obs):
        """Order 7 cases when all that is here or coming is under 75."""
        return 7 * (obs.sum() < 75)


class Dock(gym.Env):
    """A craft with thrusters must reach a berth slowly. Nothing else is paid."""

    observation_space, action_space = Box(-np.inf, np.inf, (4,)), Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed, self.time = self.np_random.uniform(-1, 1, 2), np.zeros(2), 0
        return self.seen(), {}

    def seen(self):
        return np.float32([*self.place, *self.speed])

    def step(self, action):
        self.speed = 0.9 * self.speed + 0.05 * action
        self.place, self.time = np.clip(self.place + self.speed, -10, 10), self.time + 1
        is_in = bool(np.hypot(*(self.place - (6, 4))) < 1.5 and np.hypot(*self.speed) < 0.3)
        return self.seen(), float(is_in), is_in, self.time == 200, {}

    def rule(self, obs):
        return np.clip(0.3 * ((6, 4) - obs[:2]) - obs[2:], -1, 1)


def played(env, act, seed):
    (obs, _), total, ends = env.reset(seed=seed), 0.0, [False]
    while not any(ends):
        obs, reward, *ends, _ = env.step(act(obs))
        total += reward
    return total


if __name__ == "__main__":
    for env in (Room(), Shop(), Dock()):
        for name, act in (("rule", env.rule), ("random", lambda _, e=env: e.action_space.sample())):
            print(type(env).__name__, name, np.mean([played(env, act, s) for s in range(300)]))
