"""The Python, specs and command lines in the user docs of 0.2.0 still run as they were written."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import yaml
from released_files import RELEASED, unpack
from workplace import workplace  # noqa: F401

from rlbuf.buffers import Buffer, FrameStack

from . import manual
from .replaying import rlbuf

EXAMPLES = yaml.safe_load((RELEASED / "0.2.0" / "examples.yaml").read_text("utf-8"))
KEYS = json.loads((RELEASED / "0.2.0" / "keys.json").read_text("utf-8"))
ONE_STEP = ("--stop-after", 1, "--set", "eval.episodes=1", "--set", "eval.max_steps=2")


@pytest.fixture(autouse=True)
def forget_the_examples_envs():
    yield
    for name in ("MyEnv-v0", "Plant-v0"):
        gym.registry.pop(name, None)


def lost(old, new):
    """A list of findings may be empty today."""
    found = {name: set(keys) - set(new.get(name, ())) for name, keys in old.items()}
    found = {name: {k for k in keys if "findings[]" not in k} for name, keys in found.items()}
    return {name: keys for name, keys in found.items() if keys or name not in new}


@pytest.mark.parametrize("page", manual.scripts(EXAMPLES))
def test_a_pages_command_lines_run_and_print_the_same_keys(page):
    today = manual.follow(page, EXAMPLES, slow=bool(os.environ.get("RLBUF_SLOW_TESTS")))
    assert not lost({line: KEYS[page][line] for line in today}, today)


def test_no_flag_part_setting_or_example_is_lost():
    assert not lost(KEYS["offered"], manual.offered())


@pytest.mark.parametrize(
    ("page", "number"),
    [
        (page, number)
        for page, code in EXAMPLES.items()
        for number in range(len(code.get("yaml", ())))
        if page not in ("extending", "offline")  # which other tests train to the end
    ],
)
def test_a_spec_trains(page, number):
    manual.write_stand_ins()
    text = EXAMPLES[page]["yaml"][number]
    if "Taxi-v4" not in gym.registry:  # as in an older gymnasium
        text = text.replace("Taxi-v4", "Taxi-v3")
    is_whole = "agent" in yaml.safe_load(text)
    Path("spec.yaml").write_text(text if is_whole else f"env: CartPole-v1\nagent: dqn\n{text}")
    assert rlbuf("train", "spec.yaml", *ONE_STEP)["steps"] >= 1


@pytest.mark.parametrize("run", ["sac_top_k", "ppo_top_k_lr_final", "table_iql", "log_flat_ddpg"])
def test_a_spec_with_every_setting_filled_in_trains(run):
    text = (unpack("0.2.0", run) / "spec.yaml").read_text().replace("/tmp/fixtures/", "")
    cluster = "cluster: {collectors: 1, block_steps: 10, max_lag: 1}\n" * ("cluster:" not in text)
    Path("spec.yaml").write_text(text + cluster)
    assert rlbuf("train", "spec.yaml", "--stop-after", 1)["steps"] >= 1


@pytest.mark.parametrize("page", ["worker", "python", "recommenders"])
def test_a_pages_own_assertions_hold(page):
    exec(*EXAMPLES[page]["python"], {"__name__": "__main__"})


def test_the_loop_with_a_buffer_learns():
    for code in EXAMPLES["buffer"]["python"]:
        exec(code, {})
    steps = Buffer.load("buffer.npz").steps()
    ended = steps.terminated | steps.truncated
    assert ended[-2000:].sum() < 2000 / 50  # a random policy falls every 22 steps


def test_the_users_sampler_and_agent_learn():
    Path("parts.py").write_text(EXAMPLES["extending"]["python"][0])
    Path("spec.yaml").write_text(EXAMPLES["extending"]["yaml"][0])
    assert rlbuf("train", "spec.yaml", "--out", "run")["eval"]["success_rate"] == 1
    with np.load("run/buffer.npz") as file:
        chances = file["rlbuf/probability"]
    assert chances[-20:].mean() > 5 * chances[:20].mean()


def test_the_users_network_and_encoder_train():
    network, encoder = EXAMPLES["extending"]["python"][2:4]
    Path("parts.py").write_text(network + encoder)
    env = "{id: CartPole-v1, import: parts.py, wrappers: [%s]}"
    stack, short = "{kind: FrameStackObservation, stack_size: 2}", manual.SHORT.split()
    for wrapper, agent in (
        ("", "my_dqn"),
        (stack, "{kind: dqn, encoder: {kind: mean_pool, width: 64}}"),
    ):
        Path("spec.yaml").write_text(f"env: {env % wrapper}\nagent: {agent}")
        assert rlbuf("train", "spec.yaml", *short)["updates"] == 10


def test_the_users_task_and_schedule_learn():
    Path("more_parts.py").write_text(EXAMPLES["extending"]["python"][-1])
    Path("spec.yaml").write_text(EXAMPLES["extending"]["yaml"][1])
    assert rlbuf("train", "spec.yaml")["eval"]["accuracy"] > 0.95


@pytest.mark.slow
def test_the_walkthroughs_policy_holds_the_tank():
    env, use = EXAMPLES["walkthrough"]["python"]
    Path("tank.py").write_text(env)
    init, train = manual.scripts(EXAMPLES)["walkthrough"][:2]
    manual.keys_printed(init)
    rlbuf(*train.split()[1:])
    exec(use, {})


def test_plain_numpy_rebuilds_next_obs():
    buffer = Buffer(4, view=FrameStack(2))
    for step in range(7):
        buffer.add([step], 0, 0.0, [-1 if step == 4 else step + 1], truncated=step == 4)
    buffer.save("buffer.npz")
    with np.load("buffer.npz") as file:
        names = {"np": np, "file": file}
        exec(*EXAMPLES["formats"]["python"], names)
    assert names["next_obs"].ravel().tolist() == [4, -1, 6, 7]


def test_a_buffer_laid_out_as_in_stable_baselines3_is_trained_from():
    rng = np.random.default_rng(0)
    obs = rng.uniform(-1, 1, (21, 1, 3)).astype(np.float32)
    rows = {"observations": obs[:-1], "next_observations": obs[1:], "actions": obs[1:, :, :1]}
    rows |= {"rewards": obs[1:, :, 1], "dones": np.zeros((20, 1)), "timeouts": np.zeros((20, 1))}
    model = SimpleNamespace(replay_buffer=SimpleNamespace(**rows, pos=15, full=False))
    exec(*EXAMPLES["audit"]["python"], {"model": model})
    assert rlbuf("inspect", "buffer.npz")["rows"] == 15
    Path("spec.yaml").write_text(*EXAMPLES["audit"]["yaml"])
    short = ("--set", "train.updates=2", "--set", "eval.episodes=1")
    assert rlbuf("train", "spec.yaml", *short)["updates"] == 2
