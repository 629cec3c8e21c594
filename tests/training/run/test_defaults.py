"""With no settings: observations are scaled, a run means its best weights, and nothing is lost."""

import errno
import json
import os
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from command_line import assert_same_run, metrics, rlbuf, toy, train, write
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from rlbuf import training
from rlbuf.buffers import Buffer


class Signal(gym.Env):
    """One of two readings tells which action pays."""

    action_space = Discrete(2)

    def __init__(self, readings=(5000, 5010), bounds=(-np.inf, np.inf), dtype=np.float32):
        self.readings, self.observation_space = np.array(readings, dtype), Box(*bounds, (1,), dtype)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.readings[[self.side]], {}

    def step(self, action):
        return self.readings[[self.side]], float(action == self.side), True, False, {}


def saved_spec(run="run"):
    return yaml.safe_load(Path(run, "spec.yaml").read_text())


@pytest.mark.parametrize(
    ("agent", "arguments"),
    [
        ("dqn", {}),
        ("ppo", {}),
        ("dqn", {"bounds": (0, 10**6), "dtype": np.int64}),
        ("dqn", {"readings": (1e-6, 2e-6), "bounds": (-1, 1)}),
        ("ppo", {"readings": (0.5, 0.501), "bounds": (0, 1)}),
        ("ppo", {"bounds": (-1, 1)}),
        ("dqn", {"readings": (7, 7.03), "bounds": (0, 10)}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not within the observation space")
def test_a_reading_in_any_units_is_learned_from(agent, arguments):
    spec = {"agent": agent, "train": {"steps": 5000 if agent == "ppo" else 1500}}
    result = training.train(spec, lambda: Signal(**arguments), out="run")
    assert result["eval"]["mean_return"] == 1
    assert saved_spec()["env"]["normalize"] is True


def test_only_the_parts_that_need_it_are_normalised():
    class Mixed(Signal):
        def __init__(self):
            parts = {"litres": Box(0, 2000, (1,)), "angle": Box(-1, 1, (2,)), "on": MultiBinary(2)}
            self.observation_space = Dict(parts | {"mode": Discrete(3)}, seed=0)

        def reset(self, seed=None, options=None):
            return self.observation_space.sample(), {}

        def step(self, action):
            return self.observation_space.sample(), 0.0, True, False, {}

    spec = {"agent": "dqn", "train": {"steps": 10, "warmup_steps": 5}}
    training.train(spec, Mixed, out="run")
    assert saved_spec()["env"]["normalize"] == ["litres"]
    training.train(spec, lambda: Signal((0, 1), (0, 1)), out="near-one")
    assert saved_spec("near-one")["env"]["normalize"] is False


def test_a_faint_value_that_starts_at_rest_is_normalised():
    class Resting(Signal):
        def step(self, action):
            return np.float32([1e-4 * action]), 0.0, False, False, {}

    spec = {"agent": "ppo", "train": {"steps": 1}, "eval": {"episodes": 0}}
    training.train(spec, lambda: Resting((0, 0), (-1, 1)), out="run")
    assert saved_spec()["env"]["normalize"] is True


def test_a_saved_buffer_in_any_units_is_learned_from():
    buffer, sides = Buffer(400), np.arange(400) % 2
    buffer.extend(5000.0 + 10 * sides[:, None], sides, np.ones(400), terminated=sides < 2, stream=0)
    buffer.save("log.npz")
    training.train({"data": "log.npz", "agent": "bc", "train": {"updates": 200}}, out="run")
    policy = training.load_policy("run")
    assert [policy(np.array([reading])) for reading in (5000.0, 5010.0)] == [0, 1]


class Spoiling(gym.Env):
    """Action 1 pays. After 3,000 steps an instance turns sour, as only the training one does."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    closed = 0

    def __init__(self, length=1):
        self.length, self.steps = length, 0

    def reset(self, seed=None, options=None):
        self.left = self.length
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert not self.closed
        self.steps, self.left = self.steps + 1, self.left - 1
        reward = action if self.steps <= 3000 else -action
        return np.ones(1, np.float32), float(reward), not self.left, False, {}

    def close(self):
        self.closed += 1


gym.register("toy/Spoiling-v0", Spoiling)
SPOILED = {
    "agent": {"kind": "dqn", "gamma": 0.0, "hidden": [8], "lr": 0.01, "batch_size": 8},
    "buffer": {"capacity": 200},
    "train": {"steps": 6000, "warmup_steps": 100, "updates_per_step": 0.1},
}
ONE = np.ones(1, np.float32)


@pytest.mark.parametrize("length", [1, 50], ids=["validated", "too costly to validate"])
@pytest.mark.parametrize("has_env_fn", [False, True])
def test_a_run_that_got_worse_means_its_good_policy(has_env_fn, length):
    env_fn = (lambda: Spoiling(length)) if has_env_fn else None
    spec = SPOILED | ({} if env_fn else {"env": toy("Spoiling", length=length)})
    result = training.train(spec, env_fn, out="run")
    assert training.load_policy("run/checkpoint")(ONE) == 0
    assert training.load_policy("run")(ONE) == training.load_policy("run/best")(ONE) == 1
    scored = training.evaluate("run", env_fn)
    assert result["eval"]["mean_return"] == scored["mean_return"] == length
    assert result["best_step"] == scored["step"] <= 3000
    assert metrics()[-1]["eval/mean_return"] == 0
    report = rlbuf("inspect", "run", "--json").json()["checkpoint"]
    assert (report["step"], report["eval"]["mean_return"]) == (scored["step"], length)
    assert report["resumable"] and training.train("run", env_fn)["eval"] == result["eval"]

    start = {"steps": 1, "init_from": "run"}
    with pytest.warns(UserWarning, match="warmup"):
        training.train(spec | {"agent": "dqn", "train": start}, env_fn, out="next")
    assert training.load_policy("next")(ONE) == 1


def test_the_good_policy_outlasts_a_pause():
    class Sour(Spoiling):  # as its count of steps would not outlast one
        def step(self, action):
            self.steps = 3000 * (clock[0] >= 3000 and self is first[0])
            return super().step(action)

    class Clock(training.Callback):
        def on_log(self, line):
            clock[0] = line["step"]

    def run(spec, **options):
        first.clear()
        make = lambda: first.append(Sour(50)) or first[-1]  # noqa: E731
        return training.train(spec, make, [Clock()], **options)

    clock, first = [0], []
    whole = run(SPOILED, out="whole")
    clock[0] = 0
    assert run(SPOILED, out="run", stop_after=5000)["eval"]["mean_return"] == 50
    assert (training.load_policy("run")(ONE), training.load_policy("run/checkpoint")(ONE)) == (1, 0)
    assert run("run")["best_step"] == whole["best_step"] <= 3000
    assert_same_run("run", "whole")


def test_a_paused_run_that_has_outgrown_its_best_means_its_last():
    class Lasting(Spoiling):
        """Episodes grow as the policy gets better, until validating costs too much."""

        def step(self, action):
            self.left -= 1
            return ONE, 1.0, action == 0 or not self.left, False, {}

    spec = {"agent": {"kind": "ppo", "rollout_steps": 1000, "epochs": 4, "lr": 0.01}, "seed": 1}
    spec |= {"train": {"steps": 20_000}, "log": {"every": 500}}
    result = training.train(spec, lambda: Lasting(200), out="run", stop_after=9000)
    assert training.evaluate("run/best", lambda: Lasting(200))["step"] < 9000
    assert training.evaluate("run", lambda: Lasting(200))["step"] == result["best_step"] == 9000


def test_an_env_fn_that_gives_one_instance_has_it_closed_once_and_last():
    only = Spoiling()
    training.train(SPOILED | {"train": {"steps": 2000}}, lambda: only, out="run")
    assert (only.closed, only.steps) == (1, 2000 + 20)


@pytest.mark.parametrize(("sure", "rare", "seed", "wise"), [(1, 100, 0, 1), (-1, -100, 2, 0)])
def test_validation_episodes_that_lack_a_rare_reward_do_not_choose_a_poor_policy(
    sure, rare, seed, wise
):
    class Lottery(Signal):
        def reset(self, seed=None, options=None):
            gym.Env.reset(self, seed=seed)
            return ONE, {}

        def step(self, action):
            return ONE, rare * (self.np_random.random() < 0.03) if action else sure, True, False, {}

    spec = {"agent": "dqn", "seed": seed, "train": {"steps": 3000}}
    training.train(spec, lambda: Lottery(bounds=(0, 1)), out="run")
    assert training.load_policy("run")(ONE) == wise


class Lucky(gym.Env):
    """Whatever the policy, a validation pays its mean, and noise of its own."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    means = (5.0, 5.5, 5.2, 5.1, 1.0, 1.0)
    trained = 0

    def __init__(self, judges=False):
        self.judges, self.turn = judges, 0

    def reset(self, seed=None, options=None):
        return ONE, {}

    def step(self, action):
        Lucky.trained, self.turn = Lucky.trained + (not self.judges), self.turn + 1
        number = Lucky.trained // 10
        noise = 3 * np.sin(2 * np.pi * number * self.turn / 20)  # which sums to 0 over 20 episodes
        return ONE, self.means[number - 1] + noise, True, False, {}


gym.register("toy/Lucky-v0", Lucky)


@pytest.mark.parametrize(("settings", "best"), [([], 40), (["eval.margin=0"], 20)])
def test_best_is_the_latest_that_is_not_worse_beyond_noise(settings, best):
    Lucky.trained = 0
    judged = "eval={every: 10, episodes: 20, env: {kwargs: {judges: true}}}"
    assert train(judged, *settings, agent="dqn", env=toy("Lucky")).json()["best_step"] == best


@pytest.mark.parametrize(("agent", "setting"), [("dqn", "lr_final"), ("ppo", "clip_final")])
def test_a_finished_run_learns_again_when_it_is_given_more_steps(agent, setting):
    rollouts = {"rollout_steps": 100, "epochs": 4} if agent == "ppo" else {}
    spec = {"agent": {"kind": agent, "lr": 0.003, "lr_final": 0, setting: 0, **rollouts}}
    spec["train"] = {"steps": 100} | ({} if rollouts else {"warmup_steps": 99})
    before = training.train(spec, lambda: Signal((0, 1), (0, 1)), out="run")
    after = training.train("run", lambda: Signal((0, 1), (0, 1)), changes=["train.steps=1500"])
    assert before["eval"]["mean_return"] < after["eval"]["mean_return"] == 1


PLANT = """
import gymnasium as gym
import toy_envs

class Plant(toy_envs.Drift):
    def __init__(self, table, topic):
        assert open(table).read() == "1" and topic == "/robot/joints"
        super().__init__()

class Plain(gym.Wrapper):
    pass
"""


def test_a_checkpoint_holds_no_absolute_path_and_still_finds_its_files(tmp_path, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    write("plant.py", PLANT)
    kwargs = {"table": str(write(tmp_path / "table.txt", "1")), "topic": "/robot/joints"}
    env = {"entry_point": "plant.py:Plant", "wrappers": ["plant.py:Plain"], "kwargs": kwargs}
    train(env=env, out="first").ok()
    more = ["train.init_from=first", "buffer.demonstrations=first/buffer.npz", "train.keep=2"]
    score = train(*more, env=env).json()["eval"]
    for file in Path("run").glob("*/**/*.*"):
        assert str(tmp_path.parent).encode() not in file.read_bytes(), file

    shutil.copytree("run/best", "shared")
    write("table.txt", "1")  # which has only the name of the file that it was trained with
    assert "table.txt" in rlbuf("eval", "shared", "--trust").error()
    told = ("--set", f"env.kwargs.table={kwargs['table']}")
    assert rlbuf("eval", "shared", "--trust", "--json", *told).json()["returns"] == score["returns"]
    monkeypatch.chdir(tmp_path)
    assert rlbuf("eval", "project/run", "--trust", "--json").json()["returns"] == score["returns"]
    rlbuf("train", "--resume", "project/run", "--trust", "--set", "train.steps=70").ok()


@pytest.mark.parametrize("writes", [0, 3, 9, 15, 22])
def test_an_overwrite_that_runs_out_of_disk_leaves_the_old_run_whole(writes, monkeypatch):
    def contents():
        files = filter(Path.is_file, Path("run").rglob("*"))
        return {file: file.read_bytes() for file in files if "unfinished-run" not in file.parts}

    def fsync(file):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    allowed = iter(range(writes))
    train().ok()
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in train("seed=1", options=["--overwrite"]).error(1)
    assert contents() == before
    if Path("run/unfinished-run").exists():
        assert rlbuf("train", "--resume", "run/unfinished-run", "--json").json()["finished"]
    train("seed=1", options=["--overwrite"]).ok()
    assert json.loads(Path("run/checkpoint/manifest.json").read_text())["step"] == 60
    assert not [path for path in Path("run").iterdir() if path.name[0] in ".u"]


def test_a_run_outlasts_a_replacement_that_was_killed_and_one_that_failed():
    class Killer(training.Callback):
        def on_log(self, line):
            raise SystemExit

    score = train().json()["eval"]
    with pytest.raises(SystemExit):
        training.train("spec.yaml", None, [Killer()], out="run", overwrite=True, changes=["seed=1"])
    assert "still in run" in train("agent.lr=1e30", options=["--overwrite"]).error(1)
    assert rlbuf("eval", "run", "--json").json()["returns"] == score["returns"]
