"""The worker and its examples against known answers, over seeds 0 to 4."""

import sys
import time
from pathlib import Path

import numpy as np
import runs

from rlbuf_cli import Worker

OUT = Path("runs/workers")
SEEDS = range(5)
WORTHS = np.linspace(1, 5, 81)


def train(example: str, seed: int) -> tuple[Path, dict, float]:
    start, out = time.perf_counter(), OUT / f"{example}-{seed}"
    result = runs.rlbuf("train", example, "--seed", seed, "--out", out, "--overwrite")
    return out, result["eval"], time.perf_counter() - start


def shares(worker: Worker, unit: float) -> np.ndarray:
    """Its demands, as shares of worths from 1 to 5 units."""
    return np.array([worker.demand([v], explore=False) / v for v in WORTHS * unit])


def share_of_best(worker: Worker, unit: float) -> float:
    """What it can expect to earn, against a rival who asks a uniform share."""
    asked = shares(worker, unit)
    return float(np.sum(WORTHS * asked * np.maximum(1 - asked, 0)) / np.sum(WORTHS / 4))


def priced(seed: int, unit: float, band: tuple[float, float] | None = None) -> Worker:
    """After 5,000 tasks: priced by itself, or logged at prices in this band of shares."""
    worker, rng = Worker(1, high=5 * unit, seed=seed), np.random.default_rng(seed)
    for worth in rng.uniform(1, 5, 5000) * unit:
        price = worth * rng.uniform(*band) if band else worker.demand([worth])
        worker.report([worth], price, price * (price < worth * rng.random()))
        worker.learn(0 if band else 1)
    worker.learn(3000 if band else 0)
    return worker


def pricing() -> None:
    print("| Prices | Unit | Share of the best earnings, by seed | Demands, of the worth |")
    print("|---|---|---|---|")
    for band, unit in ((None, 1e3), (None, 1e-3), ((0.4, 0.6), 1e3), ((0.05, 0.95), 1e3)):
        workers = [priced(seed, unit, band) for seed in SEEDS]
        earned = ", ".join(f"{share_of_best(worker, unit):.1%}" for worker in workers)
        asked = np.array([shares(worker, unit) for worker in workers])
        row = f"{earned} | {asked.min():.0%} to {asked.max():.0%}"
        print(f"| {band or 'Its own'} | {unit:g} | {row} |", flush=True)
    print()


def main() -> int:
    pricing()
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
