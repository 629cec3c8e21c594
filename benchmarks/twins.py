"""The twins' scores beside the originals', and the speed of the manual's own compiled env.

Each agent is trained and scored on its own env, with the same settings and seeds.
"""

import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from rlbuf.training import train

SEEDS = range(4)
PPO = {
    "kind": "ppo",
    "rollout_steps": 128,
    "batch_size": 256,
    "lr": 1e-3,
    "lr_final": 0,
    "novelty": 0,
}
TASKS = {  # the agent, and the steps
    "CartPole-v1": (PPO, 80_000),
    "Pendulum-v1": (PPO | {"gamma": 0.9}, 150_000),
    "Acrobot-v1": (PPO, 80_000),
    "MountainCar-v0": (PPO | {"gae_lambda": 0.98, "rollout_steps": 16, "epochs": 4}, 300_000),
    "MountainCarContinuous-v0": (PPO | {"std": 3, "gamma": 0.999}, 100_000),
}


def run(env: dict, agent: dict, steps: int, seed: int, folder: Path) -> dict:
    spec = {"env": env | {"num_envs": 16, "normalize": True}, "agent": agent, "seed": seed}
    spec |= {
        "train": {"steps": steps},
        "eval": {"episodes": 30, "every": 0},
        "log": {"every": steps},
    }
    return train(spec, out=folder / "run", overwrite=True)


def scores(folder: Path) -> bool:
    print("| Env | The twin, by seed | The original |\n|---|---|---|")
    are_alike = True
    for name, task in TASKS.items():
        ours, theirs = (
            np.array(
                [run({"id": own}, *task, seed, folder)["eval"]["mean_return"] for seed in SEEDS]
            )
            for own in (f"rlbuf/{name}", name)
        )
        noise = np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / len(SEEDS))
        are_alike &= abs(ours.mean() - theirs.mean()) <= 2.45 * noise + 0.01 * abs(theirs.mean())
        cells = (", ".join(f"{score:.0f}" for score in own) for own in (ours, theirs))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return are_alike


def own_env(folder: Path) -> bool:
    page = (Path(__file__).parents[1] / "docs" / "compiled-envs.md").read_text()
    (folder / "crane.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    envs = {"entry_point": f"{folder / 'crane.py'}:Crane"}, {"id": "rlbuf/Pendulum-v1"}
    rounds = [
        [run(env, PPO | {"epochs": 4}, 10**6, 0, folder)["seconds"] for env in envs]
        for _ in range(3)
    ]
    crane, twin = np.min(rounds, 0)
    print(f"A step takes {crane:.2f} µs on the crane, and {twin:.2f} µs on the Pendulum twin")
    return crane <= 1.25 * twin


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        sys.exit(int(not all([scores(Path(scratch)), own_env(Path(scratch))])))
