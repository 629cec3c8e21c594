"""Has other libraries save the same steps of three CartPoles, each in its own way.

python make.py tianshou cpprb sb3    # with the bench extra
python make.py d3rlpy                # in an environment of its own, as it pins gymnasium
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

HERE, ENVS, TICKS, KEPT = Path(__file__).parent, 3, 60, 50


def steps():
    """Arrays of (tick, env, ...): obs, action, reward, next_obs, terminated, truncated."""
    rng, rows = np.random.default_rng(0), []
    for seed in range(ENVS):
        env = gym.make("CartPole-v1", max_episode_steps=16)
        obs, _ = env.reset(seed=seed)
        for _ in range(TICKS):
            action = int(rng.integers(2))
            after, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, reward, after, terminated, truncated and not terminated))
            obs = env.reset()[0] if terminated or truncated else after
    columns = map(np.array, zip(*rows, strict=True))
    return [column.reshape(ENVS, TICKS, *column.shape[1:]).swapaxes(0, 1) for column in columns]


def tianshou():
    from tianshou.data import Batch, ReplayBuffer, VectorReplayBuffer

    many, one = VectorReplayBuffer(ENVS * KEPT, ENVS), ReplayBuffer(2 * TICKS)
    names = ("obs", "act", "rew", "obs_next", "terminated", "truncated")
    for tick in zip(*steps(), strict=True):
        batch = Batch(dict(zip(names, tick, strict=True)))
        many.add(batch)
        one.add(batch[0])
    many.save_hdf5(HERE / "tianshou_vector.hdf5")
    one.save_hdf5(HERE / "tianshou.hdf5")


def cpprb():
    from cpprb import ReplayBuffer

    shapes = {"obs": {"shape": 4}, "act": {"dtype": int}, "rew": {}, "next_obs": {"shape": 4}}
    buffer = ReplayBuffer(ENVS * TICKS, shapes | {"terminated": {}, "truncated": {}})
    for tick in zip(*steps(), strict=True):
        buffer.add(**dict(zip([*shapes, "terminated", "truncated"], tick, strict=True)))
    buffer.save_transitions(HERE / "cpprb.npz")


def sb3():
    from stable_baselines3.common.buffers import ReplayBuffer

    env = gym.make("CartPole-v1")
    buffer = ReplayBuffer(ENVS * KEPT, env.observation_space, env.action_space, n_envs=ENVS)
    for obs, action, reward, after, terminated, truncated in zip(*steps(), strict=True):
        infos = [{"TimeLimit.truncated": flag} for flag in truncated]
        buffer.add(obs, after, action, reward, terminated | truncated, infos)
    kept = {n: x for n, x in vars(buffer).items() if isinstance(x, np.ndarray | int)}
    np.savez_compressed(HERE / "sb3.npz", **kept)


def d3rlpy():
    from d3rlpy.dataset import MDPDataset

    obs, action, reward, _, terminated, truncated = (column[:, 0] for column in steps())
    with open(HERE / "d3rlpy.h5", "w+b") as file:
        MDPDataset(obs, action, reward, terminated, truncated).dump(file)


if __name__ == "__main__":
    for library in sys.argv[1:]:
        globals()[library]()
