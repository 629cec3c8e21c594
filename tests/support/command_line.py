"""Running rlbuf's commands, and reading what a run leaves behind."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer
from workplace import write

from rlbuf.core.registry import is_built_in
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.spec import yaml_text
from rlbuf.training.spec.parts import parts
from rlbuf_cli.app import app

COMMAND = typer.main.get_command(app)
AGENTS = [name for name, part in parts("agent").items() if part.learns_by != "offline"]
SAMPLERS = [name for name, part in parts("sampler").items() if is_built_in(part)]
OFF_POLICY = [name for name in AGENTS if parts("agent")[name].learns_by != "rollouts"]


@dataclass
class Reply:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self

    def json(self):
        return json.loads(self.ok().out)

    def error(self, status=2):
        """The one message of a command that failed with this status."""
        assert (self.status, self.out) == (status, ""), self.err
        assert self.err.count("error: ") == 1 and "Traceback" not in self.err, self.err
        return self.err.partition("error: ")[2].rstrip()


def rlbuf(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = COMMAND([str(a) for a in arguments], prog_name="rlbuf", standalone_mode=False)
    return Reply(status or 0, out.getvalue(), err.getvalue())


def rlbuf_in_a_new_process(*arguments):
    command = [sys.executable, "-m", "rlbuf_cli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return Reply(done.returncode, done.stdout, done.stderr)


def sets(*assignments):
    return [part for assignment in assignments for part in ("--set", assignment)]


def tiny_spec(agent="ddpg", env=None):
    """Writes spec.yaml: 60 steps of an env that suits the agent, unless another is given."""
    kwargs = {"action": "choice" if agent == "dqn" else "box"}
    spec = {
        "env": {"id": "toy/Drift-v0", "kwargs": kwargs} if env is None else env,
        "agent": {"kind": agent, "hidden": [8], "batch_size": 8},
        "train": {"steps": 60, "device": "cpu"},
        "eval": {"episodes": 2},
        "log": {"every": 20},
    }
    if agent in AGENTS and agent not in OFF_POLICY:
        spec["agent"] |= {"rollout_steps": 10, "epochs": 2}
    else:
        spec["train"] |= {"warmup_steps": 20, "updates_per_step": 0.5}
        spec["buffer"] = {"capacity": 100}
    if agent == "td7":  # so that its targets move, and it has one tape to record
        spec["agent"] |= {"target_every": 3, "policy_delay": 1}
    return write("spec.yaml", yaml_text.dump(spec))


def train(*assignments, agent="ddpg", env=None, out="run", options=()):
    spec = tiny_spec(agent, env)
    return rlbuf("train", spec, "--out", out, "--json", *sets(*assignments), *options)


def toy(name, **kwargs):
    return {"id": f"toy/{name}-v0", "kwargs": kwargs}


def metrics(run="run"):
    """The lines of metrics.jsonl, without the times."""
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in line.items() if not k.startswith("time/")} for line in lines]


def rows(run="run"):
    with np.load(Path(run, "buffer.npz")) as file:
        return dict(file)


def assert_same_run(first, second):
    """The same metrics, and the same bits in the weights and the buffer."""
    assert metrics(first) == metrics(second)
    for read in (
        rows,
        lambda run: Checkpoint(Path(run)).weights(),
        lambda run: Checkpoint(Path(run, "best")).weights(),
    ):
        ours, theirs = read(first), read(second)
        assert ours.keys() == theirs.keys()
        for name in ours:
            assert ours[name].tobytes() == theirs[name].tobytes(), name
