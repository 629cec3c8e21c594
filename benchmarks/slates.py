"""The slate examples on KuaiRand-Pure, over seeds 0 to 2. Fails unless one beats the constant list.

python benchmarks/slates.py FOLDER    # with log.csv.gz, users.csv.gz and videos.csv.gz
"""

import sys
from pathlib import Path

import numpy as np
import runs

from rlbuf.recsys.simulator.slate_session import SlateSession

FIGURES = ("mean_return", "mean_length", "coverage", "diversity")


def check_response_model(folder: Path) -> bool:
    """With both feature tables, it must reach a click AUC of 0.71 and rates within 20%."""
    log, tables = folder / "log.csv.gz", (folder / "users.csv.gz", folder / "videos.csv.gz")
    bare, full = SlateSession(log).model.scores, SlateSession(log, *tables).model.scores
    print("| Response | AUC | AUC with the feature tables | Predicted rate | Observed rate |")
    print("|---|---|---|---|---|")
    good = full["click"]["auc"] >= 0.71
    for name in ("click", "long_view", "like"):
        auc, predicted, observed = full[name].values()
        good &= abs(predicted / observed - 1) <= 0.2
        print(
            f"| {name} | {bare[name]['auc']:.4f} | {auc:.4f} | {predicted:.4f} | {observed:.4f} |"
        )
    return good


def main(folder: Path) -> int:
    good, scores = check_response_model(folder), {}
    for example in ("slate-ppo", "slate-ddpg"):
        options = ("--set", f"env.kwargs.log={folder / 'log.csv.gz'}", "--out", "runs/slates")
        results = [
            runs.rlbuf("train", example, "--seed", seed, *options, "--overwrite")["eval"]
            for seed in range(3)
        ]
        scores[f"`{example}`"] = results
    scores |= {name: [r["baselines"][name] for r in results] for name in results[0]["baselines"]}
    print("\n| Policy | Return by seed | Depth | Coverage | Diversity |\n|---|---|---|---|---|")
    for name, seeds in scores.items():
        _, depth, coverage, diversity = np.mean([[own[key] for key in FIGURES] for own in seeds], 0)
        returns = ", ".join(f"{own['mean_return']:.1f}" for own in seeds)
        print(f"| {name} | {returns} | {depth:.1f} | {coverage:.3f} | {diversity:.2f} |")
    means = {name: np.mean([own["mean_return"] for own in seeds]) for name, seeds in scores.items()}
    best = max(means["`slate-ppo`"], means["`slate-ddpg`"])
    return int(not good or best <= max(means["greedy"], means["constant"]))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
