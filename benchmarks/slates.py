"""The slate simulator: how much taste logs show, and agents against the best constant list.

python benchmarks/slates.py DATA    # with kuairand-pure/ and ml-latest-small/ in it

Fails unless, on the generated log and on ml-latest-small, taste predicts better and an agent leads
on each of 3 seeds.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import runs

from rlbuf.envs.collect.batched import BatchedGroup
from rlbuf.envs.collect.episodes import Memoryless, Purpose, episode_seed
from rlbuf.envs.collect.playing import play
from rlbuf.envs.factory import EnvFactory
from rlbuf.recsys.logs.frames import from_columns
from rlbuf.recsys.reading import LogFormat, read_log
from rlbuf.recsys.simulator import responses, slate_session, user_model
from rlbuf.recsys.simulator.taste_session import TasteSession

SEEDS, SESSIONS, EXAMPLES = range(3), 500, ("slate-ppo", "slate-ddpg")


def check_response_model(env: TasteSession) -> bool:
    """It must reach a click AUC of 0.71 and rates within 20%."""
    print("| Response | AUC | Predicted rate | Observed rate |\n|---|---|---|---|")
    good = env.model.scores["click"]["auc"] >= 0.71
    for name in ("click", "long_view", "like"):
        auc, predicted, observed = env.model.scores[name].values()
        good &= abs(predicted / observed - 1) <= 0.2
        print(f"| {name} | {auc:.4f} | {predicted:.4f} | {observed:.4f} |")
    return good


def check_taste(name: str, path: str | Path, **tables: Path) -> bool:
    """Gains over v1 on the held-out main responses. Where taste is refused, the best is forced."""
    own = TasteSession(path, **tables).user_model
    log = (
        from_columns(user_model.generate()) if path == "synthetic" else read_log(path, LogFormat())
    )
    rows = np.setdiff1d(log.by_time(), own.model.fitted)
    users, labels = log.user[rows], own.model.labels[rows, 0]

    def fit(sure: float) -> tuple[str | None, np.ndarray]:
        with mock.patch.object(responses, "SURE", sure):
            features = own.user_features, own.item_features
            model = responses.ResponseModel(log, features, 0.2, has_taste=True)
        return model.taste, model.chances(users, log.item[rows, None] + 1)[:, 0, 0]

    def figures(chances: np.ndarray, some: np.ndarray) -> np.ndarray:
        right = np.where(labels, chances, 1 - chances)[some].astype(float)
        return np.array(
            [np.log(right).mean(), responses.area_under_curve(chances[some], labels[some])]
        )

    source, ours = fit(responses.SURE if own.model.taste else 0)
    rng, (ids, owner) = np.random.default_rng(0), np.unique(users, return_inverse=True)
    counts = [np.ones(len(ids), int), *rng.multinomial(len(ids), [1 / len(ids)] * len(ids), 300)]
    samples = (np.repeat(np.arange(len(rows)), times[owner]) for times in counts)
    theirs = fit(1e9)[1]  # v1's model, on the same split
    gains = np.array([figures(ours, some) - figures(theirs, some) for some in samples])
    low, high = np.quantile(gains[1:], [0.025, 0.975], 0)
    cells = [f"{gains[0, n]:.4f} ({low[n]:.4f} to {high[n]:.4f})" for n in range(2)]
    print(f"| {name} | {source}{', refused' * (not own.model.taste)} | {' | '.join(cells)} |")
    return low.min() > 0


def first_unseen(order: np.ndarray, past: np.ndarray, count: int) -> np.ndarray:
    is_seen = (order[None, :, None] == past[:, None]).any(2)
    return order[np.argsort(is_seen, 1, kind="stable")[:, :count]]


def best_list(env: TasteSession, trials: int = 600) -> np.ndarray:
    """The `constant` baseline's list, improved by swaps. It is judged on expected responses."""
    rng = np.random.default_rng(1)
    users = rng.choice(env.user_model.visitors, 500)
    start = env.user_model.past(users, env.history)[0]

    def worth(order: np.ndarray) -> float:
        past, patience, total = start, np.full(len(users), env.patience), 0.0
        for _ in range(env.steps):
            slates = first_unseen(order, past, env.slate_size)
            chances, boredom = env.reactions(users, past, slates)
            cost = slate_session.MISS_COST * (1 - chances[..., 0].mean(1))
            cost += slate_session.BOREDOM_COST * boredom.mean(1)
            total += (chances @ env.weights).sum(1) @ (patience / cost + 0.5).clip(0, 1)
            past, patience = np.hstack([past, slates])[:, -env.history :], patience - cost
        return total

    order = np.argsort(-env._ranks, kind="stable")[: env.history + env.slate_size]
    rivals, most = 1 + np.argsort(-env._worth(users).mean(0)[1:])[:40], worth(order)
    for _ in range(trials):
        other, place, item = order.copy(), rng.integers(len(order)), rng.choice(rivals)
        other[order == item], other[place] = order[place], item
        if (found := worth(other)) > most:
            order, most = other, found
    return order


