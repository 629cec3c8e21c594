"""Where sampled actions beat the best ones on validation, the policy samples in every use."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import yaml
from command_line import rlbuf, toy, train
from gymnasium.spaces import Box, Discrete

from rlbuf import training
from rlbuf.core.data import leaves
from rlbuf.training import load_policy

pytestmark = pytest.mark.filterwarnings("ignore")


class Blindfold(gym.Env):
    """Pays for an action that differs from the last, which it does not show."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def reset(self, seed=None, options=None):
        self.last, self.left = None, 20
        return np.ones(1, np.float32), {}

    def step(self, action):
        reward, self.last, self.left = float(action != self.last), action, self.left - 1
        return np.ones(1, np.float32), reward, False, not self.left, {}


def says(run="run"):
    return yaml.safe_load(Path(run, "spec.yaml").read_text())["eval"]["stochastic"]


def test_it_is_found_recorded_and_can_be_overruled():
    spec = {"agent": "ppo", "train": {"steps": 1024}}
    score = training.train(spec, Blindfold, out="run")["eval"]["mean_return"]
    assert score > 8 and says() is True
    assert training.evaluate("run", Blindfold)["mean_return"] == score
    assert training.evaluate("run", Blindfold, stochastic=False)["mean_return"] == 1
    policy, obs = load_policy("run"), np.ones((50, 1))
    assert set(policy.batch(obs)) == {0, 1} and len(set(policy.batch(obs, stochastic=False))) == 1

    greedy = training.train(spec | {"eval": {"stochastic": False}}, Blindfold, out="greedy")
    assert greedy["eval"]["mean_return"] == 1 and not load_policy("greedy").stochastic


def test_a_policy_that_gains_nothing_by_it_is_greedy():
    train(agent="ppo", env=toy("Spaces", action="choice")).ok()
    assert says() is False and not load_policy("run").stochastic
    assert "only a record" not in rlbuf("train", "--resume", "run").ok().err


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        ("ppo", toy("Cue")),
        pytest.param("ppo", toy("Spaces", action="mixed"), marks=pytest.mark.slow),
        pytest.param(
            "sac", toy("Drift") | {"wrappers": [{"kind": "NormalizeObservation"}]},
            marks=pytest.mark.slow,
        ),
    ],
)  # fmt: skip
def test_an_export_takes_draws_and_gives_the_policys_distribution(agent, env):
    train("eval.stochastic=true", agent=agent, env=env).ok()
    inputs = rlbuf("export", "run", "--out", "policy.onnx", "--json").json()["inputs"]
    rng, count = np.random.default_rng(0), 4000
    given = {n: np.ones((count, *x["shape"][1:]), x["dtype"]) for n, x in inputs.items()}
    given["draws"] = rng.standard_normal(given["draws"].shape, np.float32)
    if "action_mask" in given:
        given["action_mask"][:, 0] = 0
    exported = onnxruntime.InferenceSession("policy.onnx").run(None, given)
    own = load_policy("run").batch(given["obs"], given.get("action_mask"))
    for theirs, (_, ours) in zip(exported, leaves(own), strict=True):
        assert theirs.mean(0) == pytest.approx(ours.mean(0), abs=0.06)
        assert theirs.std(0) == pytest.approx(ours.std(0), abs=0.06) and ours.std() > 0.1
    assert "action_mask" not in given or exported[0].min() > 0


@pytest.mark.slow
def test_a_policy_whose_draws_have_no_export_samples_and_is_exported_greedy():
    train("eval.stochastic=true", "agent.policy=beta", agent="ppo").ok()
    assert load_policy("run").stochastic
    assert "--greedy" in rlbuf("export", "run", "--out", "policy.onnx").error()
    assert "draws" not in rlbuf("export", "run", "--out", "policy.onnx", "--greedy").ok().out
