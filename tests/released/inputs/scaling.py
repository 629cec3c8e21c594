"""A user's wrapper. It is used as an installed module, so that its runs can be moved."""

import gymnasium as gym


class Scaled(gym.RewardWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def reward(self, reward):
        return self.by * reward
