"""Whole training runs beside Stable-Baselines3's, with the same settings and count of updates.

Both sides build their envs, networks and buffer inside the timed call. rlbuf also writes its run
directory there, with two checkpoints and the buffer, and plays one evaluation episode.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from timing import OURS, Comparison, take_turns

import rlbuf.training

WARMUP, BATCH, LR, GAMMA, NOISE, CAPACITY = 100, 256, 1e-3, 0.98, 0.1, 200_000
ROUNDS = 3

Run = Callable[[int], int]
"""Trains for so many steps, and returns the count of updates."""


def ours(spec: dict[str, Any]) -> Run:
    def run(steps: int) -> int:
        train = spec.get("train", {}) | {"steps": steps, "device": "cpu", "threads": 1}
        whole = spec | {"train": train, "eval": {"episodes": 1}}
        with tempfile.TemporaryDirectory() as folder:
            return rlbuf.training.train(whole, out=Path(folder, "run"))["updates"]

    return run


def theirs(algorithm: Any, env: str, envs: int, **settings: Any) -> Run:
    def run(steps: int) -> int:
        model = algorithm(
            "MlpPolicy", make_vec_env(env, envs), learning_rate=LR, gamma=GAMMA, batch_size=BATCH,
            seed=0, device="cpu", **settings,
        )  # fmt: skip
        return int(model.learn(steps)._n_updates)  # PPO's counts epochs, here of one batch each

    return run


def off_policy(kind: str, width: int) -> tuple[Run, Run]:
    env = "CartPole-v1" if kind == "dqn" else "Pendulum-v1"
    agent = {"kind": kind, "lr": LR, "gamma": GAMMA, "batch_size": BATCH, "hidden": [width] * 2}
    peer: dict[str, Any] = {"policy_kwargs": {"net_arch": [width] * 2}, "train_freq": 1}
    if kind == "dqn":
        agent |= {"double": False, "loss": "huber", "target_every": 250}
        peer["target_update_interval"] = 250
    elif kind != "sac":
        agent |= {"noise": NOISE, "noise_decay": 1}
        peer["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, NOISE))
    spec = {"env": env, "agent": agent, "buffer": {"capacity": CAPACITY}}
    algorithm = getattr(sb3, kind.upper())
    return (
        ours(spec | {"train": {"warmup_steps": WARMUP}}),
        theirs(algorithm, env, 1, learning_starts=WARMUP, buffer_size=CAPACITY, **peer),
    )


def ppo() -> tuple[Run, Run]:
    agent = {"kind": "ppo", "lr": LR, "gamma": GAMMA, "batch_size": BATCH, "scale_rewards": False}
    agent |= {"rollout_steps": 32, "epochs": 20, "gae_lambda": 0.8}
    return (
        ours({"env": {"id": "CartPole-v1", "num_envs": 8}, "agent": agent}),
        theirs(sb3.PPO, "CartPole-v1", 8, n_steps=32, n_epochs=20, gae_lambda=0.8),
    )


def compare(work: str, floor: float, runs: tuple[Run, Run], steps: int) -> Comparison:
    own, peer = runs
    if own(256) != peer(256):  # which also warms both up
        raise SystemExit(f"{work}: the two sides make different numbers of updates")
    contenders = {OURS: lambda: own(steps), "Stable-Baselines3": lambda: peer(steps)}
    return Comparison(work, "step", floor, take_turns(contenders, ROUNDS, units=steps))


def comparisons(only: Callable[[str], bool]) -> Iterator[Comparison]:
    rows = [
        (f"{k.upper()}, 64 x 64", 4.5, off_policy(k, 64), 3000)
        for k in ("ddpg", "td3", "sac", "dqn")
    ]
    rows.append(("PPO, CartPole", 4.5, ppo(), 25_600))
    rows += [(f"{k.upper()}, 256 x 256", 1.8, off_policy(k, 256), 1200) for k in ("ddpg", "sac")]
    return (compare(*row) for row in rows if only(row[0]))
