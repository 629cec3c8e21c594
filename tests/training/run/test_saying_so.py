"""A run that is slower, ignores a setting, or has lost something says so."""

import itertools
import re
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from command_line import AGENTS, metrics, rlbuf, rlbuf_in_a_new_process, sets, tiny_spec, toy, train
from rich.cells import cell_len
from workplace import write

from rlbuf import training
from rlbuf.agents import DQN
from rlbuf.training import InputError, RunError, register

COMPILED = {"update": "compiled", "reason": None}
VARIANTS = [
    *((agent, []) for agent in AGENTS),
    ("bc", ["data.path=data"]),
    ("td3", ["data.path=data"]),
    ("ddpg", ["agent.action_penalty=0.1", "buffer.sampler=lap", "env.normalize=true"]),
    ("sac", ["agent.tune_entropy=false", "agent.critics=3", "agent.activation=tanh"]),
    ("dqn", ["agent.dueling=true", "agent.double=false", "agent.loss=huber"]),
    ("ppo", ["agent.entropy=0.01", "agent.clip_final=0.1", "buffer.sampler=top_k"]),
    ("ppo", ["agent.entropy=0.01", "env.kwargs.action=choice"]),
    ("ppo", ["env.kwargs.action=choices"]),
    (
        "ppo",
        ["agent.policy=beta", "agent.entropy=0.01", "agent.target_kl=0.01", "agent.memory=lstm"],
    ),
    ("sac", ["agent.layer_norm=true", "agent.memory=gru"]),
    ("dqn", ["env.id=toy/Spaces-v0", "env.kwargs.obs=image"]),
]


@pytest.mark.parametrize(("agent", "settings"), VARIANTS)
def test_built_in_agents_are_on_the_compiled_path(agent, settings):
    if "data.path=data" in settings:
        train(out="data").ok()
        settings = [*settings, "train.updates=4"]
    reply = train(*settings, "train.backend=compiled", agent=agent)
    assert reply.json()["backend"] == COMPILED and reply.json()["updates"]


def test_several_learners_are_on_the_compiled_path():
    short = sets("train={steps: 128, warmup_steps: 32, backend: compiled}", "eval.episodes=1")
    reply = rlbuf("train", "market-workers", "--json", *short, *sets("agent.hidden=[4]"))
    assert reply.json()["backend"] == COMPILED and reply.json()["updates"]


def test_a_run_that_learns_before_it_ever_acts_is_compiled_too():
    train(out="data").ok()
    arguments = [tiny_spec("td3", env={}), "--json", *sets("data=data", "train.updates=4")]
    assert rlbuf_in_a_new_process("train", *arguments).json()["backend"] == COMPILED


ENCODER = """
import torch
from rlbuf.agents import Encoder, compiled
from rlbuf.training import register

@register("own")
{mark}
class Own(Encoder):
    def __init__(self, space):
        super().__init__()
        self.size, self.calls = 2, 0

    def forward(self, obs):
        self.calls += {counts} * torch.is_grad_enabled()
        return {features}.flatten(1)[:, :1].repeat(1, 2)
"""


@pytest.mark.parametrize(
    ("mark", "counts", "features", "update", "reason", "status"),
    [
        ("@compiled", 0, "obs.sin()", "compiled", "sin", 0),
        ("@compiled", 0, "(obs / (1 + obs.abs().max().item()))", "torch", "reads a tensor", 1),
        ("", 1, "obs", "compiled", "Own.forward (it is not @compiled)", 0),
    ],
)
def test_a_run_says_what_is_left_to_torch_or_refuses(
    mark, counts, features, update, reason, status
):
    text = ENCODER.format(mark=mark, counts=counts, features=features)
    code = write(f"own_{update}_{counts}.py", text)
    settings = [f"env.import={code}", "agent.encoder=own"]
    reply = train(*settings, agent="ppo")
    backend = reply.json()["backend"]
    assert backend["update"] == update and reason in backend["reason"] and reason in reply.err
    assert rlbuf("train", "--resume", "run", "--json", "--trust").json()["backend"] == backend
    strict = train(*settings, "train.backend=compiled", agent="ppo", out="other")
    assert strict.status == status and reason in strict.err


@pytest.mark.parametrize(
    ("agent", "setting", "others"),
    [
        ("bc", "data.reward={rating: 2}", ["data.path=synthetic"]),
        ("bc", "agent.gamma=0.5", ["data.path=synthetic"]),
        ("ddpg", "agent.noise=0.5", ["data.path=synthetic"]),
        ("ddpg", "eval.episodes=3", ["data.path=synthetic"]),
        ("ddpg", "agent.dropout=0.1", []),
        ("ddpg", "eval.k=5", []),
        ("ddpg", "agent.target_noise_clip=0.1", []),
        ("ddpg", "env.workers=2", ["env.id=rlbuf/TaskMarket-v0", "env.kwargs={}"]),
        ("ddpg", "env.normalize=true", ["env.id=toy/Spaces-v0", "env.kwargs.obs=choice"]),
        ("ppo", "agent.std=0.5", ["env.kwargs.action=choice"]),
        ("ppo", "train.warmup_steps=5", []),
    ],
)
@pytest.mark.slow
def test_a_setting_with_no_effect_is_reported(agent, setting, others):
    if "data.path=synthetic" in others:
        spec = "{data: {embedding_size: 2}, train: {updates: 1}, eval: {max_cases: 5}}"
        command = ["train", write("log.yaml", spec), *sets(f"agent={agent}", *others)]
    else:
        command = ["train", tiny_spec(agent), *sets(*others)]
    assert "no effect" not in rlbuf(*command).ok().err
    assert f"{setting.partition('=')[0]} has no effect" in rlbuf(*command, *sets(setting)).ok().err


