"""Stable-Baselines3 with RL Zoo's settings, as a process of its own that imports nothing of ours.

    python benchmarks/peer.py SETTINGS SEED [TARGET]

It prints the final score; or with a target, the training time until the policy first meets it.
"""

import atexit
import gc
import json
import sys
import time

# The rlbuf command spares the garbage collector during its imports, so the peer does too.
gc.set_threshold(50_000, 20, 20)
atexit.register(gc.freeze)

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

CHECK_EVERY, CHECK_EPISODES, FINAL_EPISODES = 2000, 20, 100
MOST_SECONDS = 1500  # of training towards a target

# The algorithm, the env, how many of them, the steps, and the settings that are not defaults.
ZOO = {
    "cartpole-ppo": ("PPO", "CartPole-v1", 8, 100_000, {
        "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20,
        "learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left,
    }),
    "pendulum-ppo": ("PPO", "Pendulum-v1", 4, 100_000, {
        "n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4,
    }),
    "pendulum-sac": ("SAC", "Pendulum-v1", 1, 20_000, {"learning_rate": 1e-3}),
    "lunarlander-ppo": ("PPO", "LunarLander-v3", 16, 1_000_000, {
        "n_steps": 1024, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01,
    }),
    # The Zoo trains this for a million steps.
    "halfcheetah-sac": ("SAC", "HalfCheetah-v5", 1, 60_000, {"learning_starts": 10_000}),
    "halfcheetah-sac-long": ("SAC", "HalfCheetah-v5", 1, 1_000_000, {"learning_starts": 10_000}),
    # Not the Zoo's: the settings of our example of the same name.
    "small-pendulum-sac": ("SAC", "Pendulum-v1", 1, 15_000, {
        "learning_rate": 2e-3, "gamma": 0.98, "tau": 0.01, "learning_starts": 1000,
        "policy_kwargs": {"net_arch": [64, 64]},
    }),
}  # fmt: skip


def episode_seeds(seed: int, count: int) -> list[int]:
    """Those of rlbuf's test episodes, so that both sides are scored on the same ones."""
    keys = (np.random.SeedSequence(seed, spawn_key=(2, 0, index)) for index in range(count))
    return [int(key.generate_state(1)[0]) for key in keys]


def score(model, env_id: str, seeds: list[int]) -> float:
    envs = [gym.make(env_id) for _ in seeds]
    playing = {env: env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)}
    total = 0.0
    while playing:
        actions, _ = model.predict(np.stack(list(playing.values())), deterministic=True)
        for env, action in zip(list(playing), actions, strict=True):
            playing[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del playing[env]
    return total / len(seeds)


class Until(BaseCallback):
    def __init__(self, env_id: str, seed: int, target: float) -> None:
        super().__init__()
        self.env_id, self.seeds, self.target = env_id, episode_seeds(seed, CHECK_EPISODES), target
        self.began, self.checking, self.best = time.perf_counter(), 0.0, -np.inf

    def _on_step(self) -> bool:
        if self.num_timesteps % CHECK_EVERY < self.training_env.num_envs:
            began = time.perf_counter()
            self.best = max(self.best, score(self.model, self.env_id, self.seeds))
            self.checking += time.perf_counter() - began
            return self.best < self.target and began - self.began - self.checking < MOST_SECONDS
        return True


def main(name: str, seed: int, target: float | None) -> dict:
    torch.set_num_threads(1)
    algorithm, env_id, envs, steps, settings = ZOO[name]
    model = getattr(sb3, algorithm)(
        "MlpPolicy", make_vec_env(env_id, envs), seed=seed, device="cpu", **settings
    )
    until, began = None if target is None else Until(env_id, seed, target), time.perf_counter()
    model.learn(steps, until)
    seconds = time.perf_counter() - began
    if until is None:
        return {"score": score(model, env_id, episode_seeds(seed, FINAL_EPISODES))}
    timing = {"training": seconds - until.checking, "checking": until.checking}
    return timing | {"steps": model.num_timesteps, "met": until.best >= target, "best": until.best}


if __name__ == "__main__":
    print(
        json.dumps(
            main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]) if sys.argv[3:] else None)
        )
    )
