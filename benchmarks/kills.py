"""Kill a run 100 times at random moments, and compare its end with an unbroken run's."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import runs

KILLS = 100
# A checkpoint every 20 steps, so that many kills land inside a save.
CHANGES = (
    "train={steps: 40000, warmup_steps: 200, checkpoint_every: 20, updates_per_step: 0.25}",
    "buffer={capacity: 1000, n_step: 3, sampler: pser}",
    "agent={batch_size: 32, noise_kind: ou}",
    "env={num_envs: 2, normalize: true}",
    "eval={episodes: 1, every: 1000}",
)


def manifest(run: Path) -> dict:
    return json.loads((run / "checkpoint" / "manifest.json").read_text())


def outcome(run: Path) -> tuple:
    lines = [
        {k: v for k, v in line.items() if not k.startswith("time/")} for line in runs.metrics(run)
    ]
    with np.load(run / "buffer.npz") as file:
        rows = {name: array.tobytes() for name, array in file.items()}
    best = json.loads((run / "best" / "manifest.json").read_text())
    return lines, rows, manifest(run)["weights"], best["weights"]


def main() -> int:
    rng, options = random.Random(0), [word for change in CHANGES for word in ("--set", change)]
    with tempfile.TemporaryDirectory() as folder:
        whole, broken = Path(folder, "whole"), Path(folder, "broken")
        runs.rlbuf("train", "pendulum-ddpg", *options, "--out", whole)
        runs.rlbuf("train", "pendulum-ddpg", *options, "--out", broken, "--stop-after", 1)
        in_a_save = 0
        for _ in range(KILLS):
            command = [sys.executable, "-m", "rlbuf_cli", "train", "--resume", broken]
            with subprocess.Popen(
                command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
            ) as run:
                run.stderr.readline()  # its first line comes as it starts to train
                time.sleep(rng.uniform(0, 0.2))
                if run.poll() is not None:
                    raise SystemExit(f"the run ended before its kill: {run.stderr.read().decode()}")
                run.kill()
            listed = 3 + len(manifest(broken)["segments"])
            in_a_save += len(list((broken / "checkpoint").iterdir())) > listed
        reached = manifest(broken)["step"]
        runs.rlbuf("train", "--resume", broken)
        same = outcome(broken) == outcome(whole)
    print(f"{KILLS} kills up to step {reached:,}; {in_a_save} of them left a save unfinished.")
    print("The end is identical." if same else "The end DIFFERS.")
    return int(not same)


if __name__ == "__main__":
    sys.exit(main())
