import functools

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rlbuf.envs  # noqa: F401
from rlbuf.core.errors import EnvError
from rlbuf.envs.collect.batched import BatchedGroup
from rlbuf.envs.collect.episodes import Memoryless
from rlbuf.envs.collect.playing import play
from rlbuf.envs.factory import EnvFactory
from rlbuf.recsys.logs.frames import from_columns
from rlbuf.recsys.simulator.features import read_features
from rlbuf.recsys.simulator.responses import ResponseModel, area_under_curve, sigmoid
from rlbuf.recsys.simulator.slate_session import SlateSession

NAME = "rlbuf/SlateSession-v0"


def click_log(rows=20_000):
    """Columns, and each row's true chance of a click."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(200, size=rows), rng.integers(80, size=rows)
    chance = sigmoid(rng.normal(size=200)[user] + rng.normal(size=80)[item] - 0.5)
    luck = rng.random(rows)
    responses = {"click": luck < chance, "like": luck < chance / 5, "hate": luck > 0.97}
    return {"user": user, "item": item, "time": np.arange(rows) + 1_600_000_000} | responses, chance


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slates")
    pl.DataFrame(click_log(4000)[0]).write_csv(folder / "log.csv")
    (folder / "users.csv").write_text(
        "user,country\n" + "".join(f"{u},c{u % 3}\n" for u in range(200))
    )
    (folder / "items.csv").write_text("item,length\n" + "".join(f"{i},{i}.5\n" for i in range(80)))
    return {
        "log": folder / "log.csv",
        "user_features": folder / "users.csv",
        "item_features": folder / "items.csv",
    }


def test_the_response_model_recovers_known_chances_and_is_calibrated():
    columns, truth = click_log()
    log = from_columns(columns)
    model = ResponseModel(log, ({}, {}), held_out=0.2)
    predicted = model.chances(log.user, log.item[:, None] + 1)[:, 0, 0]
    assert np.abs(predicted - truth).mean() < 0.05
    assert (
        model.scores["click"]["auc"]
        > area_under_curve(truth[-4000:], columns["click"][-4000:]) - 0.02
    )
    for score in model.scores.values():
        assert score["predicted_rate"] == pytest.approx(score["observed_rate"], rel=0.25)


def test_held_out_responses_do_not_reach_the_model():
    columns, _ = click_log(3000)
    before = ResponseModel(from_columns(columns), ({}, {}), 0.2)
    columns["click"][-600:] ^= True
    after = ResponseModel(from_columns(columns), ({}, {}), 0.2)
    assert_array_equal(after.item_logits, before.item_logits)
    assert after.scores["click"]["auc"] == pytest.approx(1 - before.scores["click"]["auc"])


def test_the_area_under_the_curve_counts_ties_as_halves():
    assert area_under_curve(np.array([0.1, 0.5, 0.5, 0.9]), np.array([0, 0, 1, 1], bool)) == 3.5 / 4


def test_the_observation_has_the_named_parts_and_the_slate_joins_the_history(files):
    env = gym.make(
        NAME,
        **files,
        action_mode="slate",
        slate_size=2,
        history=3,
        weights={"click": 2, "hate": -5},
    )
    obs, _ = env.reset(seed=0)
    assert obs["user_profile"].keys() == {"user_id", "uf_country"}
    names = {
        "history",
        "history_if_length",
        "history_click",
        "history_like",
        "history_hate",
        "history_length",
    }
    assert obs["user_history"].keys() == names
    after, reward, _, _, info = env.step([7, 9])
    assert env.observation_space.contains(after)
    assert after["user_history"]["history"].tolist() == [obs["user_history"]["history"][-1], 7, 9]
    assert_array_equal(after["user_history"]["history_click"][1:], info["responses"]["click"])
    assert reward == 2 * info["responses"]["click"].sum() - 5 * info["responses"]["hate"].sum()


def test_a_vector_shows_the_items_that_it_scores_highest():
    env = SlateSession()
    env.reset(seed=0)
    vector = np.random.default_rng(0).uniform(-1, 1, env.action_space.shape)
    assert (
        env.step(vector)[4]["slate"].tolist()
        == (1 + np.argsort(-env.embeddings[1:] @ vector)[:6]).tolist()
    )


def test_a_repeat_bores_fully_and_keeps_a_quarter_of_its_appeal(files):
    env, user = SlateSession(files["log"], slate_size=3), np.array([4])
    slate = np.array([[5, 8, 8]])
    chances, boredom = env.reactions(user, np.array([[0, 5]]), slate)
    kept = (chances / env.model.chances(user, slate))[0]
    assert_allclose(kept, [[0.25, 0.25, 1], [1, 1, 1], [0.25, 0.25, 1]])
    assert boredom[0, 0] == boredom[0, 2] == 1 > boredom[0, 1]


def test_responses_come_at_the_models_rates(files):
    env, count = SlateSession(files["log"], slate_size=1), 4000
    table = env.table(count)
    obs = table.reset(range(count), [np.random.default_rng(seed) for seed in range(count)])
    slates = np.full((count, 1), 3)
    chances, _ = env.reactions(
        obs["user_profile"]["user_id"], obs["user_history"]["history"], slates
    )
    responses = table.step(range(count), slates).details["responses"]
    assert_allclose([part.mean() for part in responses.values()], chances.mean((0, 1)), atol=0.02)


def test_a_bored_user_leaves_and_a_patient_one_is_cut_by_the_step_limit():
    def ending(**settings):
        env = SlateSession(action_mode="slate", **settings)
        env.reset(seed=0)
        for step in range(1, 99):
            _, _, terminated, truncated, _ = env.step([1] * 6)
            if terminated or truncated:
                return step, terminated, truncated

    # A slate of one item costs from 5/6 to 1.5.
    assert ending(patience=0.8) == (1, True, False)
    assert ending(patience=100, steps=4) == (4, False, True)


def test_the_myopic_policy_earns_more_a_step_and_less_a_session():
    group = BatchedGroup(EnvFactory(NAME), 100)
    totals = {}
    for name, policy in SlateSession().baselines().items():
        rng = np.random.default_rng(0)
        episodes = play(group, Memoryless(functools.partial(policy, rng=rng)), range(100))
        totals[name] = np.sum([(e.total_reward, e.length) for e in episodes], 0)
    per_step = {name: reward / steps for name, (reward, steps) in totals.items()}
    assert per_step["greedy"] > max(per_step["popular"], per_step["random"])
    assert totals["far_sighted"][0] > 1.1 * totals["greedy"][0]


def test_features_become_small_codes_and_unknown_ids_get_zero(tmp_path):
    rows = "".join(f"{i},{'ab'[i % 3 == 0]},{i * i}\n" for i in range(30))
    (tmp_path / "f.csv").write_text("id,kind,size\n" + rows)
    codes = read_features(tmp_path / "f.csv", np.array(["0", "1", "29", "new"]))
    assert {name: part.tolist() for name, part in codes.items()} == {
        "kind": [2, 1, 1, 0],
        "size": [1, 1, 15, 0],
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"log": "absent.csv"},
        {"slate_size": 0},
        {"action_mode": "ids"},
        {"weights": {"click": 1}},
        {"reading": {"sep": ";"}},
    ],
)
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises(EnvError, match=f"^{next(iter(settings))}"):
        SlateSession(**settings)


def test_a_log_with_no_sign_of_what_was_wanted_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("user,item\n" + "".join(f"{i % 3},{i}\n" for i in range(30)))
    with pytest.raises(EnvError, match="no clicks, likes or ratings"):
        SlateSession(tmp_path / "log.csv")
