"""The recommender examples on a real log, as means over seeds 0 to 2.

python benchmarks/recommenders.py ml-latest-small/ratings.csv [users leave_one_out others update]

Settings were tuned on the validation rows of seed 100. `update` needs MovieLens's columns.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import runs

SEEDS = range(3)
# The same networks and updates as movies-frame, with no critic.
CLONING = "agent={kind: bc, lr: 2e-3, lr_final: 0, hidden: [64], negatives: 512}"
OTHERS = {
    "`movies-frame`": ["movies-frame"],
    "`movies-frame` as `bc`": ["movies-frame", CLONING],
    "`movies-sequence`": ["movies-sequence"],
    "`movies-reinforce`": ["movies-reinforce"],
}
GOING_ON = "train.updates=25", "agent.lr=1e-3"


def train(out: Path, seed: int, example: str, *changes: str) -> dict:
    """The score, with the seconds of the whole command."""
    options, start = [word for own in changes for word in ("--set", own)], time.perf_counter()
    result = runs.rlbuf("train", example, *options, "--seed", seed, "--out", out, "--overwrite")
    return result["eval"] | {"seconds": time.perf_counter() - start, "training": result["seconds"]}


def show(label: str, scores: list[dict], names: str = "hit_rate ndcg reward_hit_rate") -> dict:
    means = {name: np.mean([own[name] for own in scores]) for name in names.split()}
    print(f"| {label} | {' | '.join(f'{own:.4f}' for own in means.values())} |", flush=True)
    return means


def ranking(log: str, split: str, folder: Path) -> bool:
    print(f"| Split by {split} | Hit rate@10 | NDCG@10 | Reward-weighted hit rate |")
    blended, plain, data = [], [], (f"data.path={log}", f"data.split={split}")
    for seed in SEEDS:
        blended.append(train(folder / "run", seed, "movies-attention", *data))
        plain.append(runs.rlbuf("eval", folder / "run", "--set", "data.blend=0"))
    own = show("`movies-attention`", blended)["ndcg"]
    show("The same weights, with `blend: 0`", plain)
    best = max(
        show(name, [score["baselines"][name] for score in blended])["ndcg"]
        for name in blended[0]["baselines"]
    )
    slowest = max(score["seconds"] for score in blended)
    leads = [np.round(score["lead"]["ndcg"]["interval"], 4).tolist() for score in blended]
    print(f"{own / best:.2f} times the best baseline, by {leads}; at most {slowest:.0f} s")
    return own >= 1.05 * best and slowest < 600


def others(log: str, folder: Path) -> bool:
    data = f"data.path={log}", "data.min_context=1"
    for label, spec in OTHERS.items():
        show(label, [train(folder / "run", seed, *spec, *data) for seed in SEEDS])
    return True


def update(log: str, folder: Path) -> bool:
    """Yesterday's log lacks the latest 5% of the rows."""
    rows = pl.read_csv(log)
    rows.filter(pl.col("timestamp") <= rows["timestamp"].quantile(0.95)).write_csv(folder / "a.csv")
    fresh, continued, spec = [], [], ("movies-attention", "data.split=leave_one_out")
    for seed in SEEDS:
        train(folder / "before", seed, *spec, f"data.path={folder / 'a.csv'}")
        today = *spec, f"data.path={log}", "data.cache=false"
        fresh.append(train(folder / "run", seed, *today))
        start = f"train.init_from={folder / 'before'}"
        continued.append(train(folder / "run", seed, *today, start, *GOING_ON))
    print("| | NDCG@10 | Seconds of the command | Seconds of training |")
    names = "ndcg seconds training"
    new, own = show("A new fit", fresh, names), show("Going on", continued, names)
    return own["ndcg"] >= 0.97 * new["ndcg"] and own["seconds"] <= new["seconds"] / 4


def main(log: str, *parts: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder, special = Path(scratch), {"others": others, "update": update}
        met = [
            special[part](log, folder) if part in special else ranking(log, part, folder)
            for part in parts or ("users", "leave_one_out", *special)
        ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
