import copy
import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from command_line import rlbuf, sets
from numpy.testing import assert_allclose, assert_array_equal

from rlbuf.recsys.logs.frames import from_columns
from rlbuf.recsys.serving.slates import profiles
from rlbuf.recsys.simulator.responses import ResponseModel, sigmoid
from rlbuf.recsys.simulator.taste_session import TasteSession
from rlbuf.recsys.simulator.user_model import generate

USERS = 53


def tagged_log(strength, items, in_turn=False):
    """Users like some of 4 tags, this much in log-odds. In turn, each leaves as the next comes."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(200, size=12_000), rng.integers(items, size=12_000)
    user = np.sort(user) if in_turn else user
    logits = rng.normal(size=200)[user] + strength * rng.normal(size=(200, 4))[user, item % 4]
    log = from_columns({"user": user, "item": item, "click": rng.random(12_000) < sigmoid(logits)})
    return log, ({}, {"tag": np.append(0, 1 + log.item_ids.astype(int) % 4)})


@pytest.mark.parametrize(
    ("items", "has_tags", "source"), [(60, False, "responses"), (6000, True, "feature tag")]
)
def test_a_taste_that_the_log_shows_predicts_held_out_responses_better(items, has_tags, source):
    log, features = tagged_log(1.5, items)
    features = features if has_tags else ({}, {})
    old, new = (ResponseModel(log, features, 0.2, has_taste) for has_taste in (False, True))
    assert new.taste == source
    assert new.scores["click"]["auc"] > old.scores["click"]["auc"] + 0.03


def test_users_who_differ_only_in_how_much_they_click_get_no_taste():
    old, new = (ResponseModel(*tagged_log(0, 60), 0.2, has_taste) for has_taste in (False, True))
    assert new.taste is None and new.scores == old.scores


def test_where_the_latest_rows_are_newcomers_each_users_last_rows_are_held_out():
    log, features = tagged_log(1.5, 60, in_turn=True)
    old, new = (ResponseModel(log, features, 0.2, has_taste) for has_taste in (False, True))
    assert_array_equal(old.fitted, np.arange(9600))
    assert new.split == "user" and new.taste
    for user in range(200):
        rows = np.flatnonzero(log.user == user)
        fitted = new.fitted[log.user[new.fitted] == user]
        assert_array_equal(fitted, rows[: len(fitted)])
        assert abs(len(fitted) - 0.8 * len(rows)) <= 1


@pytest.mark.parametrize("in_turn", [False, True])
def test_held_out_responses_do_not_reach_the_taste(in_turn):
    log, features = tagged_log(1.5, 60, in_turn)
    before = ResponseModel(log, features, 0.2, has_taste=True)
    log.values["click"][np.setdiff1d(np.arange(12_000), before.fitted)] = 0
    after = ResponseModel(log, features, 0.2, has_taste=True)
    assert_array_equal(
        after.tastes * after.affinity_weights, before.tastes * before.affinity_weights
    )


@pytest.mark.parametrize("likes", ["1" * 12, "0" * 12, "01" * 6])
def test_a_tiny_log_makes_a_simulator(workplace, likes):
    rows = "".join(f"u{n % 2},i{n // 2},{like}\n" for n, like in enumerate(likes))
    Path("log.csv").write_text("user,item,like\n" + rows)
    env = TasteSession("log.csv", slate_size=2)
    assert env.observation_space.contains(env.reset(seed=0)[0]) and env.model.taste is None
    assert "no taste" in env.notes[-1] and not TasteSession().notes


def test_knowing_each_user_beats_the_constant_list_in_the_latest_version_alone():
    def earned(policy, *changes):
        done = rlbuf("simulate", policy, "--sessions", 100, "--json", *sets(*changes))
        return done.json()["return"]["value"]

    assert earned("far_sighted") > 1.25 * earned("constant")
    assert earned("random", "env.id=rlbuf/SlateSession-v1") != earned("random")
    assert "env.id" in rlbuf("simulate", "random", *sets("env.id=CartPole-v1")).error()


def test_an_aversion_to_boredom_runs_from_none_to_2():
    env, rng = TasteSession(), np.random.default_rng(0)
    env.model = copy.copy(env.model)
    env.model.topics = np.ones_like(env.model.topics)  # so that all but the first pick bore
    env.model.topics[0] = 0
    vector, past = rng.uniform(-1, 1, (1, 17)), np.zeros((1, 1), np.int32)
    plain = np.sort(env.embeddings[1:] @ vector[0])[:-3:-1]
    for value, aversion in [(-1, 0), (0, 1), (1, 2)]:
        scores = env.ranked(np.append(vector, [[value]], 1), past, 2)[1][0]
        assert_allclose(scores[0] - scores[1], plain[0] - plain[1] + aversion, atol=1e-5)


def trained(version):
    """A user's last slate by `recommend`, and their whole history."""
    log = pl.DataFrame(generate(USERS, 40, 1500)).unique(["user", "item"], maintain_order=True)
    log = log.with_row_index("time").with_columns(
        user=pl.format("person{}", "user"), like=pl.col("like").cast(int)
    )
    log.write_csv("log.csv")
    Path("users.csv").write_text(
        "user,b,a\n" + "".join(f"person{n},{n % 3},{n % 2}\n" for n in range(USERS))
    )
    env = f"env.id=rlbuf/SlateSession-v{version}", "env.num_envs=4"
    kwargs = "env.kwargs={log: log.csv, user_features: users.csv, held_out: 0}"
    changes = sets(*env, kwargs, "train.steps=128", "eval={episodes: 1, every: 0}")
    rlbuf("train", "slate-ppo", "--out", "run", *changes).ok()
    return rlbuf("recommend", "run", "--user", "person3", "--json").json(), log.filter(
        user="person3"
    )


def assert_holds_no_users(path):
    assert b"person" not in Path(path).read_bytes()
    assert not [table.name for table in onnx.load(path).graph.initializer if USERS in table.dims]


@pytest.mark.parametrize("version", [0, 1, 2])
def test_a_bundle_gives_a_users_slate_and_holds_no_users(workplace, monkeypatch, version):
    slate, past = trained(version)
    rlbuf("export", "run", "--out", "bundle", "--scores").ok()
    inputs = {"history": np.array([["", *past["item"]]], object)}
    inputs["like"] = np.float32([[0, *past["like"]]])
    if version < 2:
        inputs["user_profile"] = profiles("run")["person3"][None]
    monkeypatch.chdir("bundle")
    items, scores = onnxruntime.InferenceSession("model.onnx").run(None, inputs)
    assert items[0].tolist() == slate["items"]
    assert_allclose(scores[0], slate["scores"], atol=1e-4)
    assert_holds_no_users("model.onnx")
    assert json.loads(Path("items.json").read_text()).keys() == {"ids"}
    guide = Path("README.md").read_text()
    assert "person" not in guide
    exec(re.search(r"```python\n(.*)```", guide, re.DOTALL)[1], {})


def test_a_typed_history_gets_the_slate_of_the_user_who_had_it(workplace):
    slate, past = trained(2)
    typed = [item + ":none" * (not like) for item, like in past["item", "like"].rows()]
    done = rlbuf("recommend", "run", "--history", ",".join(["new", *typed]), "--json")
    assert done.json()["items"] == slate["items"] and "new" in done.err
    assert "ID:like" in rlbuf("recommend", "run", "--history", "v1:4.5").error()
