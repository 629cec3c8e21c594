"""`rlbuf train ENV` with no settings: the median of three seeds must reach each target in time.

    python benchmarks/defaults.py [table] [units] [aside] [--only WORD] [--share 0.5] [--jobs 2]

The only setting is `train.minutes`, which is the limit times `--share`. It needs gymnasium[box2d],
gymnasium[mujoco], minigrid and minatar. The defaults were chosen on seeds from 100 up.
"""

import argparse
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import runs

OWN = Path(__file__).with_name("own_envs.py")


class Row(NamedTuple):
    env: str
    target: float
    minutes: float
    changes: tuple[str, ...] = ()
    label: str = ""


BREAKOUT = ("env.kwargs={game: breakout, use_minimal_action_set: true}",)
TABLE = [
    Row("CartPole-v1", 495, 0.5),
    Row("Pendulum-v1", -165, 0.5),
    Row("Acrobot-v1", -85, 1),
    Row("MountainCarContinuous-v0", 90, 1),
    Row("FrozenLake-v1", 0.7, 1),
    Row("Taxi-v4", 7, 1),
    Row("MountainCar-v0", -110, 2),
    Row("LunarLander-v3", 230, 3),
    Row("LunarLanderContinuous-v3", 240, 3),
    Row("minigrid:MiniGrid-DoorKey-6x6-v0", 0.9, 3),
    Row("minatar.gym:BaseEnv", 10, 10, BREAKOUT, "MinAtar's Breakout"),
    Row("BipedalWalker-v3", 280, 10),
    Row("Hopper-v5", 2300, 10),
    Row("HalfCheetah-v5", 9000, 10),
]
UNITS = {
    "rewards x 1,000; observations x 0.001": (1000, "scale: 0.001"),
    "rewards x 0.001; the last observation x 1,000": (0.001, "scale: 1000, only: -1"),
    "the first observation + 10,000": (1, "shift: 10000, only: 0"),
}
# No run on these was made until the defaults were fixed. A target is a simple rule's score, from
# `python benchmarks/own_envs.py`, or the threshold that gymnasium registers.
ASIDE = [
    Row(f"{OWN}:Room", -27.5, 1, label="A heated room"),
    Row(f"{OWN}:Shop", 6095, 1, label="A shop's stock"),
    Row(f"{OWN}:Dock", 0.95, 1, label="Docking, paid only on arrival"),
    Row("InvertedDoublePendulum-v5", 9100, 2),
]


def in_units(row: Row, label: str) -> tuple[Row, float]:
    factor, seen = UNITS[label]
    kwargs = f"env.kwargs={{id: {row.env}, pay: {factor}, {seen}}}"
    return row._replace(
        env=f"{OWN}:in_units", changes=(kwargs,), label=f"{row.env}, {label}"
    ), factor


def trial(row: Row, seed: int, share: float) -> tuple[float, float, bool]:
    """The test score, the seconds of training, and whether it stopped by itself."""
    changes = [*row.changes, f"train.minutes={row.minutes * share}"]
    options = [word for change in changes for word in ("--set", change)]
    with tempfile.TemporaryDirectory() as folder:
        run = runs.rlbuf("train", row.env, "--seed", seed, "--out", f"{folder}/run", *options)
        score = runs.rlbuf("eval", f"{folder}/run", "--episodes", runs.EPISODES, "--trust")
    return score["mean_return"], run["seconds"], run["seconds"] < 60 * row.minutes * share


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["table", "units", "aside"])
    parser.add_argument("--only", action="append", help="Rows whose name has this word.")
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    parts = {
        "table": [(row, 1.0) for row in TABLE],
        "units": [in_units(row, label) for row in TABLE[:4] for label in UNITS],
        "aside": [(row, 1.0) for row in ASIDE],
    }
    rows = [own for part in options.parts for own in parts[part]]
    rows = [own for own in rows if any(word in str(own[0]) for word in options.only or [""])]

    print("| Env | Target | Median | By seed | Seconds | Stopped by itself |\n" + "|---" * 6 + "|")
    missed = False
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [
            [pool.submit(trial, row, s, options.share) for s in options.seeds] for row, _ in rows
        ]
        for (row, factor), own in zip(rows, jobs, strict=True):
            paid, seconds, stopped = zip(*(job.result() for job in own), strict=True)
            scores = [score / factor for score in paid]
            missed |= (median := statistics.median(scores)) < row.target
            print(
                f"| {row.label or row.env} | {row.target:,} | {median:,.5g} "
                f"| {'; '.join(f'{score:,.5g}' for score in scores)} "
                f"| {statistics.median(seconds):.0f} | {sum(stopped)} of {len(own)} |",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
