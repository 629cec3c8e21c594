"""Recommenders with no settings, against the best of their own baselines.

python benchmarks/recommenders.py DATA [ranking others update]

DATA holds ml-latest-small/, movietweetings-10k/ and kuairand-pure/. The defaults were chosen with
seeds from 100 up, on copies of the logs that lack each user's last rows.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import runs
from generated_logs import LOGS

FILMS, MOST_SECONDS = "ml-latest-small/ratings.csv", 90
RANKINGS = [  # the log, the split, how many seeds, and the least ratio
    (FILMS, "leave_one_out", 5, 1.05),
    (FILMS, "users", 5, 1.08),
    ("movietweetings-10k/ratings.dat", "users", 5, 0.98),
    ("movietweetings-10k/ratings.dat", "leave_one_out", 5, 0.98),
    ("kuairand-pure/log.csv.gz", "users", 3, 0.98),
    *((name, "users", 3, 0.98) for name in LOGS),
]
OTHERS = "movies-frame", "movies-sequence", "movies-reinforce"


def train(out: Path, seed: int, spec: object, *changes: str) -> dict:
    """The score, with the CPU seconds of the whole command. The log is not in the cache."""
    options = [word for own in (*changes, "data.cache=false") for word in ("--set", own)]
    start = sum(os.times()[2:4])
    score = runs.rlbuf("train", spec, *options, "--seed", seed, "--out", out, "--overwrite")["eval"]
    return score | {"seconds": sum(os.times()[2:4]) - start}


def show(label: str, scores: list[dict]) -> tuple[float, float]:
    """Means over the seeds. Gives the ratio to the best baseline, and the most seconds."""
    ours, network = np.mean([(own["ndcg"], own["network"]["ndcg"]) for own in scores], 0)
    theirs, name = max(
        (np.mean([own["baselines"][name]["ndcg"] for own in scores]), name)
        for name in scores[0]["baselines"]
    )
    seconds = [own["seconds"] for own in scores]
    cells = f"{ours:.4f} | {network:.4f} | {theirs:.4f}, `{name}` | {ours / theirs:.2f}"
    print(f"| {label} | {len(scores)} | {cells} | {np.mean(seconds):.0f} s |", flush=True)
    return ours / theirs, max(seconds)


def ranking(data: Path, folder: Path) -> bool:
    met = []
    for name, split, seeds, least in RANKINGS:
        scores, log = [], folder / "log.csv" if name in LOGS else data / name
        for seed in range(seeds):
            if name in LOGS:
                LOGS[name](seed).write_csv(log)
            scores.append(train(folder / "run", seed, log, f"data.split={split}"))
        ratio, seconds = show(f"{name.partition('/')[0]}, `{split}`", scores)
        met.append(ratio >= least and (name != FILMS or seconds <= MOST_SECONDS))
    return all(met)


def others(data: Path, folder: Path) -> bool:
    """A named agent is blended too, and so should not lose either, unless it aims at rewards."""
    specs = {"agent: bc": (data / FILMS, "agent=bc")}
    specs |= {name: (name, f"data.path={data / FILMS}") for name in OTHERS}
    ratios = [
        show(f"`{label}`", [train(folder / "run", seed, *spec) for seed in range(3)])[0]
        for label, spec in specs.items()
    ]
    return min(ratios[:-1]) >= 0.98


def update(data: Path, folder: Path) -> bool:
    """Yesterday's log lacks the latest 5% of the rows."""
    rows, fresh, continued = pl.read_csv(data / FILMS), [], []
    rows.filter(pl.col("timestamp") <= rows["timestamp"].quantile(0.95)).write_csv(folder / "a.csv")
    for seed in range(3):
        train(folder / "before", seed, folder / "a.csv")
        fresh.append(train(folder / "run", seed, data / FILMS))
        continued.append(
            train(folder / "run", seed, data / FILMS, f"train.init_from={folder / 'before'}")
        )
    new, own = show("A new fit", fresh), show("An update", continued)
    return own[0] >= 0.97 * new[0] and own[1] < new[1]


def main(data: str, *names: str) -> int:
    parts = {part.__name__: part for part in (ranking, others, update)}
    print("| | Seeds | NDCG@10 | Its network | The best baseline | Ratio | CPU time |")
    with tempfile.TemporaryDirectory() as scratch:
        met = [parts[name](Path(data).resolve(), Path(scratch)) for name in names or parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
