"""What exact weights cost: each default beside its paper's rule, on the same seeds.

    python benchmarks/samplers.py [PART...]

The defaults were tuned on seeds from 100 up. `td7` needs gymnasium[mujoco].
"""

import argparse
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from replay import show
from runs import plain

from rlbuf.training import train


def measure(
    example: str,
    rivals: Mapping[str, Sequence[str]],
    shared: Sequence[str],
    seeds: int,
    figure: Callable[[dict[str, Any]], float],
) -> None:
    for label, changes in rivals.items():
        values = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                settings = [*plain(example), *shared, *changes, f"seed={seed}"]
                values.append(figure(train(example, out=f"{folder}/run", changes=settings)))
        show(label, values)


def sparse() -> None:
    """The steps until 90% of the validation episodes succeed, or else the run's length."""
    longer = "train.steps=360000", f"agent.explore_fraction={0.1 / 3}"
    rivals = {
        "pser": [],
        "prioritized": ["buffer.sampler=prioritized"],
        "prioritized, the paper's": ["buffer.sampler={kind: prioritized, beta: 0.4}"],
        "uniform": ["buffer.sampler=uniform", "agent={lr: 1e-3, max_grad_norm: 10}", *longer],
    }
    measure("sparse-pser", rivals, ["train.stop_at=0.9"], 10, lambda result: result["steps"])


def td7() -> None:
    """The return early in learning, where a slower rule would show."""
    rivals = {"td7": ["buffer.sampler.correct=true"], "td7, the paper's": []}
    for env, steps, warmup, seeds in (
        ("Pendulum-v1", 5000, 1000, 5),
        ("HalfCheetah-v5", 15000, 5000, 4),
    ):
        print(env)
        shared = f"env={env}", f"train={{steps: {steps}, warmup_steps: {warmup}}}", "eval.every=0"
        measure("cheetah-td7", rivals, shared, seeds, lambda result: result["eval"]["mean_return"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sparse, td7)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()
