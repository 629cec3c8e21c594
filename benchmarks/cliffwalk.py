"""The Blind Cliffwalk: how many one-row updates each sampler needs to learn the true values.

The buffer holds every action sequence once, in random order. The learner is a table that starts at
zero, with step size 1/4 and gamma 1 - 1/n. It is done when its mean squared error is under 1e-3.
"""

import argparse
import itertools
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

import rlbuf.envs  # noqa: F401
from rlbuf.buffers import Buffer

PRIORITIES = {"beta": 0, "eps": 1e-4}
SAMPLERS = {
    "uniform": {"kind": "uniform"},
    "prioritized, alpha 0.5": {"kind": "prioritized", "alpha": 0.5, **PRIORITIES},
    "pser, alpha 0.5": {"kind": "pser", "alpha": 0.5, "eta": 0.7, **PRIORITIES},
    "prioritized, alpha 1": {"kind": "prioritized", "alpha": 1, **PRIORITIES},
    "pser, alpha 1": {"kind": "pser", "alpha": 1, "eta": 0.7, **PRIORITIES},
    "pser, alpha 1, eta 0": {"kind": "pser", "alpha": 1, "eta": 0, **PRIORITIES},
}
# Medians at n = 10 from independent implementations, by where new rows start.
REFERENCE = {
    "eps": (28_200, 4_280, 3_370, 3_940, 1_980, 1_940),
    "max": (28_800, 3_760, 15_500, 2_860, 22_000, 2_480),
}
TOLERANCE = 1.5
PLOTTED = ("uniform", "prioritized, alpha 1", "pser, alpha 1", "pser, alpha 1, eta 0")


@cache
def episodes(n: int) -> list[list[tuple]]:
    env, played = gym.make("rlbuf/BlindCliffwalk-v0", n=n).unwrapped, []
    for path in itertools.product((0, 1), repeat=n):
        (state, _), rows = env.reset(), []
        for action in path:
            next_state, reward, terminated, _, _ = env.step(action)
            rows.append((state, action, reward, next_state, terminated))
            state = next_state
            if terminated:
                break
        played.append(rows)
    return played


def updates_needed(n: int, name: str, initial: str, seed: int) -> int:
    rng, gamma = np.random.default_rng([seed, initial == "max"]), 1 - 1 / n
    rows = [row for index in rng.permutation(2**n) for row in episodes(n)[index]]
    sampler = SAMPLERS[name] | ({} if name == "uniform" else {"initial": initial})
    buffer = Buffer(len(rows), sampler, gamma=gamma, seed=rng)
    buffer.extend(*map(np.array, zip(*rows, strict=True)), stream=0)

    truth = [[gamma ** (n - 1 - s) * (a == s % 2) for a in (0, 1)] for s in range(n)]
    table = [[0.0, 0.0] for _ in range(n)]
    squared_error, updates = float(np.square(truth).sum()), 0
    while squared_error / (2 * n) >= 1e-3:
        batch = buffer.sample(1)
        s, a = batch.obs.item(), batch.action.item()
        target = batch.reward.item() + batch.discount.item() * max(table[batch.next_obs.item()])
        error = target - table[s][a]
        squared_error -= (table[s][a] - truth[s][a]) ** 2
        table[s][a] += error / 4
        squared_error += (table[s][a] - truth[s][a]) ** 2
        if buffer.sampler.uses_errors:
            buffer.update(batch.ids, error)
        updates += 1
    return updates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=Path("docs/images/cliffwalk.png"))
    options = parser.parse_args()
    pool = ProcessPoolExecutor(options.jobs)

    @cache
    def median(n: int, name: str, initial: str) -> float:
        runs = 100 if n == 10 else 20
        jobs = [pool.submit(updates_needed, n, name, initial, seed) for seed in range(runs)]
        return statistics.median(job.result() for job in jobs)

    print(f"| New rows start at | {' | '.join(SAMPLERS)} |\n|{'---|' * (len(SAMPLERS) + 1)}")
    worst = 1.0
    for initial, references in REFERENCE.items():
        pairs = [
            (median(10, name, initial), r) for name, r in zip(SAMPLERS, references, strict=True)
        ]
        worst = max(worst, *(max(ours / r, r / ours) for ours, r in pairs))
        print(
            f"| `{initial}` | {' | '.join(f'{ours:,.0f} ({r:,})' for ours, r in pairs)} |",
            flush=True,
        )
    print(f"\nThe furthest median is a factor of {worst:.2f} from its reference (in brackets).")

    figure, sizes = Figure(figsize=(9, 3.6), layout="constrained"), (4, 6, 8, 10, 11)
    for axes, initial in zip(figure.subplots(1, 2, sharey=True), REFERENCE, strict=True):
        for name in PLOTTED:
            axes.semilogy(sizes, [median(n, name, initial) for n in sizes], "o-", label=name)
        axes.set(title=f"initial: {initial}", xlabel="states in the chain, n", xticks=sizes)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("updates to learn the values (median)")
    figure.axes[0].legend()
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.plot, dpi=100)
    pool.shutdown()
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
