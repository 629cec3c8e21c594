import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from agent_tools import act
from command_line import rlbuf, sets, toy, train
from toy_envs import SPACES
from workplace import write

from rlbuf.agents import DDPG, Context
from rlbuf.core.data import leaves
from rlbuf.recsys.logs import synthetic
from rlbuf.training import load_policy
from rlbuf.training.export import trials
from rlbuf.training.export.graph import PolicyGraph
from rlbuf.training.spec.parts import parts


@pytest.mark.parametrize(
    ("kind", "settings", "action"),
    [
        *((kind, {}, "boxes") for kind in ("ddpg", "sac", "ddpg_worker", "bc")),
        ("td3", {}, "int8"),
        ("dqn", {"dueling": True}, "choices"),
        ("bc", {}, "bits"),
        ("ppo", {"policy": "beta"}, "mixed"),
        ("ppo", {"angles": [1]}, "lopsided"),
        ("ppo", {}, "unbounded"),
    ],
)
@pytest.mark.parametrize("obs", [name for name in SPACES if name != "text"])
def test_the_graph_acts_as_the_agent_does(kind, settings, action, obs):
    context = Context(SPACES[obs], SPACES[action], np.random.default_rng(0), normalize=True)
    agent = parts("agent")[kind](settings | {"hidden": [8]}, context)
    agent.observations.absorb(trials._trial_observations(agent))
    batch = trials._trial_observations(agent)
    expected = [leaf for _, leaf in leaves(act(agent, batch))]
    found = PolicyGraph([agent])(*(torch.tensor(leaf) for _, leaf in leaves(batch)))
    for ours, theirs in zip(expected, found, strict=True):
        np.testing.assert_allclose(theirs.numpy(), ours, atol=1e-4, strict=True)


def test_normalisation_and_action_scaling_are_inside_the_model():
    train("env.normalize=true", env=toy("Drift", action="lopsided", offset=1000)).ok()
    facts = rlbuf("export", "run", "--out", "policy.onnx", "--json").json()
    assert facts["inputs"] == {"obs": {"shape": ["batch", 2], "dtype": "float32"}}
    obs = np.float32([[1000.5, 999.2]])
    (action,) = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"obs": obs})
    np.testing.assert_allclose(action[0], load_policy("run")(obs[0]), rtol=1e-5)
    assert b"agents" not in Path("policy.onnx").read_bytes()  # no paths of source files


def test_nested_spaces_give_named_inputs_and_outputs():
    train(agent="ppo", env=toy("Spaces", obs="image_and_more", action="mixed")).ok()
    facts = rlbuf("export", "run/best", "--out", "policy.onnx", "--json").json()
    assert list(facts["inputs"]) == ["obs/eye", "obs/gear"]
    assert list(facts["outputs"]) == ["action/a/0", "action/a/1/n", "action/z"]


def test_a_model_that_disagrees_is_not_written(monkeypatch):
    train().ok()
    assert ".onnx" in rlbuf("export", "run", "--out", "spec.yaml").error()
    monkeypatch.setattr(DDPG, "greedy", lambda self, obs: self.actor(obs) + 0.5)
    assert "disagrees" in rlbuf("export", "run", "--out", "policy.onnx").error(1)
    assert not Path("policy.onnx").exists()


@pytest.mark.parametrize("encoder", ["flat", "gru"])
@pytest.mark.slow
def test_a_bundle_matches_recommend_with_onnxruntime_alone(encoder):
    pl.DataFrame(synthetic.generate(users=60, items=100, rows=2000)).write_csv("log.csv")
    write("spec.yaml", "data: {path: log.csv, frame_size: 3, embedding_size: 8}\nagent: bc")
    changes = sets(f"agent={{state_encoder: {encoder}, lr: 1e-2}}", "train.updates=10")
    rlbuf("train", "spec.yaml", "--out", "run", *changes, *sets("data.repeats=false")).ok()
    rlbuf("export", "run", "--out", "bundle", "-k", 5).ok()
    ids = json.loads(Path("bundle/items.json").read_text())["ids"]
    model = onnxruntime.InferenceSession("bundle/model.onnx")
    for history in (
        [(ids[3], 5)],
        [(i, 2 + n % 3) for n, i in enumerate(ids[:7])],
        [(ids[9], None)],
    ):
        text = ",".join(f"{i}:{rating}" if rating else i for i, rating in history)
        expected = rlbuf("recommend", "run", "--history", text, "-k", 5, "--json").json()["items"]
        for padding in ([], [("", 1)] * 2):
            items, ratings = zip(*padding, *history, strict=True)
            inputs = {"history": np.array([items], object), "ratings": np.float32([ratings])}
            assert model.run(None, inputs)[0][0].tolist() == expected
    everything_but_one = {"history": np.array([ids[1:]], object)}
    everything_but_one["ratings"] = np.full((1, len(ids) - 1), 3, np.float32)
    assert model.run(None, everything_but_one)[0][0].tolist() == [ids[0], "", "", "", ""]
    code = Path("bundle/README.md").read_text().split("```")[1].removeprefix("python")
    subprocess.run([sys.executable, "-c", code], cwd="bundle", check=True, capture_output=True)
    assert "already exists" in rlbuf("export", "run", "--out", "bundle").error()
