"""What a paused run scores, draws and goes on to do, found through public names alone."""

import contextlib
import hashlib
import importlib
import io
import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import yaml

from rlbuf.buffers import Buffer, Hindsight
from rlbuf.training import Worker, load_policy
from rlbuf_cli.app import app

_NOT_PROMISED = ("time/", "seconds", "steps_per_second", "run_dir", "checkpoint", "message")


def rlbuf(*arguments):
    """What the command prints with --json."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = app([*map(str, arguments), "--json"], prog_name="rlbuf", standalone_mode=False)
    assert not status, f"rlbuf {arguments} exited with {status}: {err.getvalue()}"
    return json.loads(out.getvalue())


def metrics(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def plain(value):
    """As JSON holds it, less clocks, paths and wording."""
    if isinstance(value, dict):
        return {k: plain(v) for k, v in value.items() if not k.startswith(_NOT_PROMISED)}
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
    """Tells apart processors and libraries that round, or break ties, differently."""
    x = np.random.default_rng(0).random((64, 64))
    ties, single = (x * 4).astype(np.float32).round(), x.astype(np.float32)
    results = (np.argsort(ties), np.argpartition(ties, 9), np.linalg.eigh(x @ x.T)[1])
    threads = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")
    return {
        "rounding": digest((*results, single @ single, np.exp(single), np.arctan2(x, x.T))),
        "threads": int(threads or os.cpu_count()),
    }


def draws(path, spec):
    sampler, view, own = spec["buffer"]["sampler"], spec["buffer"].get("view"), {}
    if sampler["kind"].startswith("own_"):
        parts = importlib.import_module("parts")
        own["sampler"] = parts.Fading(0.5) if "fade" in sampler else parts.ByReward()
    if view and view["kind"] == "hindsight":
        env = gym.make(spec["env"]["id"], **spec["env"]["kwargs"]).unwrapped
        own["view"] = Hindsight("future", 0.8, env.compute_reward, env.compute_terminated)
    buffer = Buffer.load(path, **own)
    buffer.update(buffer.sample(4).ids, np.arange(4.0))
    batch = buffer.sample(8)
    copied = ("obs", "action", "next_obs", "terminated", "truncated", "extras")
    found = {name: digest(getattr(batch, name)) for name in copied}
    found |= {name: getattr(batch, name) for name in ("ids", "reward", "discount", "weight")}
    return found | {"probabilities": buffer.probabilities()}


def replay(run):
    """Resumes the run. Its code and data must be in the working directory."""
    spec = yaml.safe_load(Path(run, "spec.yaml").read_text())
    here = ["--set", "env.import=parts.py", "--trust"] if spec["env"]["import"] else []
    if "data" in spec:
        here += ["--set", f"data.path={Path(spec['data']['path']).name}"]

    score = ("estimate", "--data", "steps.csv") if run.startswith("table") else ("eval", *here)
    found = {"eval": rlbuf(*score, run), "best": rlbuf(*score, f"{run}/best")}
    for path in sorted(Path(run).glob("buffer*.npz")):
        found[path.name] = draws(path, spec)
    if "hit_rate" in found["eval"]:
        found["for_a_user"] = rlbuf("recommend", run, "--user", 3, *here)["items"]
        found["for_a_history"] = rlbuf("recommend", run, "--history", "4:5,7:1", *here)["items"]
    elif spec["agent"]["kind"] == "ddpg_worker":
        seats = range(spec["env"]["kwargs"].get("learners", 1))
        found["demands"] = [Worker.load(run, seat).demand([1, 0, 0.5, 1], False) for seat in seats]
    elif not spec["agent"]["kind"].startswith("own_"):
        policy = load_policy(run)
        policy.observation_space.seed(0)
        mask = [True, True] if spec["env"].get("action_mask") else None  # the knapsack's
        found["actions"] = [policy(policy.observation_space.sample(), mask) for _ in range(3)]
    if shown := spec["buffer"].get("demonstrations"):
        here += ["--set", f"buffer.demonstrations.path={Path(shown['path']).name}"]
    found["resumed"] = rlbuf("train", "--resume", run, *here)
    return plain(found | {"metrics": metrics(run)})
