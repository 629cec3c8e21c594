"""One env, and the ways to make a vector env of it."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper


class Walk(gym.Env):
    """Observes (its episode's name, the steps taken, the last action), and pays the steps taken.

    An episode lasts from 1 to 6 steps, and is cut if that is even. Action t % 3 is illegal.
    """

    observation_space = Box(-np.inf, np.inf, (3,))

    def __init__(self, masks="info", continuous=False, seeded=True):
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(3)
        self.masks, self.seeded = masks, seeded
        if masks == "method":
            self.action_masks = self._mask

    def _mask(self):
        return np.arange(3) != self.t % 3

    def _seen(self, action):
        info = {"cost": {"fuel": float(self.t)}}
        if self.masks == "info":
            info["action_mask"] = self._mask()
        return np.float32([self.name, self.t, np.sum(action)]), info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.name = (self.np_random if self.seeded else np.random.default_rng()).random()
        self.t, self.length = 0, (options or {}).get("length", length_of(np.float32(self.name)))
        return self._seen(0)

    def step(self, action):
        assert self.t < self.length
        assert not self.masks or self._mask()[action]
        self.t += 1
        obs, info = self._seen(action)
        is_over, is_cut = self.t == self.length, self.length % 2 == 0
        return obs, float(self.t), is_over and not is_cut, is_over and is_cut, info


def length_of(name):
    return 1 + np.int64(name * 6)


def gathered(num_envs, mode, processes=False, **kwargs):
    kind = AsyncVectorEnv if processes else SyncVectorEnv
    return kind([lambda: Walk(**kwargs)] * num_envs, autoreset_mode=AutoresetMode[mode])


class Native(gym.vector.VectorEnv):
    """As a simulator's own: one seed for all, arrays that it reuses, and no reset of some envs
    unless its autoreset is disabled."""

    def __init__(self, num_envs, mode, claims=None, **kwargs):
        self._env = env = gathered(num_envs, mode, **kwargs)
        self.num_envs, self.mode = num_envs, mode
        self.metadata = {"autoreset_mode": AutoresetMode[claims or mode]}
        for name in ("observation_space", "action_space"):
            setattr(self, name, getattr(env, name))
            setattr(self, f"single_{name}", getattr(env, f"single_{name}"))
        if kwargs.get("masks") == "method":
            self.action_masks = lambda: np.stack(env.call("action_masks"))
        env.copy = False

    def reset(self, *, seed=None, options=None):
        assert seed is None or type(seed) is int
        assert self.mode == "DISABLED" or not options
        return self._env.reset(seed=seed, options=options)

    def step(self, actions):
        return self._env.step(actions)


def wrapped(num_envs, mode, **kwargs):
    return VectorWrapper(gathered(num_envs, mode, **kwargs))


def of_four():
    return Native(4, "NEXT_STEP", masks=None)


def clipped(num_envs):
    return gym.wrappers.vector.ClipReward(Native(num_envs, "NEXT_STEP"), max_reward=1)
