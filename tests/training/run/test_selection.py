"""Validating as a run goes, stopping early, keeping the best, sampling and recording."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from command_line import assert_same_run, metrics, rlbuf, rows, sets, tiny_spec, toy, train

from rlbuf import training
from rlbuf.buffers import Buffer

SCRIPT = [1, 3, 2, 5, 4, 4, 0, 6]


class Scripted(gym.Env):
    """Whatever the policy, its score is the next of the script as of each tenth training step."""

    observation_space, action_space = toy_envs.Drift().observation_space, toy_envs.SPACES["box"]
    trained = 0

    def __init__(self, judges=False):
        self.judges = judges

    def reset(self, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        Scripted.trained += not self.judges
        pay = SCRIPT[Scripted.trained // 10 - 1] * self.judges
        return np.zeros(2, np.float32), pay, True, False, {"cost": 10 * pay}


gym.register("toy/Scripted-v0", Scripted)


def scripted(*settings, **more):
    Scripted.trained = 0
    judged = ("eval.env.kwargs.judges=true", "eval.every=10", "train={steps: 80, warmup_steps: 0}")
    return train(*judged, *settings, env=toy("Scripted"), **more)


def step_of(checkpoint):
    return json.loads(Path(checkpoint, "manifest.json").read_text())["step"]


@pytest.mark.parametrize(
    ("settings", "steps", "best"),
    [
        ([], 80, 80),
        (["train.stop_at=5"], 40, 40),
        (["train.stop_at=6"], 80, 80),
        (["train.patience=1"], 30, 20),
        (["train.patience=2"], 60, 40),
        (["eval={metric: info/cost, goal: min}"], 80, 70),
        (["eval={metric: info/cost, goal: min}", "train.stop_at=0"], 70, 70),
        (["eval={metric: buffer/rows, goal: min}", "log.every=10"], 80, 10),
    ],
)
def test_validation_decides_the_best_and_the_end(settings, steps, best):
    result = scripted(*settings).json()
    assert (result["steps"], result["best_step"], step_of("run/best")) == (steps, best, best)
    assert result["finished"] and result["stopped_early"] == (steps < 80)
    assert result["eval"]["mean_return"] == SCRIPT[steps // 10 - 1]


def test_a_validation_without_the_figure_is_never_the_best():
    settings = ("eval={metric: loss/critic, goal: min}", "train.warmup_steps=35", "log.every=10")
    assert scripted(*settings).json()["best_step"] >= 40
    assert min(line["step"] for line in metrics() if "eval/validation_loss/critic" in line) == 40


def test_patience_waits_for_updates():
    assert scripted("train={patience: 1, warmup_steps: 35}").json()["steps"] == 50


@pytest.mark.parametrize("workers", [0, 1])
def test_an_episode_that_is_cut_keeps_its_sums(workers):
    settings = ("log.info=[sum(count)]", "eval.max_steps=2", f"env.workers={workers}")
    env = toy("Counting") | {"import": toy_envs.__file__}
    assert train(*settings, env=env).json()["eval"]["info"] == {"sum(count)": 1 + 2}


def test_a_run_that_stopped_early_goes_on_only_when_told():
    assert "train.patience" in scripted("train.patience=1").err
    again = rlbuf("train", "--resume", "run", "--json").json()
    assert again["steps"] == 30 and again["stopped_early"]
    further = rlbuf("train", "--resume", "run", "--json", *sets("train.patience=2")).json()
    assert (further["steps"], further["best_step"]) == (60, 40)


def test_the_best_few_are_kept_and_replaced_with_the_run():
    scripted("train.keep=3").ok()
    kept = {path.name: step_of(path) for path in Path("run/kept-checkpoints").iterdir()}
    assert kept == {"step-80": 80, "step-40": 40, "step-60": 60}
    assert rlbuf("eval", "run/kept-checkpoints/step-40", "--json").json()["step"] == 40
    scripted(options=["--overwrite"]).ok()
    assert not Path("run/kept-checkpoints").exists()


@pytest.mark.parametrize("setting", ["eval.episodes=0", "eval.every=0"])
def test_stopping_with_nothing_to_go_by_is_refused(setting):
    assert "train.stop_at goes by validation" in train("train.stop_at=1", setting).error()
    assert not Path("run").exists()


def test_by_default_a_run_validates_within_its_share_and_learns_the_same():
    longer = ("train.steps=900", "eval.episodes=1")
    train(*longer).ok()
    train(*longer, "eval.every=0", out="plain").ok()
    validated = [line for line in metrics() if "eval/validation_mean_return" in line]
    assert 3 <= len(validated) - 1 <= 0.05 * (900 + 4 * 440) / 5  # episodes last 5 steps or more
    assert [line["step"] for line in metrics() if "eval/mean_return" in line] == [900]
    assert not any("eval/validation_mean_return" in line for line in metrics("plain"))
    np.testing.assert_array_equal(rows()["action"], rows("plain")["action"])

    train(*longer, out="paused", options=["--stop-after", 433]).ok()
    rlbuf("train", "--resume", "paused").ok()
    assert_same_run("run", "paused")


def test_callbacks_are_given_the_validation_score():
    heard = []

    class Listener:
        def on_validation(self, step, result):
            heard.append(result["mean_return"])

        def on_eval(self, step, result):
            assert result["validation"]["mean_return"] == heard[-1] != result["mean_return"]

    training.train(tiny_spec(), callbacks=[Listener()], out="run", changes=["eval.every=20"])
    key = "eval/validation_mean_return"
    assert heard == [line[key] for line in metrics() if key in line] and len(heard) == 3


def test_a_run_may_have_no_evaluation_and_be_scored_later():
    toy_envs.Counting.made = 0
    assert train("eval.episodes=0", env=toy("Counting")).json()["eval"] is None
    assert toy_envs.Counting.made == 1
    assert rlbuf("eval", "run", "--json").json()["episodes"] == 20


@pytest.mark.parametrize("agent", ["ppo", "sac"])
def test_sampling_repeats_and_leaves_training_alone(agent):
    sampled = train("eval={stochastic: true, every: 20}", agent=agent).json()["eval"]["returns"]
    greedy = train(agent=agent, out="plain").json()["eval"]["returns"]
    assert sampled != greedy
    assert rlbuf("eval", "plain", "--stochastic", "--json").json()["returns"] == sampled
    np.testing.assert_array_equal(rows()["action"], rows("plain")["action"])


def test_sampling_a_deterministic_policy_is_noted():
    assert "eval.stochastic has no effect" in train("eval.stochastic=true").ok().err
    assert "nothing to sample" in rlbuf("eval", "run").ok().err


@pytest.mark.parametrize(
    "settings",
    [[], ["env.num_envs=3", "eval.max_steps=7"], ["buffer.view={kind: frame_stack, frames: 2}"]],
)
def test_a_recording_holds_the_episodes_that_were_scored(settings):
    train(*settings).ok()
    for _ in range(2):
        score = rlbuf("eval", "run", "--episodes", 5, "--record", "seen.npz", "--json").json()
    steps, returns = Buffer.load("seen.npz").steps(), []
    for stream in np.unique(steps.stream):
        own = steps.stream == stream
        ends = np.flatnonzero((steps.terminated | steps.truncated)[own]) + 1
        returns += [part.sum() for part in np.split(steps.reward[own], ends)[:-1]]
    np.testing.assert_allclose(sorted(returns), sorted(score["returns"]), rtol=1e-5)
    assert rlbuf("inspect", "seen.npz", "--check").status == 0
    assert "left as it is" in rlbuf("eval", "run", "--record", "run/buffer.npz").error()


def test_a_masked_recording_can_be_cloned():
    env = toy("Cue") | {"action_mask": True}
    train("agent.memory=gru", agent="ppo", env=env).ok()
    rlbuf("eval", "run", "--stochastic", "--record", "seen.npz").ok()
    spec = {"env": env, "data": {"path": "seen.npz"}, "agent": "bc", "train": {"updates": 5}}
    assert training.train(spec, out="clone")["updates"] == 5
    training.train(spec | {"env": {}}, out="unasked")
    assert "action_mask: true" in Path("unasked/spec.yaml").read_text()
