"""The specs of runs.yaml, and the files that they read."""

import shutil
import sys
from pathlib import Path

import numpy as np
import yaml

from rlbuf.buffers import Buffer

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/surface.yaml"))


def specs(steps, hidden, batch_size):
    found = yaml.safe_load((HERE / "runs.yaml").read_text(encoding="utf-8"))
    for spec in found.values():
        spec["agent"] |= {"hidden": hidden, "batch_size": batch_size, "lr": 0.01}
        spec["eval"] = {"every": steps // 2}
        if not spec.get("data", {}).get("path", "").endswith(".csv"):
            spec["eval"]["episodes"] = 2
        own = spec.get("train", {})
        if "data" in spec:
            spec["train"] = {"updates": steps}
        elif spec["agent"]["kind"] == "ppo":
            spec["agent"]["batch_size"] = 4
            spec["train"] = {"steps": steps}
        else:
            spec["train"] = {"steps": steps, "warmup_steps": steps // 4}
            spec["buffer"] = spec.get("buffer", {}) | {"capacity": steps // 2}
        spec["train"] |= own | {"device": "cpu"}
        spec.setdefault("log", {"every": 10})
    return found


def write_inputs():
    """Into the working directory. The data are made up."""
    shutil.copy(HERE / "parts.py", "parts.py")
    Path("installed").mkdir()
    shutil.copy(HERE / "scaling.py", "installed")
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
