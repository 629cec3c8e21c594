"""A choice with a known answer, which shows how priorities mistake luck for value."""

import gymnasium as gym


class Lottery(gym.Env):
    """Arm 0 always pays 1. Arm 1 pays 10 with chance 0.08, so 0.8 on average."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        reward = 10.0 * (self.np_random.random() < 0.08) if action else 1.0
        return 0, reward, True, False, {"is_success": not action}
