"""The worker's examples against their known answers, over seeds 0 to 4."""

import sys
import time
from pathlib import Path

import numpy as np
import runs

from rlbuf_cli import Worker

OUT = Path("runs/workers")
SEEDS = range(5)


def train(example: str, seed: int) -> tuple[Path, dict, float]:
    start, out = time.perf_counter(), OUT / f"{example}-{seed}"
    result = runs.rlbuf("train", example, "--seed", seed, "--out", out, "--overwrite")
    return out, result["eval"], time.perf_counter() - start


def main() -> int:
    print(
        "| Seed | Duel: worst miss of half the payoff | Earns | The best demand earns | Seconds |"
    )
    print("|---|---|---|---|---|")
    good_duels = 0
    for seed in SEEDS:
        run, score, seconds = train("duel-worker", seed)
        worker, best = Worker.load(run), score["baselines"]["best_demand"]["mean_return"]
        miss = max(abs(worker.demand([v], explore=False) - v / 2) for v in np.linspace(0.2, 1, 81))
        good_duels += miss <= 0.05 and score["mean_return"] >= 0.95 * best and seconds < 60
        row = f"{miss:.3f} | {score['mean_return']:.4f} | {best:.4f} | {seconds:.0f}"
        print(f"| {seed} | {row} |", flush=True)

    print(
        "\n| Seed | Market: the worker | Best constant price | Random prices |\n|---|---|---|---|"
    )
    good_markets = 0
    for seed in SEEDS:
        _, score, _ = train("market-worker", seed)
        others = [score["baselines"][name]["mean_return"] for name in ("best_constant", "random")]
        good_markets += score["mean_return"] > others[0]
        row = " | ".join(f"{value:.2f}" for value in (score["mean_return"], *others))
        print(f"| {seed} | {row} |", flush=True)

    _, score, _ = train("market-workers", 0)
    print(f"\nmarket-workers, seed 0: the learners earn {np.round(score['seat_returns'], 2)}")
    print(f"Together they would earn {score['baselines']['random']['mean_return']:.2f} at random")
    return int(min(good_duels, good_markets) < 4)


if __name__ == "__main__":
    sys.exit(main())
