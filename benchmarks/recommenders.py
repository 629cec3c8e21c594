"""The recommender examples on a real log, as means over seeds 0 to 2.

python benchmarks/recommenders.py ml-latest-small/ratings.csv
"""

import sys
import time

import numpy as np
import runs

# The same networks and updates as movies-frame, with no critic.
CLONING = "agent={kind: bc, lr: 2e-3, lr_final: 0, hidden: [64], negatives: 512}"
VARIANTS = {
    "`movies-frame`": ["movies-frame"],
    "`movies-frame` as `bc`": ["movies-frame", "--set", CLONING],
    "`movies-sequence`": ["movies-sequence"],
}


def main(log: str) -> int:
    print("| Scorer | Hit rate@10 | NDCG@10 | Times popular | Times item-kNN | Slowest run |")
    print("|---|---|---|---|---|---|")
    missed = False
    for label, arguments in VARIANTS.items():
        scores, slowest = [], 0.0
        for seed in range(3):
            start = time.perf_counter()
            options = ("--set", f"data.path={log}", "--seed", seed, "--out", "runs/recommender")
            result = runs.rlbuf("train", *arguments, *options, "--overwrite")["eval"]
            slowest = max(slowest, time.perf_counter() - start)
            scorers = (result, *(result["baselines"][name] for name in ("popular", "item_knn")))
            scores.append([[scorer["hit_rate"], scorer["ndcg"]] for scorer in scorers])
        own, popular, knn = np.mean(scores, 0)
        missed |= own[0] < max(2.5 * popular[0], 0.9 * knn[0]) or slowest > 180
        ratios = f"{own[0] / popular[0]:.2f} | {own[0] / knn[0]:.2f}"
        print(f"| {label} | {own[0]:.4f} | {own[1]:.4f} | {ratios} | {slowest:.0f} s |", flush=True)
    for label, (hit_rate, ndcg) in (("Item-kNN", knn), ("Popular", popular)):
        print(f"| {label} | {hit_rate:.4f} | {ndcg:.4f} | | | |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
