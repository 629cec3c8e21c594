"""Small envs whose every value can be worked out by hand. Importing this registers them."""

import copy
import ctypes
import os
import random
import signal
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

SPACES = {
    "box": Box(-1, 1, (2,)),
    "choice": Discrete(3),
    "float64": Box(-5, 5, (2, 3), np.float64),
    "float16": Box(-1, 1, (2,), np.float16),
    "scalar": Box(0, 2, ()),
    "lopsided": Box(np.float32([0, -10]), np.float32([1, -2])),
    "unbounded": Box(-np.inf, np.inf, (2,)),
    "int8": Box(-2, 2, (2,), np.int8),
    "uint8": Box(0, 255, (3,), np.uint8),
    "int64": Box(0, 10**6, (2,), np.int64),
    "bool": Box(0, 1, (2,), bool),
    "offset": Discrete(4, start=-2),
    "choices": MultiDiscrete([2, 3], start=[5, -1]),
    "choice_grid": MultiDiscrete([[2, 3], [2, 2]], np.int32),
    "bits": MultiBinary((2, 2)),
    "boxes": Dict(b=Box(0, 1, (1,)), a=Tuple([Box(-3, 1, (2,), np.float64)])),
    "two_choices": Tuple([Discrete(2), Dict({"x/y": MultiBinary(2)})]),
    "mixed": Dict(z=Discrete(3), a=Tuple([Box(-1, 1, (2,)), Dict(n=MultiDiscrete([2, 2]))])),
    "image": Box(0, 255, (16, 16, 3), np.uint8),
    "image_and_more": Dict(eye=Box(0, 255, (16, 16), np.uint8), gear=Discrete(2)),
    "text": Dict(words=Text(4)),
}


class Counting(gym.Env):
    """Observes its step count in one reused array, pays it, and overwrites the action it gets."""

    observation_space, action_space = Box(0, 100, (1,)), Box(-1, 1, (1,))
    made = 0

    def __init__(self, lengths=(3, 5), ending="terminated"):
        """Of the envs that one process makes, each takes the next of the lengths."""
        self.length, self.ending = lengths[Counting.made % len(lengths)], ending
        Counting.made += 1
        self.obs = np.zeros(1, np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:] = 0
        return self.obs, {}

    def step(self, action):
        action[:] = 99
        self.obs += 1
        count = int(self.obs[0])
        over = count == self.length
        info = {"is_success": self.length == 3, "count": count, "ragged": [[1], [2, 3]]}
        ends = (over, False) if self.ending == "terminated" else (False, over)
        return self.obs, count, *ends, info


class Drift(gym.Env):
    """Depends on its seed and on every action so far. Episodes last from 5 to 13 steps."""

    def __init__(self, action="box", offset=0.0, pay=None):
        self.observation_space = Box(-np.inf, np.inf, (2,))
        self.action_space, self.offset, self.pay = SPACES[action], offset, pay or {0: 0}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.left = self.np_random.normal(size=2), self.np_random.integers(5, 14)
        return np.float32(self.place + self.offset), {}

    def step(self, action):
        self.place += 0.3 * np.sum(action) + 0.1 * self.np_random.normal(size=2)
        self.left -= 1
        over, reward = self.left == 0, self.pay[0] - abs(self.place[0])
        obs = np.float32(self.place + self.offset)
        return obs, reward, over and self.place[1] > 0, over and self.place[1] <= 0, {}


class Painted(Counting):
    """Renders its count as the brightness of a picture with odd sides."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None):
        super().__init__([3])
        self.render_mode = render_mode

    def render(self):
        return np.full((15, 21, 3), 80 * self.obs[0], np.uint8)


class Spaces(gym.Env):
    """Random observations of any space. It refuses an action that is outside its own."""

    def __init__(self, obs="box", action="box"):
        self.observation_space, self.action_space = copy.deepcopy(SPACES[obs]), SPACES[action]

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space, action
        return self.observation_space.sample(), 1.0, False, False, {}


class Arms(gym.Env):
    """Arm 0 always pays 1. Arm 1 pays 3 a quarter of the time."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        reward = 3 * (self.np_random.random() < 0.25) if action else 1
        return 0, reward, True, False, {"arm": action}


