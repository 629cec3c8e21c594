"""A run with no `train.steps` ends when it has stopped improving, or when its time is up."""

from types import SimpleNamespace

import numpy as np
import pytest
from command_line import assert_same_run, metrics, rlbuf, sets, toy, train

from rlbuf.training.run import plateau
from rlbuf.training.run.plateau import Plateau

OPEN = "train.steps=null"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(plateau, "PATIENCE", 400)


def stop_of(mean_at, seed, noise=1.0):
    """The step at which a run ends, with an episode every 100 steps."""
    rng, watch = np.random.default_rng(seed), Plateau(2)
    for step in range(1000, 10**7, 1000):
        returns = mean_at(step) + noise * rng.normal(size=10)
        watch.hear(np.zeros(0), [SimpleNamespace(total_reward=x, length=100) for x in returns])
        watch.look(step, 72 * step, 4)
        if watch.share >= 1:
            return step
    return None


@pytest.mark.parametrize("seed", range(5))
def test_it_ends_after_the_gains_do_in_any_units(seed):
    def rising(step):
        return min(step, 200_000) / 10_000

    stop = stop_of(rising, seed)
    assert 300_000 < stop < 800_000
    assert stop == stop_of(lambda step: 1024 * rising(step), seed, 1024)
    assert stop_of(lambda step: 0, seed, noise=0) == 150_000  # it waits longest for a first gain


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_it_says_so_resumes_exactly_and_can_go_on(agent, impatient):
    reply = train(OPEN, agent=agent, out="whole")
    whole = reply.json()
    assert whole["finished"] and whole["stopped_early"] and "have not improved" in reply.err
    assert not train(OPEN, agent=agent, options=["--stop-after", 50]).json()["finished"]
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "whole")
    assert rlbuf("train", "--resume", "run", "--json").json()["steps"] == whole["steps"]

    more = f"train.steps={whole['steps'] + 100}"
    assert rlbuf("train", "--resume", "run", *sets(more), "--json").json()["finished"]
    train(more, agent=agent, out="longer").ok()
    episodes = [[x for x in metrics(run) if "episode/return" in x] for run in ("run", "longer")]
    returns = [[line["episode/return"] for line in own] for own in episodes]
    assert returns[0] == returns[1]  # as no default depends on the budget


def test_the_last_step_owes_nothing_to_logging(impatient):
    steps = [train(OPEN, f"log.every={n}", agent="ppo", out=n).json()["steps"] for n in (70, 9000)]
    assert steps[0] == steps[1]


def test_a_long_run_that_loses_its_budget_goes_on_as_from_a_gain(impatient):
    train("train.steps=3000", "log.every=1000", agent="ppo").ok()
    assert rlbuf("train", "--resume", "run", *sets(OPEN), "--json").json()["steps"] >= 6000


def test_an_env_whose_episodes_never_end_stops_too(impatient):
    env = {"entry_point": "gymnasium.envs.classic_control:PendulumEnv"}
    assert train(OPEN, "eval.max_steps=5", env=env).json()["stopped_early"]


def test_a_budget_is_run_in_full_and_a_falling_rate_implies_one(impatient):
    assert train("train.steps=2000", agent="ppo").json()["steps"] == 2000
    train(OPEN, "agent.lr_final=0", out="falling", options=["--stop-after", 1]).ok()
    assert "steps: 100000" in open("falling/spec.yaml").read()  # noqa: SIM115


def test_minutes_bound_a_run_and_more_let_it_go_on():
    reply = train("train.minutes=1e-9", env=toy("Drift"))
    first = reply.json()
    assert first["finished"] and first["eval"] and first["steps"] < 60
    assert "train.minutes is 1e-09" in reply.err
    assert rlbuf("train", "--resume", "run", "--json").json()["steps"] == first["steps"]
    assert (
        rlbuf("train", "--resume", "run", *sets("train.minutes=9"), "--json").json()["steps"] == 60
    )


@pytest.mark.slow
def test_runs_of_different_lengths_are_compared():
    spec = sets("env.id=rlbuf/CartPole-v1", "train.minutes=0.02")
    report = rlbuf("compare", "CartPole-v1", *spec, "--seeds", 2, "--out", "study", "--json").json()
    assert len(report["variants"][0]["scores"]) == 2
