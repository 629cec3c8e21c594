"""Training from a buffer.npz."""

from pathlib import Path

import numpy as np
import pytest
from command_line import assert_same_run, rlbuf, sets, train
from workplace import write

from rlbuf.buffers import Buffer

DUEL = "env={id: rlbuf/TaskMarket-v0, kwargs: {preset: duel}}"


def from_file(*changes, out="offline", options=()):
    write("offline.yaml", "data: rows.npz\nagent: bc\ntrain: {updates: 300, device: cpu}\n")
    return rlbuf("train", "offline.yaml", "--out", out, "--json", *sets(*changes), *options)


def save_demands(share, noise=0.0):
    rng = np.random.default_rng(0)
    payoff = rng.uniform(0.2, 1, (2000, 1)).astype(np.float32)
    demand = np.clip(payoff * (share + noise * rng.normal(size=payoff.shape)), 0, 1)
    buffer = Buffer(2000)
    buffer.extend(payoff, demand, demand * np.maximum(1 - demand / payoff, 0), terminated=True)
    buffer.save("rows.npz")


def share_of_the_best(result):
    return result["eval"]["mean_return"] / result["eval"]["baselines"]["best_demand"]["mean_return"]


def test_cloning_copies_the_data_and_a_critic_improves_on_it():
    save_demands(0.8, noise=0.2)
    small = "hidden: [32, 32], batch_size: 128, lr: 3e-3"
    common = (DUEL, "eval.episodes=1500", "env.num_envs=100")
    cloned = from_file(*common, f"agent={{{small}}}").json()
    assert share_of_the_best(cloned) == pytest.approx(0.8 * 0.2 / 0.25, abs=0.1)
    improved = from_file(*common, f"agent={{kind: td3, {small}}}", out="td3").json()
    assert share_of_the_best(improved) > 0.85


def test_without_an_env_there_is_no_score_until_one_is_named():
    save_demands(0.5)
    result = from_file("train.updates=5").json()
    assert (result["eval"], result["updates"]) == (None, 5)
    assert "--set env.id" in rlbuf("eval", "offline").error()
    assert rlbuf("eval", "offline", "--json", *sets(DUEL)).json()["episodes"] == 20


@pytest.mark.parametrize(("source", "agent"), [("dqn", "bc"), ("dqn", "dqn"), ("ppo", "td3")])
def test_a_runs_own_buffer_trains_another_which_resumes_exactly(source, agent):
    train(*["buffer.view=frame_stack"] * (source == "dqn"), agent=source).ok()
    changes = (
        f"agent={agent}",
        "data.path=run/buffer.npz",
        "train.updates=9",
        "buffer.sampler=pser",
    )
    from_file(*changes, "env.normalize=true", out="whole").ok()
    from_file(*changes, "env.normalize=true", options=["--stop-after", 4]).ok()
    rlbuf("train", "--resume", "offline").ok()
    assert_same_run("whole", "offline")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("env=Pendulum-v1", "has the shapes"),
        ("buffer.n_step=3", "no streams"),
        ("buffer.capacity=100", "would drop"),
        ("data.split=time", "not a setting of 'transitions'"),
        ("data.path=absent.npz", "absent.npz"),
    ],
)
def test_what_does_not_fit_the_file_is_refused(change, cause):
    save_demands(0.5)
    assert cause in from_file(change).error()
    assert not Path("offline").exists()


def test_cloning_needs_a_file():
    write("spec.yaml", "env: CartPole-v1\nagent: bc\n")
    assert "data.path" in rlbuf("train", "spec.yaml").error()


def save_as_sb3(obs, actions):
    """Arrays shaped (time, env, ...), with even single numbers as columns."""
    rows = {"observations": obs, "next_observations": obs[::-1], "actions": actions}
    np.savez("rows.npz", **rows, rewards=np.ones((50, 2)), dones=np.ones((50, 2)))


def test_actions_are_held_to_the_envs():
    rng, short = np.random.default_rng(0), ("train.updates=2", "eval.episodes=1")
    save_as_sb3(rng.random((50, 2, 3)), rng.uniform(-1, 1, (50, 2, 1)))
    assert "RescaleAction" in from_file("env=Pendulum-v1", *short).error()
    rescaled = "env.wrappers=[{kind: RescaleAction, min_action: -1, max_action: 1}]"
    assert "RescaleAction" not in from_file("env=Pendulum-v1", rescaled, *short, out="b").ok().err
    save_as_sb3(rng.random((50, 2, 3)), np.full((50, 2, 1), 50.0))
    assert "100 rows are out of bounds" in from_file("env=Pendulum-v1", *short, out="c").ok().err
    save_as_sb3(rng.random((50, 2, 4)), np.full((50, 2, 1), 5))
    assert "takes 0 to 1" in from_file("env=CartPole-v1", "agent=dqn", out="d").error()


def test_columns_of_single_numbers_are_choices():
    rng, short = np.random.default_rng(0), ("agent=dqn", "train.updates=2", "eval.episodes=1")
    save_as_sb3(rng.integers(16, size=(50, 2, 1)), rng.integers(4, size=(50, 2, 1)))
    assert from_file("env=FrozenLake-v1", *short).json()["eval"]["episodes"] == 1
    save_as_sb3(rng.random((50, 2, 4)), rng.integers(2, size=(50, 2, 1)))
    from_file(*short, out="alone").ok()
    assert rlbuf("eval", "alone", "--json", *sets("env.id=CartPole-v1")).json()["mean_return"] > 5
