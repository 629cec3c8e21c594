"""The training jobs that are timed, in terms that every library can take. No torch is imported."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

LR, GAMMA, NOISE, WARMUP, TARGET_EVERY = 1e-3, 0.98, 0.1, 256, 250
BLAS_SETTINGS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}


@dataclass(frozen=True)
class Work:
    agent: str
    env: str
    steps: int
    """In one timed stretch."""
    floor: float
    peers: tuple[str, ...]
    hidden: tuple[int, ...] = (64, 64)
    batch: int = 256
    capacity: int = 50_000
    envs: int = 1
    update_every: int = 1
    rollout: int = 0
    epochs: int = 10
    lstm: int = 0
    is_masked: bool = False
    is_vector: bool = False


class Frames(gym.Env):
    """Random images, so that no emulator is timed."""

    action_space = gym.spaces.Discrete(6)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self.frames = np.random.default_rng(0).integers(256, size=(64, *shape), dtype=np.uint8)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.frames[0], {}

    def step(self, action):
        frame = self.np_random.integers(64)
        return self.frames[frame], float(frame % 6 == action), False, False, {}


def vector_cartpole(num_envs: int) -> gym.vector.VectorEnv:
    return gym.make_vec("CartPole-v1", num_envs, "vector_entry_point")


for name, shape in (("LargeFrames-v0", (4, 84, 84)), ("SmallFrames-v0", (10, 10, 4))):
    if name not in gym.registry:
        gym.register(name, Frames, kwargs={"shape": shape}, max_episode_steps=500)

ONE_THREAD, OTHER_CORE = "one thread", "one thread, on the other core"
SB3, CONTRIB = ("Stable-Baselines3",), ("sb3-contrib",)
RLTOOLS = ("RLtools with OpenBLAS", "RLtools with MKL")
ALL = (*RLTOOLS, "SBX", *SB3)
FRAMES = {"batch": 32, "update_every": 4}
WORKS = {
    "SAC, 64 x 64": Work("sac", "Pendulum-v1", 512, 1.3, ALL),
    "TD3, 64 x 64": Work("td3", "Pendulum-v1", 512, 1.3, ALL),
    "DQN, 64 x 64": Work("dqn", "CartPole-v1", 1024, 1.3, ("SBX", *SB3)),
    "PPO, 64 x 64": Work("ppo", "Pendulum-v1", 8192, 1, ALL, envs=4, rollout=1024),
    "PPO on the CartPole twin": Work(
        "ppo", "rlbuf/CartPole-v1", 65_536, 2, ("Rejax",), batch=512, envs=64, rollout=32, epochs=4
    ),
    "PPO on the Pendulum twin": Work(
        "ppo", "rlbuf/Pendulum-v1", 65_536, 1, RLTOOLS, envs=4, rollout=1024, epochs=2
    ),
    # Rejax's draws take longer in a larger buffer, so this one is only large enough for the run.
    "SAC on the Pendulum twin": Work(
        "sac", "rlbuf/Pendulum-v1", 1024, 1.2, (*RLTOOLS, "Rejax"), batch=100, capacity=8192
    ),
    "PPO, 64 vectorised CartPoles": Work(
        "ppo", "CartPole-v1", 16_384, 10, SB3, envs=64, rollout=64, is_vector=True
    ),
    "SAC, 256 x 256": Work("sac", "HalfCheetah-v5", 128, 1.15, ALL, (256, 256)),
    "SAC, 256 x 256, two threads": Work(
        "sac", "HalfCheetah-v5", 256, 1.5, (ONE_THREAD,), (256, 256)
    ),
    "DQN, 4 x 84 x 84": Work("dqn", "LargeFrames-v0", 128, 1.7, SB3, (512,), **FRAMES),
    "DQN, 10 x 10 x 4": Work("dqn", "SmallFrames-v0", 1024, 3, SB3, (128,), **FRAMES),
    "PPO with an LSTM": Work("ppo", "CartPole-v1", 4096, 4, CONTRIB, envs=4, rollout=1024, lstm=64),
    "PPO with masks": Work(
        "ppo", "rlbuf/Knapsack-v0", 4096, 8, CONTRIB, envs=4, rollout=1024, is_masked=True
    ),
    "The manual's own agent": Work("soft_q", "CartPole-v1", 2048, 0.8, ("our dqn",)),
}
