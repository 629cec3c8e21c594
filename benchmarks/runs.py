"""Training runs for the benchmarks, made through the command line as a user would."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

EPISODES = 100


def rlbuf(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "rlbuf_cli", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def train(example: str, seed: int, out: Path, changes: Sequence[str] = ()) -> dict[str, Any]:
    """Train an example, and score its last policy on `EPISODES` episodes."""
    settings = [f"eval.episodes={EPISODES}", "eval.every=0", *changes]
    options = [word for setting in settings for word in ("--set", setting)]
    return rlbuf("train", example, "--seed", seed, "--out", out, "--overwrite", *options)


def plain(example: str, kind: str = "") -> list[str]:
    """Changes that leave rewards and exploring as the papers have them. `kind` is another agent."""
    from rlbuf.training.spec.source import SpecSource

    if (kind := kind or SpecSource.open(example).get("agent", "kind")) == "ppo":
        return ["agent.novelty=0"]
    raw = ["agent.scale_rewards=false", "train.warmup_hold=1"]
    return raw + ["agent.explore_fraction=0.1"] * (kind == "dqn")


SWING = "agent={gamma: 0.98, lr: 2e-3, tau: 0.01}", "buffer.capacity=200_000"
"""`pendulum-sac` as it is compared with the peers."""


def metrics(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