def check_agents(log: str | Path) -> bool:
    """Every policy meets the same users with the same luck."""
    env, returns, leads = TasteSession(log), {}, []
    group = BatchedGroup(EnvFactory("rlbuf/SlateSession-v2", {"log": log}), SESSIONS)
    order, rng = best_list(env), np.random.default_rng(0)
    policies = env.baselines() | {
        "searched": lambda obs, _: first_unseen(
            order, obs["user_history"]["history"], env.slate_size
        )
    }
    for seed in SEEDS:
        seeds = [episode_seed(seed, Purpose.TEST, 0, number) for number in range(SESSIONS)]
        for name, policy in policies.items():
            played = play(group, Memoryless(lambda obs, own=policy: own(obs, rng)), seeds)
            returns.setdefault(name, []).append([episode.total_reward for episode in played])
        for name in EXAMPLES:
            options = "--set", f"env.kwargs.log={log}", "--out", "runs/slates", "--overwrite"
            options += tuple(word for own in runs.plain(name) for word in ("--set", own))
            score = runs.rlbuf("train", name, "--seed", seed, *options)["eval"]
            paired = score["baselines"]["constant"]["mean_return"], np.mean(returns["constant"][-1])
            assert np.isclose(*paired), "these are not the sessions of the run's own evaluation"
            returns.setdefault(name, []).append(score["returns"])
    rival = max("constant", "searched", key=lambda name: np.mean(returns[name]))
    print(f"\n| Policy | Return by seed | Lead over `{rival}`, with 95% margins |\n|---|---|---|")
    for name, own in returns.items():
        gaps = np.array(own) - returns[rival]
        means, margins = gaps.mean(1), 1.96 * gaps.std(1, ddof=1) / SESSIONS**0.5
        lead = ", ".join(f"{a:.1f} ± {b:.1f}" for a, b in zip(means, margins, strict=True))
        print(
            f"| `{name}` | {', '.join(f'{x:.1f}' for x in np.mean(own, 1))} | {lead} |", flush=True
        )
        leads.append(name in EXAMPLES and (means > margins).all())
    return any(leads)


def check_logs(data: Path) -> bool:
    videos, films = data / "kuairand-pure", data / "ml-latest-small"
    tables = {"user_features": videos / "users.csv.gz", "item_features": videos / "videos.csv.gz"}
    good = check_response_model(TasteSession(videos / "log.csv.gz", **tables))
    print("\n| Log | Taste | Gain in log loss | Gain in AUC |\n|---|---|---|---|")
    good &= check_taste("Generated", "synthetic")
    check_taste("KuaiRand-Pure", videos / "log.csv.gz")
    check_taste("with both tables", videos / "log.csv.gz", **tables)
    good &= check_taste("ml-latest-small", films / "ratings.csv")
    check_taste("with `movies.csv`", films / "ratings.csv", item_features=films / "movies.csv")
    return good


def main(data: Path) -> int:
    good = check_logs(data) & check_agents("synthetic")
    good &= check_agents(data / "ml-latest-small/ratings.csv")
    check_agents(data / "kuairand-pure/log.csv.gz")
    return int(not good)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
