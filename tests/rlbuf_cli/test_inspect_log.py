import subprocess
import sys
from pathlib import Path

import pytest
from command_line import rlbuf, sets

from rlbuf.buffers import Buffer

LOG = "user,item,rating,time,[red]x\n1,a,4,5,\n1,b,2,6,\n2,a,3,7,\n2,a,3,7,\n"


def saved(content=LOG, name="log.csv"):
    Path(name).write_text(content)
    return Path(name)


def saved_buffer(name):
    buffer = Buffer(2)
    buffer.add(0.0, 0, 1, 1.0)
    buffer.save("buffer.npz")
    return Path("buffer.npz").rename(name)


def test_the_report_counts_what_was_kept_and_says_what_was_not():
    report = rlbuf("inspect", saved(), "--json", "--check").json()
    counts = [report[key] for key in ("kind", "rows", "users", "items", "mean_rating")]
    assert counts == ["log", 3, 2, 2, 3]
    assert report["history_lengths"] == {"min": 1, "median": 1.5, "mean": 1.5, "max": 2}
    assert report["histograms"]["Ratings"] == {"edges": [2, 3, 4], "counts": [1, 1, 1]}
    shown = rlbuf("inspect", "log.csv").ok().out
    for part in ("rating = rating", "Ratings", "History lengths", "[red]x", "Dropped 1 row"):
        assert part in shown


def test_a_log_may_have_no_ratings_or_very_varied_ones():
    report = rlbuf("inspect", saved("user,item,click\n1,a,1\n1,b,0\n"), "--json").json()
    assert (report["mean_rating"], report["responses"]) == (None, {"click": 0.5})
    saved("".join(f"1,{i},{i / 7}\n" for i in range(50)))
    assert (
        rlbuf("inspect", "log.csv", "--json").json()["histograms"]["Ratings"]["counts"] == [5] * 10
    )
    rlbuf("inspect", "log.csv").ok()


def test_settings_are_taken_as_typed():
    path = saved("a::b::1,234::02/01/2024\n" * 2)
    settings = ["separator=::", "decimal=,", "date_format=%d/%m/%Y", "header=no",
                "duplicates=keep", "columns={user: 2}", "columns.item=1"]  # fmt: skip
    report = rlbuf("inspect", path, "--json", *sets(*(f"data.{own}" for own in settings))).json()
    assert (report["rows"], report["mean_rating"]) == (2, pytest.approx(1.234))
    assert report["columns"] == {"user": "2", "item": "1", "rating": "3", "time": "4"}


@pytest.mark.parametrize(
    ("setting", "message"),
    [("data.seperator=;", "mean 'separator'"), ("data.header", "KEY=VALUE"),
     ("data.columns=user", "data.columns must be"), ("data.columns.user=x", "no column 'x'"),
     ("agent.lr=1", "agent.lr")],
)  # fmt: skip
def test_a_wrong_setting_is_refused(setting, message):
    assert message in rlbuf("inspect", saved(), *sets(setting)).error()


@pytest.mark.parametrize("name", ["log.npz", "notes.txt", "spec.yaml", "nowhere.csv"])
def test_what_is_neither_a_log_nor_a_buffer_gets_one_message(name):
    saved(name="log.npz")
    saved("Well, this is\nno log at all.\nReally.\n", "notes.txt")
    saved("env: Pendulum-v1\nagent: ddpg\n", "spec.yaml")
    assert name in rlbuf("inspect", name).error()


def test_a_buffer_under_another_name_is_still_a_buffer_and_takes_no_settings():
    assert rlbuf("inspect", saved_buffer("kept"), "--json").json()["kind"] == "buffer"
    assert "is a buffer" in rlbuf("inspect", "kept", *sets("data.header=true")).error()


@pytest.mark.parametrize(("name", "unwanted"), [("log.csv", "torch"), ("b.npz", "polars")])
def test_neither_kind_imports_what_it_does_not_need(name, unwanted):
    saved()
    saved_buffer("b.npz")
    command = [sys.executable, "-X", "importtime", "-m", "rlbuf_cli", "inspect", name]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and unwanted not in imported
