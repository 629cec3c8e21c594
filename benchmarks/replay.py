"""What the agents and samplers make of each row. Every score is from `rlbuf compare`.

    python benchmarks/replay.py [PART...] [--jobs 2] [--out DIR]

Settings, and each rival's learning rate, were tuned on seeds from 100 up. Finished runs are reused.
`cheetah` and `race` need gymnasium[mujoco], `race` the bench extra, and `minatar` that package.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import runs

from rlbuf.training.studies import statistics

PLAIN_DQN = (
    "agent={quantiles: 1, layer_norm: false, loss: huber, lr: 1.5e-3}",
    "buffer={n_step: 1, sampler: uniform}",
)


def show(label: str, values: list[float]) -> None:
    low, high = statistics.interval(values)
    each = ", ".join(f"{value:,.5g}" for value in values)
    print(f"| {label} | {statistics.iqm(values):,.5g} ({low:,.5g} to {high:,.5g}) | {each} |")


def compare(label: str, example: str, seeds: int, *changes: str) -> list[list[dict]]:
    """Shows the scores, and returns each run's metrics."""
    settings = [word for change in (*runs.plain(example), *changes) for word in ("--set", change)]
    out = OPTIONS.out / "".join(filter(str.isalnum, f"{example}{label}"))
    command = "compare", example, "--seeds", seeds, "--jobs", OPTIONS.jobs, "--out", out
    (variant,) = runs.rlbuf(*command, *settings)["variants"]
    show(f"{label} ({variant['seconds']:.0f} s, area {variant['auc']:.4g})", variant["scores"])
    return [runs.metrics(Path(run)) for run in variant["runs"]]


def cheetah() -> None:
    rivals = {"td7": [], "sac": ["agent={kind: sac, hidden: [64, 64], lr: 1e-3}", "buffer=null"]}
    for label, changes in rivals.items():
        compare(label, "cheetah-td7", 3, "eval.every=5000", *changes)


def race() -> None:
    """The time to 5,000 on HalfCheetah, beside Stable-Baselines3's SAC with RL Zoo's settings."""
    for script, settings in (("target.py", "cheetah-td7"), ("peer.py", "halfcheetah-sac-long")):
        for seed in range(3):
            command = sys.executable, Path(__file__).with_name(script), settings, str(seed), "5000"
            print(settings, seed, subprocess.check_output(command, text=True), end="", flush=True)


def minatar() -> None:
    for game in ("breakout", "space_invaders"):
        compare(game, "minatar-dqn", 3, f"env.kwargs.game={game}")
        compare(f"{game}, plain", "minatar-dqn", 3, f"env.kwargs.game={game}", *PLAIN_DQN)


def demonstrations() -> None:
    """Two good episodes lie among the run's own rows, and their actions are not cloned."""
    expert, shown = OPTIONS.out / "expert", OPTIONS.out / "expert.npz"
    if not shown.exists():
        runs.train("mountaincar-dqn", 100, expert, runs.plain("mountaincar-dqn"))
        runs.rlbuf("eval", expert, "--episodes", 2, "--record", shown)
    given = f"buffer.demonstrations={{path: {shown}, share: null, cloning: 0}}"
    stop = "train.stop_at=-120", "eval={every: 4000, episodes: 8}"
    for label, sampler in (("uniform", "uniform"), ("paper's", "{kind: prioritized, beta: 0.4}")):
        each = compare(label, "mountaincar-dqn", 10, given, *stop, f"buffer.sampler={sampler}")
        show("steps", [lines[-1]["step"] for lines in each])


def imitation() -> None:
    plain = "agent.self_imitation=false"
    top_k = "buffer.sampler={kind: top_k, correct: false}"
    rivals = {"self_imitation": [], "uniform": [plain], "top_k": [plain, top_k]}
    slippery = "env={id: FrozenLake-v1, kwargs: {is_slippery: true}}", "eval.episodes=200"
    for task, own in {"sparse": (), "risky": (*slippery, "train.steps=60000")}.items():
        for label, changes in rivals.items():
            compare(f"{task}, {label}", "sparse-ppo-imitation", 10, *own, *changes)


def cliff() -> None:
    task = (
        "env=CliffWalking-v1", "env.kwargs=null", "env.kwargs.max_episode_steps=200",
        "agent={entropy: 0.01, normalize_advantages: true}", "train.steps=60000",
        "eval={episodes: 1, every: 0}",
    )  # fmt: skip
    for imitates, rate in (("true", 3e-3), ("false", 3e-3), ("false", 1e-2)):
        own = f"agent={{self_imitation: {imitates}, lr: {rate}}}"
        compare(f"cliff, imitation {imitates}, lr {rate}", "sparse-ppo-imitation", 10, *task, own)


def precoding() -> None:
    compare("4 x 4", "precoding-ppo-crowded", 3)


if __name__ == "__main__":
    every = cheetah, race, minatar, demonstrations, imitation, cliff, precoding
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/replay"))
    OPTIONS = parser.parse_args()
    for name in OPTIONS.parts:
        parts[name]()
