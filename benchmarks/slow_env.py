"""Pendulum as a slow simulator."""

import time

import gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv


class SlowPendulum(PendulumEnv):
    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


gym.register("SlowPendulum-v0", SlowPendulum, max_episode_steps=200)