class Unseeded(gym.Env):
    """Draws from the global generators, and never ends."""

    observation_space, action_space = Box(0, 1, (3,), np.float64), Box(-1, 1, (1,))

    def __init__(self):
        self.layout = np.random.random()  # noqa: NPY002

    def reset(self, seed=None, options=None):
        return self.step(None)[0], {}

    def step(self, action):
        obs = np.array([self.layout, np.random.random(), random.random()])  # noqa: NPY002
        return obs, 1.0, False, False, {}


class Goal(gym.Env):
    action_space = Box(-1, 1, (1,))
    observation_space = Dict(achieved_goal=Box(-9, 9, (1,)), desired_goal=Box(-9, 9, (1,)))

    def reset(self, seed=None, options=None):
        self.obs = {"achieved_goal": np.float32([0]), "desired_goal": np.float32([9])}
        return self.obs, {}

    def step(self, action):
        self.obs["achieved_goal"] += action
        return self.obs, -1.0, False, False, {}

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (achieved != desired).any(-1)


class Faulty(Drift):
    """Misbehaves on its `at`-th step, unless `armed` is cleared."""

    armed: ClassVar[bool] = True

    def __init__(self, fault, at=1):
        super().__init__()
        self.fault, self.steps_left = fault, at

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps_left -= 1
        match self.fault if self.armed and not self.steps_left else None:
            case "raises":
                raise RuntimeError("[bold]boom[/oops] \x1b[2J")
            case "dies":
                os._exit(7)
            case "nan_obs":
                obs[1] = np.nan
            case "nan_reward":
                reward = np.nan
            case "huge_reward":
                reward = 1e30
            case "two_rewards":
                reward = [1, 2]
            case "wrong_shape":
                obs = np.zeros(5, np.float32)
            case "old_api":
                rest = rest[1:]
            case "SIGINT" | "SIGTERM":
                signal.raise_signal(getattr(signal, self.fault))
            case "prints":
                print("chatter from Python")
                ctypes.CDLL(None).puts(b"chatter from C")
        return obs, reward, *rest

    def close(self):
        if self.fault == "close":
            raise RuntimeError("stuck")


for env in (Counting, Painted, Drift, Spaces, Arms, Unseeded, Goal, Faulty):
    limit = 6 if env in (Spaces, Goal) else None
    gym.register(f"toy/{env.__name__}-v0", env, max_episode_steps=limit)


class Cue(gym.Env):
    """Shows a cue once, and pays for naming it `wait` steps later. It refuses a forbidden action.

    Each step forbids another choice, though never the cue. `offers` is how it gives its mask.
    """

    def __init__(self, wait=3, offers="info", actions=1):
        self.wait, self.offers, self.actions = wait, offers, actions
        self.action_space = (
            Discrete(4, start=2)
            if actions == 1
            else MultiDiscrete([4] * actions, start=[2] * actions)
        )
        self.observation_space = Box(0, 1, (3,))
        if offers == "obs":
            self.observation_space = Dict(
                observation=Box(0, 1, (3,)), action_mask=MultiBinary(4 * actions)
            )
        if offers == "method":
            self.action_masks = lambda: self.mask

    def show(self, obs, has_ended=False):
        self.mask = np.ones((self.actions, 4), np.int8)
        self.mask[range(self.actions), self.np_random.integers(2, 4, self.actions)] = 0
        self.mask, obs = self.mask.ravel() * (not has_ended), np.float32(obs)
        if self.offers == "obs":
            return {"observation": obs, "action_mask": self.mask}, {}
        return obs, {} if self.offers == "method" else {
            self.offers.replace("info", "action_mask"): self.mask
        }

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.left = self.np_random.integers(2), self.wait
        return self.show([self.cue, 1 - self.cue, 0])

    def step(self, action):
        chosen = np.ravel(action) - 2
        assert self.mask.reshape(-1, 4)[range(self.actions), chosen].all(), "a forbidden action"
        self.left -= 1
        obs, info = self.show([0, 0, self.left == 0], self.left < 0)
        return obs, float(self.left < 0 and chosen[0] == self.cue), self.left < 0, False, info


gym.register("toy/Cue-v0", Cue)
