"""Games with no settings but `train.minutes`: the median of three seeds must meet each target.

    python benchmarks/games.py [connect_four spread tictactoe cost] [--jobs 2] [--share 0.5]

`--share` is that of the minutes allowed. Settings are tuned on other seeds (`--seeds 100`).
"""

import argparse
import functools
import itertools
import statistics
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import runs
from pettingzoo import AECEnv, ParallelEnv

from rlbuf.envs.factory import find_entry_point
from rlbuf.training import load_policy, train

GAMES = {
    "tictactoe": ("pettingzoo.classic.tictactoe_v3:env", 2),
    "connect_four": ("pettingzoo.classic.connect_four_v3:env", 10),
    "spread": ("mpe2.simple_spread_v4:parallel_env", 10),
}
TARGETS = {  # a figure's least, or with a minus sign its most
    "tictactoe": {"won": 0.85, "-lost": 0.01, "-lost to perfect play": 0.05},
    "connect_four": {"won": 0.95, "won against a blocker": 0.6},
    "spread": {"mean return": -15},
}
LINES = [*np.arange(9).reshape(3, 3), *np.arange(9).reshape(3, 3).T, [0, 4, 8], [2, 4, 6]]


@functools.cache
def worth(own: frozenset, other: frozenset) -> int:
    """Of tic-tac-toe, to the player that is to move."""
    if any(other.issuperset(line) for line in LINES):
        return -1
    return max((-worth(other, own | {at}) for at in set(range(9)) - own - other), default=0)


def perfect(obs: dict) -> list[int]:
    own, other = (frozenset(np.flatnonzero(obs["observation"][..., k]).tolist()) for k in (0, 1))
    free = np.flatnonzero(obs["action_mask"]).tolist()
    return [at for at in free if -worth(other, own | {at}) == worth(own, other)]


def blocker(obs: dict) -> list[int]:
    """It takes a win, or else blocks one."""
    board, free = obs["observation"], np.flatnonzero(obs["action_mask"]).tolist()

    def wins(plane: int, column: int) -> bool:
        row, pieces = 5 - board[:, column].sum(), np.pad(board[..., plane], 4)

        def run(down: int, right: int) -> int:
            cells = (pieces[4 + row + k * down, 4 + column + k * right] for k in (1, 2, 3))
            return len(list(itertools.takewhile(bool, cells)))

        return any(
            run(*way) + run(-way[0], -way[1]) >= 3 for way in [(0, 1), (1, 0), (1, 1), (1, -1)]
        )

    return [at for at in free if wins(0, at)] or [at for at in free if wins(1, at)] or free


def outcomes(run: Path, game: str, rival, games: int = 400) -> np.ndarray:
    """The policy's rewards, from each seat in turn. The rival draws among its best moves."""
    env, policy, rng = (
        find_entry_point(GAMES[game][0])(),
        load_policy(run),
        np.random.default_rng(0),
    )
    paid = np.zeros(games)
    for number in range(games):
        env.reset(seed=number)
        for name in env.agent_iter():
            (obs, reward, *ends, _), is_ours = env.last(), name == env.possible_agents[number % 2]
            paid[number] += reward * is_ours
            env.step(None if any(ends) else policy(obs) if is_ours else rng.choice(rival(obs)))
    return paid


def measured(game: str, seed: int, options: argparse.Namespace) -> dict[str, float]:
    (env, minutes), run = GAMES[game], options.out / f"{game}-{seed}"
    changes = [f"train.minutes={minutes * options.share}", *options.changes]
    words = [word for change in changes for word in ("--set", change)]
    facts = runs.rlbuf("train", env, "--seed", seed, "--out", run, "--overwrite", *words)
    found = {"seconds": facts["seconds"], "steps": facts["steps"]}
    scoring = "eval", run, "--trust", "--seed", 10_000 + seed
    if game == "spread":
        return found | {"mean return": runs.rlbuf(*scoring, "--episodes", 200)["mean_return"]}
    score = runs.rlbuf(*scoring, "--episodes", 2000, "--against", "random")
    found |= {"won": score["win_rate"], "lost": score["loss_rate"]}
    if game == "tictactoe":
        return found | {"lost to perfect play": np.mean(outcomes(run, game, perfect) < 0)}
    return found | {"won against a blocker": np.mean(outcomes(run, game, blocker) > 0)}


