"""Sampling stacks of Atari frames. Peers store whole stacks, which is their quickest way."""

from collections.abc import Iterator

import cpprb
import numpy as np
import tianshou.data
from buffer_speed import compare, torchrl_buffer
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.buffers import ReplayBuffer
from timing import OURS, Comparison

from rlbuf.buffers import Buffer, FrameStack

ROWS, BATCH, STACK = 20_000, 32, (4, 84, 84)


def comparisons() -> Iterator[Comparison]:
    frames = np.random.default_rng(0).integers(256, size=(ROWS + 4, 84, 84), dtype=np.uint8)
    stacks = np.moveaxis(np.lib.stride_tricks.sliding_window_view(frames, 4, 0), -1, 1)
    obs, next_obs = stacks[:-1].copy(), stacks[1:].copy()
    action, reward, done = np.zeros(ROWS, int), np.zeros(ROWS, np.float32), np.zeros(ROWS, bool)

    ours = Buffer(ROWS, view=FrameStack(4), seed=0)
    ours.extend(frames[3:-1], action, reward, frames[4:], done, stream=0)
    image = {"shape": STACK, "dtype": np.uint8}
    in_cpprb = cpprb.ReplayBuffer(
        ROWS, {"obs": image, "next_obs": image, "act": {}, "rew": {}, "done": {}}
    )
    in_cpprb.add(obs=obs, act=action, rew=reward, next_obs=next_obs, done=done)
    in_sb3 = ReplayBuffer(ROWS, Box(0, 255, STACK, np.uint8), Discrete(4), device="cpu")
    in_sb3.observations[:, 0], in_sb3.next_observations[:, 0], in_sb3.full = obs, next_obs, True
    buffers = {
        OURS: ours,
        "cpprb": in_cpprb,
        "Tianshou": tianshou.data.ReplayBuffer.from_data(
            obs, action, reward, done, done, done, next_obs
        ),
        "Stable-Baselines3": in_sb3,
        "TorchRL": torchrl_buffer(obs, action, reward, next_obs, done),
    }
    draws = {name: (lambda b=buffer: b.sample(BATCH)) for name, buffer in buffers.items()}
    yield compare("Sample 32 stacks of 4 Atari frames", 1.2, draws)
