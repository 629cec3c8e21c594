"""What stored files hold and go on to do, found through documented names and commands alone.

The release that wrote the files runs these functions when it is recorded, and the tests run them
again on today's code. The files, and their code and data, must be in the working directory.
"""

import contextlib
import hashlib
import importlib
import importlib.metadata
import io
import json
import os
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import yaml

from rlbuf.buffers import Buffer, Hindsight
from rlbuf_cli import Worker

try:
    from rlbuf.training import load_policy
except ImportError:  # while 0.1.0 is recorded
    from rlbuf_cli import load_policy

(COMMAND,) = importlib.metadata.entry_points(group="console_scripts", name="rlbuf")
NOT_PROMISED = ("time/", "seconds", "checkpoint", "message")
STUDIES = {
    "compare": "compare study.yaml --vary buffer.sampler=prioritized,uniform --seeds 1 --jobs 1",
    "sweep": "sweep study.yaml --jobs 1",
}


def printed(*arguments):
    """The stdout of the `rlbuf` command, run in this process and kept from taking it over."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["rlbuf", *map(str, arguments)]),
        mock.patch("gc.set_threshold"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        stdout = os.dup(1)
        try:
            COMMAND.load()()
        except SystemExit as end:
            status = end.code
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
    assert not status, f"rlbuf {arguments} exited with {status}: {err.getvalue()}"
    return out.getvalue()


def rlbuf(*arguments):
    return json.loads(printed(*arguments, "--json"))


def metrics(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def only(values, keys):
    return {key: values[key] for key in keys.split() if key in values}


def plain(value):
    """As JSON holds it, less clocks, paths and wording."""
    if isinstance(value, dict):
        return {k: plain(v) for k, v in value.items() if not k.startswith(NOT_PROMISED)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def digest(value):
    """For what a buffer only copies, and so gives back bit for bit on any processor."""
    if isinstance(value, dict):
        return {key: digest(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return [digest(part) for part in value]
    return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()[:12]}"


def arithmetic():
    """Tells apart processors, libraries and thread counts that round or break ties differently."""
    x = np.random.default_rng(0).random((64, 64))
    ties, single = (x * 4).astype(np.float32).round(), x.astype(np.float32)
    results = (np.argsort(ties), np.argpartition(ties, 9), np.linalg.eigh(x @ x.T)[1])
    threads = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")
    return [threads, *digest((*results, single @ single, np.exp(single), np.arctan2(x, x.T)))]


def draws(buffer):
    buffer.update(buffer.sample(4).ids, np.arange(4.0))
    batch = buffer.sample(8)
    copied = ("obs", "action", "next_obs", "terminated", "truncated", "extras")
    found = {name: digest(getattr(batch, name)) for name in copied}
    found |= {name: getattr(batch, name) for name in ("ids", "reward", "discount", "weight")}
    return found | {"probabilities": buffer.probabilities()}


def inspected(path):
    keys = "rows episodes endings streams capacity n_step gamma returns priorities"
    return only(rlbuf("inspect", path), f"{keys} agent step updates resumable")


def add_rows(buffer, steps):
    for step in steps:
        reward, ends = 5 * np.sin(step), step % 5 == 4
        buffer.add([step / 8], step % 3, reward, [(step + 1) / 8], ends, extras={"at": step})


def buffer(path):
    found = {"inspect": inspected(path), "loaded": draws(loaded := Buffer.load(path))}
    add_rows(loaded, range(22, 28))
    return found | {"filled further": draws(loaded)}


def worker(path):
    loaded = Worker.load(path)
    found = {"demand": loaded.demand([0.5], explore=False), "exploring": loaded.demand([0.5])}
    loaded.report([0.5], found["exploring"], 1.0)
    return found | {"losses": loaded.learn(), "after": loaded.demand([0.5], explore=False)}


def buffer_of_a_run(path, spec):
    sampler, view, own = spec["buffer"]["sampler"], spec["buffer"].get("view"), {}
    if sampler["kind"].startswith("own_"):
        parts = importlib.import_module("parts")
        own["sampler"] = parts.Fading(0.5) if "fade" in sampler else parts.ByReward()
    if view and view["kind"] == "hindsight":
        env = gym.make(spec["env"]["id"], **spec["env"]["kwargs"]).unwrapped
        own["view"] = Hindsight("future", 0.8, env.compute_reward, env.compute_terminated)
    return draws(Buffer.load(path, **own))


def moved(spec):
    """The options that lead a run to its files, which are not where it was recorded."""
    imports = [Path(path).name for path in spec["env"]["import"]]
    changes = [f"env.import={json.dumps(imports)}"] * bool(imports)
    if "data" in spec:
        changes.append(f"data.path={Path(spec['data']['path']).name}")
    return ["--trust", *(word for change in changes for word in ("--set", change))]


def weights(path, spec):
    """What a checkpoint scores, and how it acts."""
    here, found = moved(spec), {"inspect": inspected(path)}
    if spec.get("data", {}).get("map"):
        found["eval"] = rlbuf("estimate", path, "--data", "steps.csv")
    else:
        found["eval"] = rlbuf("eval", path, *here)
    if "hit_rate" in found["eval"]:
        found["eval"].pop("baselines")  # which no stored weights enter
        found["for a user"] = rlbuf("recommend", path, "--user", 3, *here)["items"]
        found["for a history"] = rlbuf("recommend", path, "--history", "4:5,7:1", *here)["items"]
    elif spec["agent"]["kind"] == "ddpg_worker":
        seats = range(spec["env"]["kwargs"].get("learners", 1))
        workers = [Worker.load(path, seat=seat) for seat in seats]
        found["demands"] = [one.demand([1, 0, 0.5, 1], explore=False) for one in workers]
    elif not spec["agent"]["kind"].startswith("own_"):
        policy = load_policy(path)
        policy.observation_space.seed(0)
        mask = {"mask": [True, True]} if spec["env"].get("action_mask") else {}  # the knapsack's
        found["actions"] = [policy(policy.observation_space.sample(), **mask) for _ in range(3)]
    return found


def run(path):
    spec = yaml.safe_load(Path(path, "spec.yaml").read_text())
    found = {"last": weights(f"{path}/checkpoint", spec)}
    if Path(path, "best").exists():
        found["best"] = weights(f"{path}/best", spec)
    for file in sorted(Path(path).glob("buffer*.npz")):
        found[file.name] = inspected(file) | buffer_of_a_run(file, spec)
    here = moved(spec)
    if shown := spec["buffer"].get("demonstrations"):
        here += ["--set", f"buffer.demonstrations.path={Path(shown['path']).name}"]
    result = rlbuf("train", "--resume", path, *here)
    found["ended"] = only(result, "steps updates finished")
    found["resumed"] = {"metrics": metrics(path), "last": weights(f"{path}/checkpoint", spec)}
    if path == "best_is_not_last":
        found["resumed"]["best"] = weights(f"{path}/best", spec)
    return found


def scores(report):
    return [only(variant, "name scores seeds iqm failed") for variant in report["variants"]]


def finished_study(path):
    return scores(rlbuf("report", path, "--out", "report"))


def study(path):
    """The same command again reuses the study's runs, and finishes those that were stopped."""
    runs = set(Path(path).rglob("metrics.jsonl"))
    report = rlbuf(*STUDIES[path.partition("_")[0]].split(), "--out", path)
    found = only(report, "reused trials best") | {"variants": scores(report)}
    return found | {"new runs": len(set(Path(path).rglob("metrics.jsonl")) - runs)}


def replay(kind, path):
    return plain(globals()[kind](path))
