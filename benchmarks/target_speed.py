"""Time to a score: our examples beside RL Zoo's settings, each run a process of its own."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from timing import OURS, Comparison

SEEDS = range(5)
TASKS = {
    "CartPole": (475, {OURS: "cartpole-ppo", "Stable-Baselines3 PPO": "cartpole-ppo"}),
    "Pendulum": (
        -175,
        {
            OURS: "pendulum-ddpg",
            "Stable-Baselines3 PPO": "pendulum-ppo",
            "Stable-Baselines3 SAC": "pendulum-sac",
        },
    ),
}


def seconds(contender: str, settings: str, seed: int, target: float) -> tuple[float, float]:
    """Of training, and of the whole process. Neither counts evaluation."""
    script = Path(__file__).with_name("target.py" if contender == OURS else "peer.py")
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, script, settings, str(seed), str(target)])
    whole, result = time.perf_counter() - began, json.loads(output)
    return (result["training"], whole - result["checking"]) if result["met"] else (math.inf,) * 2


def comparisons() -> Iterator[Comparison]:
    for task, (target, contenders) in TASKS.items():
        seconds(OURS, contenders[OURS], 100, -math.inf)  # so that the kernels are cached
        rounds = [
            {name: seconds(name, settings, seed, target) for name, settings in contenders.items()}
            for seed in SEEDS
        ]
        for index, (what, floor) in enumerate([("training", 4), ("whole process", 1.5)]):
            times = {name: [one[name][index] for one in rounds] for name in contenders}
            yield Comparison(f"To {target} on {task}, {what}", "run", floor, times)
