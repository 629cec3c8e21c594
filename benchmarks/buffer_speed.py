"""rlbuf's buffer beside other libraries', on the same million rows."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import cpprb
import numpy as np
import tianshou.data
import torch
import torchrl.data
from gymnasium.spaces import Box
from stable_baselines3.common.buffers import ReplayBuffer
from tensordict import TensorDict
from timing import OURS, Comparison, take_turns

from rlbuf.buffers import PSER, Buffer, Prioritized, Sampler, Uniform

logging.getLogger("torchrl").setLevel(logging.WARNING)

ROWS, OBS, ACTION, BATCH, EPISODE = 1_000_000, 17, 6, 256, 1000
ALPHA, BETA = 0.6, 0.4

_rng = np.random.default_rng(0)
_chain = _rng.random((ROWS + 1, OBS), np.float32)
obs, next_obs = _chain[:-1], _chain[1:]
action, reward = _rng.random((ROWS, ACTION), np.float32), _rng.random(ROWS, np.float32)
done = np.arange(ROWS) % EPISODE == EPISODE - 1
errors = _rng.random(BATCH) + 0.01


def ours(sampler: Sampler) -> Buffer:
    buffer = Buffer(ROWS, sampler, seed=0)
    buffer.extend(obs, action, reward, next_obs, terminated=done, stream=0)
    return buffer


def cpprb_buffer(kind: Any, **settings: float) -> Any:
    shapes = {"obs": OBS, "act": ACTION, "rew": 1, "next_obs": OBS, "done": 1}
    buffer = kind(ROWS, {name: {"shape": shape} for name, shape in shapes.items()}, **settings)
    buffer.add(obs=obs, act=action, rew=reward, next_obs=next_obs, done=done)
    return buffer


def tianshou_buffer(prioritized: bool) -> Any:
    buffer = tianshou.data.ReplayBuffer.from_data(
        obs, action, reward, done, np.zeros(ROWS, bool), done, next_obs
    )
    if not prioritized:
        return buffer
    weighted = tianshou.data.PrioritizedReplayBuffer(ROWS, alpha=ALPHA, beta=BETA)
    weighted.update(buffer)
    return weighted


def sb3_buffer() -> ReplayBuffer:
    buffer = ReplayBuffer(ROWS, Box(0, 1, (OBS,)), Box(0, 1, (ACTION,)), device="cpu")
    buffer.observations[:, 0], buffer.next_observations[:, 0] = obs, next_obs
    buffer.actions[:, 0], buffer.rewards[:, 0], buffer.dones[:, 0] = action, reward, done
    buffer.full = True
    return buffer


def torchrl_buffer(*columns: np.ndarray) -> Any:
    names, rows = ("obs", "action", "reward", "next_obs", "done"), len(columns[0])
    buffer = torchrl.data.ReplayBuffer(storage=torchrl.data.LazyTensorStorage(rows))
    buffer.extend(TensorDict(dict(zip(names, map(torch.from_numpy, columns), strict=True)), [rows]))
    return buffer


def compare(work: str, floor: float, contenders: dict[str, Callable[[], object]]) -> Comparison:
    take_turns(contenders, rounds=1, calls=100)
    return Comparison(work, "call", floor, take_turns(contenders, rounds=15, calls=500))


def comparisons() -> Iterator[Comparison]:
    prioritized, pser = ours(Prioritized(ALPHA, BETA)), ours(PSER(ALPHA, BETA))
    in_cpprb = cpprb_buffer(cpprb.PrioritizedReplayBuffer, alpha=ALPHA)
    in_tianshou = tianshou_buffer(prioritized=True)
    peers = {
        "cpprb": lambda: in_cpprb.update_priorities(
            in_cpprb.sample(BATCH, BETA)["indexes"], errors
        ),
        "Tianshou": lambda: in_tianshou.update_weight(in_tianshou.sample(BATCH)[1], errors),
    }
    cycle = {OURS: lambda: prioritized.update(prioritized.sample(BATCH).ids, errors)}
    yield compare("Prioritized sample + update", 4.5, cycle | peers)
    cycle = {OURS: lambda: pser.update(pser.sample(BATCH).ids, errors)}
    yield compare("The same with pser", 2, cycle | peers)

    o, a, o2 = obs[0], action[0], next_obs[0]
    adds = {
        OURS: lambda: prioritized.add(obs=o, action=a, reward=1.0, next_obs=o2, terminated=False),
        "cpprb": lambda: in_cpprb.add(obs=o, act=a, rew=1.0, next_obs=o2, done=False),
    }
    yield compare("Add one row, prioritized", 4.5, adds)

    plain = {
        OURS: ours(Uniform()),
        "cpprb": cpprb_buffer(cpprb.ReplayBuffer),
        "Tianshou": tianshou_buffer(prioritized=False),
        "Stable-Baselines3": sb3_buffer(),
        "TorchRL": torchrl_buffer(obs, action, reward, next_obs, done),
    }
    draws = {name: (lambda b=buffer: b.sample(BATCH)) for name, buffer in plain.items()}
    yield compare("Uniform sample", 4.5, draws)
