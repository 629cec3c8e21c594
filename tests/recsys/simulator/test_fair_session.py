import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from command_line import rlbuf, sets

from rlbuf.recsys.logs import synthetic
from rlbuf.recsys.simulator.fair_session import FairSession
from rlbuf.recsys.simulator.taste_session import TasteSession

LOG = "env.kwargs.log=log.csv"


@pytest.fixture(autouse=True)
def log(workplace):
    pl.DataFrame(synthetic.generate(users=60, items=40, rows=1500)).write_csv("log.csv")


@pytest.mark.parametrize(("version", "repeats"), [(0, True), (1, False)])
def test_only_the_new_version_bars_an_agent_from_the_history(version, repeats):
    env = gym.make(f"rlbuf/SlateSession-v{version}", log="log.csv", action_mode="vector")
    env.reset(seed=0)
    env.step(action := np.ones(env.action_space.shape, np.float32))
    history = env.step(action)[0]["user_history"]["history"]
    assert (len(set(history)) < 12) == repeats


def test_aversion_keeps_near_duplicates_out_of_a_slate():
    env = FairSession("log.csv", slate_size=2)
    env.model.topics[1:] = np.eye(env.model.topics.shape[1])[0]
    env.model.topics[3] = np.roll(env.model.topics[3], 1)
    env.embeddings[:, 0] = -0.01 * np.arange(len(env.embeddings))
    actions = np.zeros((2, *env.action_space.shape), np.float32)
    actions[:, 0], actions[1, -1] = 1, 1
    assert env.slates(actions, np.zeros((2, 12), np.int32)).tolist() == [[1, 2], [1, 3]]


@pytest.mark.slow
def test_an_estimate_from_a_simulated_log_holds_the_true_value():
    world = sets(LOG, "env.kwargs.steps=1", "env.kwargs.slate_size=1", "env.kwargs.history=1")

    def simulate(policy, *options, sessions=3000):
        return rlbuf("simulate", policy, "--sessions", sessions, "--json", *world, *options).json()

    simulate("popular", "--explore", 0.8, "--out", "shown.csv", *sets("env.kwargs.steps=2"))
    simulate("popular", "--explore", 0.8, "--out", "later.csv", "--seed", 1)
    changes = (
        "data.path=shown.csv",
        "data.reward={reward: 1}",
        "train.updates=30",
        "data.split=none",
    )
    rlbuf("train", "movies-frame", "--out", "run", *sets(*changes, "agent=reinforce")).ok()
    found = rlbuf("estimate", "run", "--data", "later.csv", "--json").json()
    truth = simulate("run", sessions=30_000)  # so that its own noise is small beside the intervals
    for estimate in found["estimates"].values():
        low, high = estimate["interval"]
        assert low < truth["reward_a_row"]["value"] < high < low + 0.4


def test_a_slate_policy_recommends_and_faces_the_constant_list():
    changes = LOG, "env.num_envs=4", "train.steps=128", "eval={episodes: 20, every: 0}"
    result = rlbuf("train", "slate-ppo", "--out", "run", "--json", *sets(*changes)).json()["eval"]
    returns = {name: own["mean_return"] for name, own in result["baselines"].items()}
    assert returns["constant"] > returns["random"]
    env, slate = TasteSession("log.csv"), rlbuf("recommend", "run", "--user", 3, "--json").json()
    past, _ = env.user_model.past(np.flatnonzero(env.user_model.user_ids == "3"), 12)
    assert len(slate["items"]) == 6 and not set(slate["items"]) & set(env.item_ids[past[0]])


def test_random_writes_no_log_whose_propensities_would_be_1():
    assert "--explore 1" in rlbuf("simulate", "random", "--out", "shown.csv").error()
