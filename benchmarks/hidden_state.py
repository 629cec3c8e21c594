"""Envs whose observations hide part of their state, for masks_and_memory.py."""

import gymnasium as gym
import numpy as np


def showing(id: str, parts: list[int], **kwargs: object) -> gym.Env:
    env = gym.make(id, **kwargs)
    space = gym.spaces.Box(env.observation_space.low[parts], env.observation_space.high[parts])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[parts], space)


class Recall(gym.Env):
    """Shows one of four cues, and pays for naming it ten steps later. Each step forbids another."""

    observation_space, action_space = gym.spaces.Box(0, 1, (5,)), gym.spaces.Discrete(4)

    def show(self) -> tuple[np.ndarray, dict]:
        obs = np.zeros(5, np.float32)
        obs[self.cue], obs[4] = self.steps == 0, self.steps == 10
        self.mask = np.arange(4) != (self.cue + self.np_random.integers(1, 4)) % 4
        if self.steps < 10:  # so that earlier masks give nothing away
            self.mask = np.arange(4) != self.np_random.integers(4)
        return obs, {"action_mask": self.mask}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = self.np_random.integers(4), 0
        return self.show()

    def step(self, action):
        if not self.mask[action]:
            raise ValueError("a forbidden action")
        is_last, self.steps = self.steps == 10, self.steps + 1
        obs, info = self.show()
        return obs, float(is_last and action == self.cue), is_last, False, info


for name, parts, steps in (("CartPole", [0, 2], 500), ("Pendulum", [0, 1], 200)):
    shown = {"id": f"{name}-v1", "parts": parts}
    gym.register(f"{name}NoVelocity-v1", showing, kwargs=shown, max_episode_steps=steps)
gym.register("Recall-v0", Recall)
