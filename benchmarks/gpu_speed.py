"""Steps a second on the CPU and on a GPU, by the size of the network: python gpu_speed.py"""

import tempfile
import warnings

import gymnasium as gym
import numpy as np

from rlbuf.training import Callback, train

WARMUP, STEPS = 200, 500


class Frames(gym.Env):
    """Atari's shapes, with no emulator."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(6)
    frame = observation_space.sample()

    def reset(self, seed=None, options=None):
        return self.frame, {}

    def step(self, action):
        return self.frame, 0.0, False, False, {}


class Clock(Callback):
    def __init__(self):
        self.seconds = {}

    def on_log(self, line):
        self.seconds[line["step"]] = line.get("time/seconds")


def speed(agent, make_env, device):
    """From a hundred updates on, so that starting up is left out."""
    clock, first = Clock(), WARMUP + 100
    spec = {"agent": agent, "buffer": {"capacity": STEPS}, "log": {"every": 100}}
    spec["train"] = {"steps": STEPS, "warmup_steps": WARMUP, "device": device}
    spec["eval"] = {"episodes": 1, "max_steps": 1}
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        train(spec, make_env, [clock], out=out)
    return (STEPS - first) / (clock.seconds[STEPS] - clock.seconds[first])


if __name__ == "__main__":
    works = {
        f"SAC, {n} x {n}": ({"kind": "sac", "hidden": [n, n]}, lambda: gym.make("Pendulum-v1"))
        for n in (64, 256, 320, 512, 1024)
    }
    works["DQN, 4 x 84 x 84"] = ({"kind": "dqn", "hidden": [512], "batch_size": 32}, Frames)
    for name, work in works.items():
        cpu, gpu = (speed(*work, device) for device in ("cpu", "cuda"))
        print(
            f"{name}: {cpu:,.0f} on the CPU, {gpu:,.0f} on the GPU ({gpu / cpu:.2f}x)", flush=True
        )