SEEN, TAKEN, OBS = gym.spaces.Box(-1, 1, (8,)), gym.spaces.Discrete(4), np.zeros(8, np.float32)


class Alone(gym.Env):
    """These three cost next to nothing, and each player's episodes have 25 steps."""

    observation_space, action_space = SEEN, TAKEN

    def reset(self, seed=None, options=None):
        self.left = 25
        return OBS, {}

    def step(self, action):
        self.left -= 1
        return OBS, float(action), not self.left, False, {}


class Pair:
    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return SEEN

    def action_space(self, agent):
        return TAKEN


class AtOnce(Pair, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.agents, self.left = ["a", "b"], 25
        return {"a": OBS, "b": OBS}, {}

    def step(self, actions):
        self.left -= 1
        self.agents, over = self.agents if self.left else [], not self.left
        return {"a": OBS, "b": OBS}, actions, {"a": over, "b": over}, {}, {}


class InTurn(Pair, AECEnv):
    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.left, self.infos = ["a", "b"], "a", 50, {}
        self.paid = {"a": 0, "b": 0}

    def observe(self, agent):
        return OBS

    def last(self):
        return OBS, self.paid[self.agent_selection], self.left <= 0, False, {}

    def step(self, action):
        self.paid[self.agent_selection], self.left = action, self.left - 1
        self.agents = self.agents[action is None :]
        self.agent_selection = "ab"[self.left % 2]


def cost(out: Path) -> bool:
    """Of a player's step, with learning, for PPO on 64 envs with equal rollouts."""
    times = {Alone: [], AtOnce: [], InTurn: []}
    for _, (env, own) in itertools.product(range(3), times.items()):
        players = 1 if env is Alone else 2
        agent = {"kind": "ppo", "rollout_steps": 128 // players, "epochs": 4, "batch_size": 256}
        spec = {"env": {"num_envs": 64}, "agent": agent, "train": {"steps": 300_000}}
        facts = train(spec | {"eval": {"episodes": 0}}, env, out=out / "cost", overwrite=True)
        own.append(1e6 * facts["seconds"] / facts["steps"] / (2 if env is AtOnce else 1))
    alone, *others = map(statistics.median, times.values())
    print(
        f"A player's step takes {alone:.1f} µs alone; at once and in turn, {np.round(others, 1)}."
    )
    return max(others) <= 2 * alone


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=[*GAMES, "cost"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--share", type=float, default=1)
    parser.add_argument("--set", action="append", default=[], dest="changes")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/games"))
    options, is_met = parser.parse_args(), True
    warnings.simplefilter("ignore")
    with ThreadPoolExecutor(options.jobs) as pool:
        games = [game for game in options.games if game != "cost"]
        work = {
            g: [pool.submit(measured, g, seed, options) for seed in options.seeds] for g in games
        }
        for game, results in work.items():
            for name in results[0].result():
                median = statistics.median(values := [own.result()[name] for own in results])
                least, most = (
                    TARGETS[game].get(name, -np.inf),
                    TARGETS[game].get(f"-{name}", np.inf),
                )
                is_met &= (holds := least <= median <= most)
                each = "; ".join(f"{value:.4g}" for value in values)
                print(
                    f"| {game} | {name} | {median:.4g}{' MISSED' * (not holds)} | {each} |",
                    flush=True,
                )
    return int(not (is_met & ("cost" not in options.games or cost(options.out))))


if __name__ == "__main__":
    sys.exit(main())
