import shutil
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from command_line import assert_same_run, metrics, rlbuf, rows, sets, tiny_spec, train
from workplace import write

from rlbuf.agents import Agent
from rlbuf.buffers import Sampler
from rlbuf_cli import register

ENV = """
import gymnasium, pathlib, toy_envs
pathlib.Path("imported").touch()
gymnasium.register("Mine-v0", toy_envs.Drift)
Same = gymnasium.Wrapper
"""

PARTS = '''
import numpy as np
import rlbuf_cli
from rlbuf.agents import Agent, Report, Settings
from rlbuf.buffers import Sampler

@rlbuf_cli.register("worst")
class Worst(Sampler):
    """Favours [b]large[/b] errors."""

    floor: float = 0.1

    def start(self):
        self.mass = np.ones(self.rows.capacity)

    def update(self, slots, errors):
        self.mass[slots] = errors + self.floor

    def probabilities(self):
        mass = self.mass[: len(self.rows)]
        return mass / mass.sum()

@rlbuf_cli.register("steady")
class Steady(Agent):
    class Settings(Settings):
        push: float = 0.5

    def build(self):
        self.value = self.network(1)
        self.adam = self.optimizer(self.value)

    def choose(self, obs, explore):
        return np.full((len(obs), self.actions.size), self.settings.push)

    def learn(self, batch):
        batch = self.tensors(batch)
        errors = self.value(batch.obs).view(-1) - batch.reward
        loss = errors.square().mean()
        self.adam.minimize(loss)
        return Report({"mine": loss}, errors.detach())
'''
OWN_PARTS = ("env.import=parts.py", "buffer.sampler={kind: worst, floor: 1e-2}", "agent.push=0.25")


def test_a_users_agent_and_sampler_train_and_resume():
    write("parts.py", PARTS)
    train(*OWN_PARTS, agent="steady", out="whole").ok()
    train(*OWN_PARTS, agent="steady", options=["--stop-after", 37]).ok()
    rlbuf("train", "--resume", "run", "--trust").ok()
    assert_same_run("whole", "run")
    assert (rows()["action"][20:] == 0.25).all() and "loss/mine" in metrics()[-1]
    assert rlbuf("inspect", "run", "--json").json()["sampler"] == {"kind": "worst", "floor": 0.01}


def test_a_users_parts_are_listed_and_validated():
    write("parts.py", PARTS)
    assert "Favours [b]large[/b] errors." in rlbuf("list", "worst", "--import", "parts.py").ok().out
    error = train(*OWN_PARTS, "buffer.sampler.flor=1", agent="steady").error()
    assert "Did you mean 'floor'?" in error


@pytest.mark.parametrize(
    ("line", "status"),
    [("self.value = self.network(1)", 2), ("self.mass = np.ones", 2), ("batch = self.tensors", 1)],
)
def test_an_exception_in_a_users_part_is_one_message_that_points_at_their_line(line, status):
    path = write("parts.py", PARTS.replace(line, f"1 / 0; {line}"))
    number = path.read_text().partition("1 / 0")[0].count("\n") + 1
    error = train(*OWN_PARTS, agent="steady").error(status)
    assert "ZeroDivisionError" in error and f"parts.py:{number})" in error
    assert Path("run").exists() == (status == 1)


@pytest.mark.parametrize(
    ("name", "part", "message"),
    [
        ("uniform", type("Mine", (Sampler,), {}), "already has the sampler"),
        ("mine", dict, "neither a Sampler nor an Agent"),
        ("mine", type("Mine", (Agent,), {"learns_by": "rollouts"}), "rollout_steps and epochs"),
    ],
)
def test_register_refuses_what_could_not_work(name, part, message):
    with pytest.raises((TypeError, ValueError), match=message):
        register(name)(part)


@pytest.mark.parametrize(
    "env",
    [
        {"id": "Mine-v0", "import": "envs/grid.py"},
        {"id": "Mine-v0", "import": "envs.grid"},
        {"id": "envs.grid:Mine-v0"},
    ],
)
def test_code_beside_the_spec_is_found_from_any_working_directory(env, monkeypatch):
    write("project/envs/grid.py", ENV)
    shutil.move(tiny_spec(env=env), "project")
    rlbuf("train", "project/spec.yaml", "--out", "run").ok()
    monkeypatch.chdir("run")
    workers = int(":" in env["id"])
    rlbuf("train", "spec.yaml", "--out", "again", *sets(f"env.workers={workers}")).ok()
    assert_same_run(".", "again")


def forget_the_import():
    Path("imported").unlink()
    del sys.modules["mine"], gym.registry["Mine-v0"]


@pytest.mark.parametrize("command", [["eval"], ["train", "--resume"]])
@pytest.mark.parametrize(
    "env",
    [
        {"id": "Mine-v0", "import": "mine.py"},
        "mine:Mine-v0",
        {"id": "toy/Drift-v0", "wrappers": "mine:Same"},
    ],
)
def test_a_checkpoint_imports_nothing_until_it_is_trusted(env, command):
    write("mine.py", ENV)
    train(env=env, options=["--stop-after", 30]).ok()
    forget_the_import()
    error = rlbuf(*command, "run", *sets("env.workers=0")).error()
    assert "mine.py" in error and "--trust" in error and not Path("imported").exists()
    rlbuf(*command, "run", "--trust").ok()


def test_a_folder_named_like_an_option_is_not_thereby_trusted():
    write("mine.py", ENV)
    train(env="mine:Mine-v0", out="--set").ok()
    assert "--trust" in rlbuf("eval", "--", "--set").error()


def test_code_named_on_the_command_line_replaces_the_checkpoints_and_needs_no_trust():
    write("mine.py", ENV)
    returns = train(env="mine:Mine-v0").json()["eval"]["returns"]
    forget_the_import()
    Path("mine.py").rename("moved.py")
    assert rlbuf("eval", "run", "--json", *sets("env.import=moved.py")).json()["returns"] == returns
