"""A generated log in which the best next click is not the best for the session.

Each user likes one topic. Bait is clicked more than other items, and a click on it often ends the
session. Policies are scored in the same world, by the clicks of a session.
"""

import statistics
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from rlbuf.recsys.recommender import Pasts
from rlbuf.training import train
from rlbuf.training.run.loader import reopened

ITEMS, TOPICS, STEPS, SESSIONS = 200, 10, 30, 20_000
TOPIC, IS_BAIT = np.arange(ITEMS) % TOPICS, np.arange(ITEMS) < 0.3 * ITEMS
CLICKS = np.where(
    np.arange(TOPICS)[:, None] == TOPIC, np.where(IS_BAIT, 0.8, 0.55), np.where(IS_BAIT, 0.2, 0.1)
)
LOGGING = CLICKS**2 / (CLICKS**2).sum(1, keepdims=True)
AGENTS = {
    "`bc`": "kind: bc",
    "`reinforce`, `gamma: 0`": "kind: reinforce, gamma: 0",
    "`reinforce`": "kind: reinforce",
    "`reinforce`, fitted propensities": "kind: reinforce, fit_propensities: true",
    "`ddpg`, `bc_weight: 0.1`": "kind: ddpg, gamma: 0.9, bc_weight: 0.1",
}


def play(policy, seed: int) -> pl.DataFrame:
    """A session opens with a click on the user's topic, which is not counted."""
    rng = np.random.default_rng(seed)
    user, topic = np.arange(SESSIONS), rng.integers(TOPICS, size=SESSIONS)
    items = (topic + TOPICS * rng.integers(ITEMS // TOPICS, size=SESSIONS))[:, None]
    clicks, rows = np.ones(items.shape, bool), []
    for step in range(STEPS + 1):
        item, click = items[:, -1], clicks[:, -1]
        columns = {"user": user, "item": item, "click": 1 * click, "time": step}
        rows.append(pl.DataFrame(columns | {"propensity": LOGGING[topic, item]}))
        leaving = np.where(click, np.where(IS_BAIT[item], 0.35, 0.05), 0.1) * (step > 0)
        stays = rng.random(len(user)) >= leaving
        user, topic, items, clicks = user[stays], topic[stays], items[stays], clicks[stays]
        if not len(user):
            break
        item = policy(topic, items, clicks, rng)
        items = np.column_stack([items, item])
        clicks = np.column_stack([clicks, rng.random(len(user)) < CLICKS[topic, item]])
    return pl.concat(rows)


def logging(topic, items, clicks, rng):
    return (LOGGING.cumsum(1)[topic, :-1] < rng.random((len(topic), 1))).sum(1)


def true_return(policy, seed: int) -> float:
    return play(policy, 1000 + seed)["click"].sum() / SESSIONS - 1


def return_of(run: Path, seed: int) -> float:
    with reopened(run, [], False) as trained:
        recommender = trained.task.recommender(trained.team.policy)
        numbers = recommender.items.rows_of(np.arange(ITEMS).astype(str))

        def policy(topic, items, clicks, rng):
            lists = recommender.recommend(Pasts.of_rows(numbers[items], np.asarray(clicks)), 1)
            best = np.concatenate([own[:, 0] for own, _ in lists])
            return recommender.items.ids[best].astype(int)

        return true_return(policy, seed)


def main(folder: Path, seeds: list[int]) -> int:
    returns = {"The logging policy": [true_return(logging, seed) for seed in seeds]}
    data = {"path": str(folder / "log.csv"), "cache": False}
    for seed in seeds:
        play(logging, seed).write_csv(data["path"])
        for name, agent in AGENTS.items():
            changes = [f"agent={{{agent}, hidden: [64], lr: 3e-3, lr_final: 0}}"]
            spec = {"data": data, "seed": seed, "train": {"updates": 2000}}
            train(spec, out=folder / "run", changes=changes, overwrite=True)
            returns.setdefault(name, []).append(return_of(folder / "run", seed))
    returns["The best possible"] = [
        true_return(lambda topic, *_: ITEMS - TOPICS + topic, seed) for seed in seeds
    ]
    means = {name: statistics.mean(own) for name, own in returns.items()}
    for name, mean in means.items():
        print(f"| {name} | {mean:.2f} | {mean / means['`bc`']:.2f} |")
    return int(means["`reinforce`"] < 1.15 * means["`bc`"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        sys.exit(main(Path(scratch), list(map(int, sys.argv[1:])) or [0, 1, 2]))
