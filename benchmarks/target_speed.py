"""Time to a score: our examples beside RL Zoo's settings, each run a process of its own."""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import runs
from timing import OURS, Comparison

SEEDS = range(5)
TWIN = "rlbuf train on the twin"
TASKS = {
    "CartPole": (
        475,
        {OURS: "cartpole-ppo", TWIN: "cartpole-twin", "Stable-Baselines3 PPO": "cartpole-ppo"},
    ),
    "Pendulum": (
        -175,
        {
            OURS: "pendulum-ddpg",
            "Stable-Baselines3 PPO": "pendulum-ppo",
            "Stable-Baselines3 SAC": "pendulum-sac",
        },
    ),
}


def by_command(example: str, seed: int, target: float) -> float:
    """The very command that a user would give. Its evaluations count too."""
    changes = f"train.stop_at={target}", "eval={every: 2000, episodes: 20}", "env.normalize=false"
    with tempfile.TemporaryDirectory() as folder:
        options, began = [word for own in changes for word in ("--set", own)], time.perf_counter()
        result = runs.rlbuf("train", example, "--seed", seed, "--out", folder, *options)
        return time.perf_counter() - began if result["stopped_early"] else math.inf


def seconds(contender: str, settings: str, seed: int, target: float) -> tuple[float, float]:
    """Of training, and of the whole process. Neither counts evaluation."""
    if contender == TWIN:
        return (by_command(settings, seed, target),) * 2
    script = Path(__file__).with_name("target.py" if contender == OURS else "peer.py")
    command = [sys.executable, script, settings, str(seed), str(target)]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    whole = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"{contender} failed on {settings}:\n{done.stderr}")
    result = json.loads(done.stdout)
    return (result["training"], whole - result["checking"]) if result["met"] else (math.inf,) * 2


def comparisons() -> Iterator[Comparison]:
    for task, (target, contenders) in TASKS.items():
        for name in contenders.keys() & {OURS, TWIN}:
            seconds(name, contenders[name], 100, target)  # so that the kernels are cached
        rounds = [
            {name: seconds(name, settings, seed, target) for name, settings in contenders.items()}
            for seed in SEEDS
        ]
        training, whole = (
            {name: [one[name][index] for one in rounds] for name in contenders} for index in (0, 1)
        )
        training.pop(TWIN, None)
        twin = whole.pop(TWIN, None)
        yield Comparison(f"To {target} on {task}, training", "run", 4, training)
        yield Comparison(f"To {target} on {task}, whole process", "run", 1.5, whole)
        if twin:
            title = f"`rlbuf train` to {target} on the {task} twin, whole process"
            yield Comparison(title, "run", 4, whole | {OURS: twin})
