"""The real libraries, offline and on a local store."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import assert_same_run, metrics, rlbuf, sets, tiny_spec, train
from workplace import write

import rlbuf.training as api
from rlbuf.training import Callback, load_policy
from rlbuf.training.tracking import relay

KEY = "0123456789abcdef0123456789abcdef01234567"
BOTH = "log.wandb={project: plant}", "log.mlflow={experiment: plant}"
KILLED = """
    import os, signal, sys
    from rlbuf.training import Callback, train

    class Killer(Callback):
        def on_log(self, line):
            if line["step"] > 45:
                os.kill(os.getpid(), signal.SIGKILL)

    train("spec.yaml", callbacks=[Killer()], out="run", changes=sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    own = {"WANDB_MODE": "offline", "WANDB_API_KEY": KEY, "WANDB_ERROR_REPORTING": "false"}
    own |= {f"WANDB_{kind}_DIR": str(tmp_path / kind) for kind in ("CACHE", "DATA", "CONFIG")}
    own |= {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/store.db", "DO_NOT_TRACK": "true"}
    for name, value in (own | {"MLFLOW_DISABLE_TELEMETRY": "true"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(relay, "LAST_SECONDS", 120)  # for a busy machine


def wandb_records(kind):
    from wandb.proto.wandb_internal_pb2 import Record

    for file in sorted(Path("wandb").glob("offline-*/*.wandb")):
        content, at, parts = file.read_bytes(), 7, b""
        while at + 7 <= len(content):  # LevelDB's log: blocks of 32 KB, with headers of 7 bytes
            at += (left := -at % 32768) * (left < 7)
            size, part = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
            parts, at = parts + content[at + 7 : at + 7 + size], at + 7 + size
            if part in (1, 4):
                record, parts = Record.FromString(parts), b""
                yield from [getattr(record, kind)] * record.HasField(kind)


def mlflow_runs():
    from mlflow import MlflowClient

    client = MlflowClient()
    return client, client.search_runs([client.get_experiment_by_name("plant").experiment_id])


@pytest.mark.slow
def test_a_killed_and_resumed_run_is_one_in_both_trackers():
    tiny_spec(env={"id": "MountainCarContinuous-v0", "kwargs": {"max_episode_steps": 7}})
    command = [sys.executable, write("killed.py", KILLED), *BOTH, "train.checkpoint_every=25"]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert "lacks" not in rlbuf("train", "--resume", "run").ok().err
    returns = [(x["step"], x["episode/return"]) for x in metrics() if "episode/return" in x]

    client, (tracked,) = mlflow_runs()
    run_id = tracked.info.run_id
    assert tracked.info.status == "FINISHED" and tracked.data.params["agent.kind"] == "ddpg"
    history = client.get_metric_history(run_id, "episode/return")
    assert sorted((x.step, x.value) for x in history) == returns
    fetched = load_policy(client.download_artifacts(run_id, "best", "."))
    assert (fetched([0.1, 0.2]) == load_policy("run")([0.1, 0.2])).all()

    assert len({(own.run_id, own.project) for own in wandb_records("run")}) == 1
    sent = [
        (row.step.num, json.loads(item.value_json))
        for row in wandb_records("history")
        for item in row.item
        if "episode/return" in (item.key, *item.nested_key)
    ]
    assert sent == returns
    assert "ddpg" in str(list(wandb_records("config")))
    assert "manifest.json" in str(list(wandb_records("artifact")))
    assert not any(KEY.encode() in x.read_bytes() for x in Path("run").rglob("*") if x.is_file())


@pytest.mark.slow
def test_compare_groups_the_runs_of_each_variant():
    varied = "--vary", "agent.lr=0.1,0.2", "--seeds", 2
    rlbuf("compare", tiny_spec(env="Pendulum-v1"), *varied, *sets(*BOTH), "--out", "study").ok()
    groups = sorted(own.data.tags["group"] for own in mlflow_runs()[1])
    assert groups == sorted({own.run_id: own.run_group for own in wandb_records("run")}.values())
    assert groups[0] == groups[1] != groups[2] == groups[3] and "study/agent.lr=0.1" in groups[0]


def test_a_tracker_that_hangs_costs_training_nothing(monkeypatch):
    monkeypatch.setattr(relay, "LAST_SECONDS", 0.2)
    train(out="plain").ok()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "log.mlflow lacks" in train("log.mlflow=true").ok().err
    assert_same_run("run", "plain")


@pytest.mark.slow
def test_what_a_tracker_missed_is_sent_by_resuming(monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as down:
        closed.bind(("127.0.0.1", 0))
        down.setenv("MLFLOW_TRACKING_URI", f"http://me:{KEY}@127.0.0.1:{closed.getsockname()[1]}")
        said = train(BOTH[1]).ok().err
    assert "log.mlflow lacks" in said and KEY not in said
    for changes in (), ["env.kwargs.pay={0: 9}"]:  # the second only scores it again
        rlbuf("train", "--resume", "run", *sets(*changes)).ok()
        (tracked,) = mlflow_runs()[1]
        assert tracked.data.metrics["eval/mean_return"] == metrics()[-1]["eval/mean_return"]
    assert tracked.data.tags["now.env.kwargs.pay.0"] == "9"


def test_a_callback_that_changes_settings_keeps_its_senders(monkeypatch):
    class Changer(Callback):
        def on_start(self, run):
            run.set("agent.lr=0.5")

    monkeypatch.setattr(relay, "LAST_SECONDS", 0)
    with pytest.warns(match="log.mlflow lacks") as said:  # as each sender is ended
        api.train(tiny_spec(), callbacks=[Changer()], changes=["log.mlflow=true"], out="run")
    assert sum("does not answer" in str(own.message) for own in said) == 1


@pytest.mark.parametrize(
    "change", [f"log.wandb.api_key={KEY}", f"log.mlflow.tracking_uri=http://me:{KEY}@127.0.0.1"]
)
def test_a_key_is_refused_in_a_spec_and_not_repeated(change):
    assert KEY not in train(change).error()
    assert not Path("run").exists()
