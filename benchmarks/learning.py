"""Whether the examples learn: the last policy must meet its target on 4 of 5 seeds.

    python benchmarks/learning.py [EXAMPLE...] [--jobs 2]

Settings are tuned on other seeds (`--seeds 100 101 102`), never on the 0 to 4 that are reported.
"""

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import runs

TARGETS = {
    "pendulum-ddpg": ("mean_return", -175),
    "pendulum-ddpg-per": ("mean_return", -175),
    "pendulum-td3": ("mean_return", -175),
    "pendulum-sac": ("mean_return", -175),
    "pendulum-ppo": ("mean_return", -200),
    "cartpole-ppo": ("mean_return", 475),
    "cartpole-twin": ("mean_return", 475),
    "cartpole-ppo-topk": ("mean_return", 475),
    "cartpole-dqn": ("mean_return", 475),
    "cartpole-dqn-pser": ("mean_return", 475),
    "acrobot-dqn": ("mean_return", -90),
    "taxi-dqn": ("mean_return", 7),
    "mountaincar-dqn": ("mean_return", -120),
    "mountaincar-ddpg": ("mean_return", 90),
    "bitflip-dqn-her": ("success_rate", 0.95),
    "lunarlander-dqn-pser": ("mean_return", 200),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", default=list(TARGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--set", action="append", default=[], dest="changes")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    options = parser.parse_args()

    print("| Example | Steps | Target | Score by seed | Met | Seconds |\n|---|---|---|---|---|---|")
    missed = False
    for example in options.examples:
        metric, target = TARGETS[example]

        def train(seed: int, example: str = example) -> dict:
            return runs.train(example, seed, options.out / f"{example}-{seed}", options.changes)

        with ThreadPoolExecutor(options.jobs) as pool:
            results = list(pool.map(train, options.seeds))
        scores = [result["eval"][metric] for result in results]
        met = sum(score >= target for score in scores)
        missed |= met < 0.8 * len(scores)
        print(
            f"| `{example}` | {results[0]['steps']:,} | {target} "
            f"| {', '.join(f'{score:.3g}' for score in scores)} | {met} of {len(scores)} "
            f"| {statistics.median(result['seconds'] for result in results):.0f} |",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
