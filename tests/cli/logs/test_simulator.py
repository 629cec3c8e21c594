from pathlib import Path

import polars as pl
import pytest
from command_line import assert_same_run, rlbuf, rows, train
from workplace import write

from rlbuf.envs.logs import synthetic

SLATES = {"id": "rlbuf/SlateSession-v0", "num_envs": 2, "normalize": True}


@pytest.mark.parametrize(
    ("agent", "mode"), [("ddpg", "vector"), ("ppo", "vector"), ("ppo", "slate")]
)
def test_a_run_in_the_simulator_resumes_exactly_and_evaluates_alike(agent, mode):
    env = SLATES | {"kwargs": {"action_mode": mode}}
    trained = train(agent=agent, env=env, out="whole").json()["eval"]
    train(agent=agent, env=env, options=["--stop-after", 35]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("whole", "run")
    assert trained.items() <= rlbuf("eval", "run", "--json").json().items()


def test_the_buffer_keeps_the_state_the_slate_and_the_responses_and_inspect_shows_them():
    train(env=SLATES).ok()
    saved = rows()
    assert (saved["extras/slate"] == saved["next_obs/user_history/history"][:, -6:]).all()
    assert (saved["extras/responses/like"].sum(1) == saved["reward"]).all()
    fields = rlbuf("inspect", "run", "--json").json()["fields"]
    assert fields["extras/slate"]["shape"] == fields["extras/responses/like"]["shape"] == [6]
    assert {"extras/state", "obs/user_profile/user_id"} <= fields.keys()


def test_scores_are_labelled_simulated_and_stand_beside_the_baselines():
    result = train(env=SLATES).json()["eval"]
    assert result["simulated"] and result["synthetic"]
    for own in (result, *(result["baselines"][name] for name in ("random", "popular", "greedy"))):
        assert {"mean_return", "mean_length", "coverage", "diversity"} <= own.keys()
    assert "not of real users" in rlbuf("eval", "run").out


def test_the_log_is_found_beside_the_spec():
    spec = (
        "env: {id: rlbuf/SlateSession-v0, kwargs: {log: log.csv}}\nagent: ppo\ntrain: {steps: 8}\n"
    )
    write("project/spec.yaml", spec + "eval: {episodes: 1}")
    pl.DataFrame(synthetic.generate(20, 50, 400)).write_csv("project/log.csv")
    assert not rlbuf("train", "project/spec.yaml", "--out", "run", "--json").json()["eval"][
        "synthetic"
    ]
    Path("project/log.csv").unlink()
    assert "env.kwargs.log" in rlbuf("eval", "run").error()


def test_a_run_says_what_was_dropped_and_is_tied_to_its_log():
    frame = pl.DataFrame(synthetic.generate(20, 50, 400))
    pl.concat([frame, frame[:7]]).write_csv("log.csv")
    env = SLATES | {"kwargs": {"log": "log.csv"}}
    assert "7 " in train(env=env, options=["--stop-after", 30]).ok().err
    frame.with_columns(pl.col("item").reverse()).write_csv("log.csv")
    for command in (("eval", "run"), ("train", "--resume", "run")):
        assert "not fitted on the data" in rlbuf(*command).error()
    assert "another log" in train("data.path=run/buffer.npz", env=env, out="offline").error()
