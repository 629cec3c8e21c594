from pathlib import Path

import polars as pl
import pytest
from command_line import assert_same_run, rlbuf, rows, train
from workplace import write

from rlbuf.recsys.logs import synthetic
from rlbuf_cli.terminal import progress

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
    assert "other data" in train("data.path=run/buffer.npz", env=env, out="offline").error()


@pytest.mark.parametrize(
    ("content", "reading", "key"),
    [
        ("data.who,what\n1,2\n", {}, "columns.user"),
        ("user,item,rating\n1,2,'4'\n", {}, "columns.rating"),
        ('user,item,rating\n1,2,"1,234"\n', {}, "decimal"),
        ("user,item,date\n1,2,01/02/2024\n1,3,02/01/2024\n", {}, "date_format"),
        ("user,item,date\n1,2,01/02/2024\n", {"date_format": "%Q"}, "date_format"),
        ("ann,pear\nbob,plum\n", {}, "header"),
    ],
)
def test_an_error_names_the_key_where_the_user_writes_it_and_the_file_as_it_is(
    content, reading, key
):
    write("data.csv", content)
    said = train(env=SLATES | {"kwargs": {"log": "data.csv", "reading": reading}}).error()
    assert "data.csv: " in said and f"env.kwargs.reading.{key}" in said
    assert ("'data.who'" in said) == ("data.who" in content)
    settings = [f"--set=data.{name}={value}" for name, value in reading.items()]
    said = rlbuf("inspect", "data.csv", *settings).error()
    assert f"data.{key}" in said and "env.kwargs" not in said


def test_notes_name_the_simulators_keys_and_the_rows_of_features_that_go_unused():
    pl.DataFrame(synthetic.generate(20, 50, 400)).drop("time").write_csv("log.csv")
    write("users.csv", "user,age\n0,20\n1,30\nzed,40\n")
    said = train(env=SLATES | {"kwargs": {"log": "log.csv", "user_features": "users.csv"}}).ok().err
    assert "env.kwargs.reading.columns.time" in said and "data." not in said
    assert "1 of the 3 rows" in said and "'zed'" in said and "18 of the log's ids" in said


def test_fitting_the_simulator_shows_progress(monkeypatch):
    pl.DataFrame(synthetic.generate(20, 50, 400)).write_csv("log.csv")
    train(env=SLATES | {"kwargs": {"log": "log.csv"}}).ok()
    Path("copy.csv").write_bytes(Path("log.csv").read_bytes())
    monkeypatch.setattr(progress, "TASK_LINE_SECONDS", 0)
    said = rlbuf("eval", "run", "--set", "env.kwargs.log=copy.csv").ok().err
    assert "reading the log: " in said and "fitting tastes: 50%" in said
