"""What the agents and samplers make of each row. Every figure is from `rlbuf compare`.

    python benchmarks/replay.py [PART...] [--jobs 2] [--out DIR]

Settings, and each rival's learning rate, were tuned on seeds from 100 up. Finished runs are reused.
`cheetah` needs gymnasium[mujoco], and `minatar` the package of that name.
"""

import argparse
import math
from pathlib import Path

import runs

from rlbuf.training.studies import statistics

PLAIN_DQN = (
    "agent={quantiles: 1, layer_norm: false, loss: huber, lr: 1.5e-3}",
    "buffer={n_step: 1, sampler: uniform}",
)


def show(label: str, values: list[float]) -> None:
    low, high = statistics.interval(values)
    each = ", ".join(f"{value:,.5g}" for value in values)
    print(f"| {label} | {statistics.iqm(values):,.5g} ({low:,.5g} to {high:,.5g}) | {each} |")


def compare(label: str, example: str, seeds: int, *changes: str) -> list[list[dict]]:
    """Shows the scores, and returns each run's metrics."""
    settings = [word for change in changes for word in ("--set", change)]
    out = OPTIONS.out / "".join(filter(str.isalnum, f"{example}{label}"))
    command = "compare", example, "--seeds", seeds, "--jobs", OPTIONS.jobs, "--out", out
    (variant,) = runs.rlbuf(*command, *settings)["variants"]
    show(f"{label} ({variant['seconds']:.0f} s, area {variant['auc']:.4g})", variant["scores"])
    return [runs.metrics(Path(run)) for run in variant["runs"]]


def until(lines: list[dict], key: str, target: float, clock: str) -> float:
    return next((line[clock] for line in lines if line.get(key, -math.inf) >= target), math.inf)


def cheetah() -> None:
    rivals = {"td7": [], "sac": ["agent={kind: sac, hidden: [64, 64], lr: 1e-3}"]}
    for label, changes in rivals.items():
        each = compare(label, "cheetah-td7", 3, "eval.every=5000", *changes)
        seconds = [until(lines, "eval/mean_return", 5000, "time/seconds") for lines in each]
        print(f"Seconds to 5,000: {', '.join(f'{own:.0f}' for own in seconds)}")


def minatar() -> None:
    for game in ("breakout", "space_invaders"):
        compare(game, "minatar-dqn", 3, f"env.kwargs.game={game}")
        compare(f"{game}, plain", "minatar-dqn", 3, f"env.kwargs.game={game}", *PLAIN_DQN)


def sparse() -> None:
    """A run stops once it solves 90% of its validation episodes, or else counts as its length."""
    rivals = {
        "pser": [],
        "prioritized": ["buffer.sampler=prioritized"],
        "uniform": ["buffer.sampler=uniform", "agent.lr=1e-3"],
    }
    longer = "train={steps: 360_000, stop_at: 0.9}", f"agent.explore_fraction={0.1 / 3}"
    for label, changes in rivals.items():
        each = compare(label, "sparse-pser", 10, *longer, *changes)
        show("steps", [lines[-1]["step"] for lines in each])


def imitation() -> None:
    plain = "agent.self_imitation=false"
    rivals = {"self_imitation": [], "uniform": [plain], "top_k": [plain, "buffer.sampler=top_k"]}
    slippery = "env={id: FrozenLake-v1, kwargs: {is_slippery: true}}", "eval.episodes=200"
    for task, own in {"sparse": (), "risky": (*slippery, "train.steps=60000")}.items():
        for label, changes in rivals.items():
            compare(f"{task}, {label}", "sparse-ppo-imitation", 10, *own, *changes)


def precoding() -> None:
    compare("4 x 4", "precoding-ppo-crowded", 3)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cheetah, minatar, sparse, imitation, precoding)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/replay"))
    OPTIONS = parser.parse_args()
    for name in OPTIONS.parts:
        parts[name]()
