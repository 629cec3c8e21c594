"""Files that the product wrote at format version 1, which every later release must open."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command_line import metrics, rlbuf
from workplace import workplace  # noqa: F401

from rlbuf.buffers import Buffer
from rlbuf.training import Worker, load_policy

FOLDER = Path(__file__).parent / "version_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("agent", ["ddpg", "td3", "sac", "dqn", "ppo"])
def test_a_run_opens_whole_and_resumes(agent):
    shutil.copytree(FOLDER / agent, "run")
    expected, buffer, policy = EXPECTED[agent], Buffer.load("run/buffer.npz"), load_policy("run")
    assert buffer.steps().obs.tolist() == expected["obs"]
    assert buffer.probabilities() == pytest.approx(expected["probabilities"])
    assert buffer.sample(8).ids.tolist() == expected["draw"]
    actions = [np.ravel(policy(obs)) for obs in buffer.steps().obs]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)

    assert rlbuf("inspect", "run", "--check", "--json").json()["checkpoint"]["step"] == 27
    before = metrics()
    assert rlbuf("eval", "run/best", "--json").json()["step"] == 20
    assert rlbuf("train", "--resume", "run", "--json").json()["steps"] == 40
    assert metrics()[: len(before)] == before


@pytest.mark.parametrize(
    ("history", "items"),
    [("1,2", "12 8 10 4 22 62 6 42 32 18"), ("7:5,30:1,12:4", "2 8 10 4 22 62 6 42 32 18")],
)
def test_a_recommender_gives_the_same_lists(history, items):
    found = rlbuf("recommend", FOLDER / "recommender", "--history", history, "--json").json()
    assert found["items"] == items.split()


def test_a_worker_names_its_demand():
    demand = Worker.load(FOLDER / "worker").demand([0.5], explore=False)
    assert demand == pytest.approx(EXPECTED["worker"], abs=1e-5)
