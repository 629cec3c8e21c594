"""The specs of runs.yaml, and the files that they read."""

import shutil
import sys
from pathlib import Path

import numpy as np
import yaml

from rlbuf.buffers import Buffer

HERE = Path(__file__).parent


def specs(release, steps, hidden, batch_size):
    groups = yaml.safe_load((HERE / "runs.yaml").read_text(encoding="utf-8"))
    found = {}
    for since, group in groups.items():
        for name, given in group.items():
            spec = {"buffer": {}, "train": {}, "eval": {}, "log": {"every": 10}} | given
            agent = spec["agent"] | {"hidden": hidden, "batch_size": batch_size, "lr": 0.01}
            train, buffer, evals = {"steps": steps}, {}, {"every": steps // 2, "episodes": 2}
            if "data" in spec:
                train = {"updates": steps}
                if spec["data"]["path"].endswith(".csv"):
                    del evals["episodes"]
            elif agent["kind"] == "ppo":
                agent["batch_size"] = 4
            else:
                train["warmup_steps"], buffer["capacity"] = steps // 4, steps // 2
            evals = {k: v for k, v in (evals | spec["eval"]).items() if v is not None}
            train |= spec["train"] | {"device": "cpu"}
            buffer |= spec["buffer"]
            found[name] = spec | {"agent": agent, "train": train, "buffer": buffer, "eval": evals}
        if since == release:
            break
    return found


def write_inputs():
    """Into the working directory. The data are made up."""
    Path("installed").mkdir()
    for path in (HERE / "inputs").glob("*.py"):
        shutil.copy(path, "installed" if path.stem == "scaling" else ".")
    sys.path.append(str(Path("installed").absolute()))
    rng, lines = np.random.default_rng(0), ["user,item,rating,time"]
    for user in range(40):
        items = (rng.integers(40) + rng.integers(1, 4, 12).cumsum()) % 40
        times = 1_600_000_000 + rng.integers(1, 100_000, 12).cumsum()
        lines += map("{},{},{},{}".format, [user] * 12, items, rng.integers(1, 6, 12), times)
    Path("ratings.csv").write_text("\n".join(lines) + "\n")

    buffer, obs = Buffer(30), rng.uniform(-1, 1, (31, 3)).astype(np.float32)
    for step in range(30):
        action = rng.uniform(-2, 2, 1).astype(np.float32)
        buffer.add(obs[step], action, rng.normal(), obs[step + 1], step == 9, step == 19)
    buffer.save("pendulum.npz")

    rows = [
        [row // 5, rng.choice(["dry", "wet"]), *rng.normal(size=3).round(2)] for row in range(100)
    ]
    lines = ["trip,weather,speed,push,gain", *(",".join(map(str, row)) for row in rows)]
    Path("steps.csv").write_text("\n".join(lines) + "\n")