@pytest.mark.parametrize("damage", ["missing", "empty", "mid_line", "zeros"])
@pytest.mark.parametrize("stop", [40, 60])
@pytest.mark.slow
def test_resuming_over_damaged_metrics_says_so_and_leaves_a_readable_file(damage, stop):
    train(options=["--stop-after", stop]).ok()
    path, whole = Path("run/metrics.jsonl"), metrics()
    text = path.read_bytes()
    path.write_bytes({"mid_line": text[:-9], "zeros": text[:-9] + bytes(9)}.get(damage, b""))
    if damage == "missing":
        path.unlink()
    assert "metrics.jsonl is cut short" in rlbuf("train", "--resume", "run").ok().err
    if damage in ("mid_line", "zeros"):
        assert metrics()[: len(whole) - 1] == whole[:-1]
    rlbuf("plot", "run").ok()
    assert "cut short" not in rlbuf("train", "--resume", "run").ok().err


@pytest.mark.parametrize("place", ["__init__", "reset", "step"])
def test_an_env_that_exits_is_a_failure(place, monkeypatch):
    def leave(*arguments, **options):
        raise SystemExit(0)

    monkeypatch.setattr(toy_envs.Drift, place, leave)
    assert "SystemExit" in train().error(1 if place == "step" else 2)


@pytest.mark.parametrize("flag", [np.nan, np.float32("nan"), 0.5, "False", np.array([np.nan])])
@pytest.mark.parametrize("place", [2, 3])
def test_an_ending_that_is_neither_true_nor_false_is_refused(flag, place, monkeypatch):
    step = toy_envs.Drift.step
    changed = lambda *a: [flag if i == place else x for i, x in enumerate(step(*a))]  # noqa: E731
    monkeypatch.setattr(toy_envs.Drift, "step", changed)
    assert "must be true or false" in train().error(1)


def test_infinite_weights_stop_a_run_unless_they_began_so():
    @register("exploding")
    class Exploding(DQN):
        def build(self):
            super().build()
            self.mask, self.total = torch.tensor([-np.inf]), torch.ones(1)

        def learn(self, batch):
            self.total *= 10 if self.settings.double else 1e30
            return super().learn(batch)

    env = toy("Drift", action="choice")
    train(agent="exploding", env=env, out="fine").ok()
    assert "total are no longer finite" in train(
        "agent.double=no", agent="exploding", env=env
    ).error(1)


def test_errors_raised_to_python_name_no_flag():
    write("code.py", "")
    train("env.import=code.py", options=["--stop-after", 30]).ok()
    training.train(tiny_spec(env={}), toy_envs.Drift, out="made")
    for cure, call in {
        "overwrite=True": lambda: training.train(tiny_spec(), out="run"),
        "trust=True": lambda: training.evaluate("run"),
        "changes: seed": lambda: training.train("run", changes=["seed=1"], trust=True),
        "changes takes": lambda: training.train(tiny_spec(), changes=["seed"]),
        "changes: agent.lr": lambda: training.train(tiny_spec(), changes=["agent.lr=x"]),
        "`episodes`": lambda: training.evaluate("run", episodes=0, trust=True),
        "changes=['env.id=ID']": lambda: training.evaluate("made"),
        "train('bad')": lambda: training.train(
            tiny_spec(env=toy("Faulty", fault="raises")), out="bad"
        ),
    }.items():
        with pytest.raises((InputError, RunError)) as caught:
            call()
        assert cure in str(caught.value) and " --" not in f" {caught.value}"
    assert "--trust" in rlbuf("eval", "run").error()


def test_a_no_break_space_inside_a_value_is_kept():
    spec = 'name:\xa0"a\xa0b"\nenv:\n\xa0\xa0id: toy/Drift-v0\xa0\n'
    spec += "\xa0\xa0kwargs: {pay: {0: 0, x\xa0y: c\xa0d}}\n"
    write("pasted.yaml", spec + "agent: ddpg\ntrain: {steps: 1}\neval: {episodes: 1}")
    rlbuf("train", "pasted.yaml", "--out", "run").ok()
    saved = Path("run/spec.yaml").read_text()
    assert all(f'"{text}"' in saved for text in ("a\xa0b", "x\xa0y", "c\xa0d"))


@pytest.fixture
def terminal(monkeypatch):
    for name, value in {"COLUMNS": "60", "FORCE_COLOR": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)


def test_the_time_left_is_shown_once_it_means_something(terminal, monkeypatch):
    """A step takes 0.1 s, and the first update an hour."""
    clock, step, updates = [0.0], toy_envs.Drift.step, itertools.count()

    def tick(*arguments):
        clock[0] += 3600 if next(updates) == 20 else 0.1
        return step(*arguments)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(toy_envs.Drift, "step", tick)
    left = re.findall(r"([\d.]+) (s|min) left", train("train.updates_per_step=1").ok().err)
    assert left and all(unit == "s" and float(number) <= 4 for number, unit in left)


def test_the_live_display_fits_60_columns(terminal):
    gym.register("Mine" + "Long" * 8 + "-v0", toy_envs.Drift)
    settings = ["train.steps=1e7", "buffer.capacity=1e6"]
    reply = train(*settings, agent="sac", env="Mine" + "Long" * 8, options=["--stop-after", 60])
    shown = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", reply.ok().err)
    assert max(map(cell_len, re.split(r"[\r\n]", shown))) <= 60 and "…" not in shown
    assert "60 / 10,000,000" in shown and "60 / 1,000,000" in shown and "entropy_weight" in shown


def test_the_age_axis_says_which_way_it_runs():
    train().ok()
    rlbuf("inspect", "run", "--plot", "a.svg").ok()
    assert "from the newest to the oldest" in Path("a.svg").read_text()
