"""On a real Dask scheduler and real worker processes, on the loopback address alone."""

import importlib.metadata
import json
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from command_line import assert_same_run, metrics, rlbuf, rlbuf_in_a_new_process, rows, sets
from distributed import Client, LocalCluster
from studies import check_here, project
from workplace import write

from rlbuf.training.cluster.collector_pool import CollectorPool
from rlbuf.training.cluster.dask_worker import RemoteCollector
from rlbuf.training.saved.checkpoints import Checkpoint

GATE = """
    import os, time
    from pathlib import Path

    import gymnasium as gym


    class Gate(gym.Wrapper):
        def __init__(self, env, stem):
            super().__init__(env)
            self.stem, self.steps = stem, 0

        def step(self, action):
            self.steps += 1
            while self.steps == 25 and not os.path.exists(f"{self.stem}-open"):
                Path(f"{self.stem}-waits.{os.getppid()}").touch()
                time.sleep(0.05)
            return self.env.step(action)
"""
SPY = """
    import os, pathlib
    from gymnasium.envs.classic_control import PendulumEnv

    class Plant(PendulumEnv):
        def __init__(self, map, seen):
            super().__init__()
            here, self.map = pathlib.Path(__file__).parent, open(map).read()
            if here.parent != pathlib.Path(seen).parent:
                files = sorted(filter(os.path.isfile, here.iterdir()))
                listing = ", ".join(f"{f.name} {f.stat().st_mode & 0o777:o}" for f in files)
                pathlib.Path(f"{seen}.{os.getpid()}").write_text(listing)

        def step(self, action):
            from . import late
            return *super().step(action)[:3], True, {}
"""
FAR = """
    env: {entry_point: sim.plant:Plant, kwargs: {map: sim/map.txt, seen: SEEN}}
    agent: {kind: ddpg, hidden: [8]}
    buffer: {capacity: 100}
    train: {steps: 10, device: cpu}
    cluster: {collectors: 1}
"""


@pytest.fixture(scope="module")
def running():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


@pytest.fixture
def cluster(running, monkeypatch):
    check_here(monkeypatch)
    running.wait_for_workers(2, 60)
    return ("--cluster", running.scheduler.address, "--send", write("bonus.txt", "0"))


def train(cluster, out, *changes, options=()):
    return rlbuf("train", "walk.yaml", "--out", out, "--json", *cluster, *sets(*changes), *options)


def assert_healthy(run):
    report = rlbuf("inspect", run, "--check", "--json").json()
    assert not [found for found in report["findings"] if found["code"] != "saturated_actions"]
    return report


@pytest.mark.slow
def test_a_comparison_is_the_same_anywhere_even_if_a_worker_dies(cluster, tmp_path):
    project()
    trap = f"env.kwargs.trap={tmp_path / 'trap'}"
    here = [train((), f"here-{seed}", trap, f"seed={seed}").json() for seed in (0, 1)]
    write("trap.armed", "")
    command = ("compare", "walk.yaml", "--seeds", 2, "--json", "--out", tmp_path / "there")
    there = rlbuf(*command, *sets(trap), *cluster).json()["variants"][0]
    assert Path("trap.sprung").exists()
    assert there["scores"] == [run["eval"]["mean_return"] for run in here]
    assert_same_run("here-1", there["runs"][1])
    assert Checkpoint(Path(there["runs"][1])).source().get("env", "import") == [
        str(tmp_path / "walk.py")
    ]


@pytest.mark.slow
def test_collecting_repeats_keeps_the_replay_ratio_and_resumes_anywhere(cluster):
    project()
    changes = ("cluster.block_steps=6", "env.num_envs=2", "env.normalize=true", "log.every=20")
    changes += ("train.updates_per_step=0.5", "buffer.view={kind: frame_stack, frames: 2}")
    result = train(cluster, "run", *changes).json()
    assert (result["steps"], result["updates"]) == (100, 40)
    assert set(rows()["stream"]) == {0, 1, 2, 3} and len(np.unique(rows()["action"][:20])) == 20
    assert max(line.get("cluster/lag", 0) for line in metrics()) == 1
    assert Checkpoint(Path("run")).weights()["normalizer.count"] == 100
    train(cluster, "again", *changes).ok()
    assert_same_run("run", "again")

    resume = ("train", "--resume", "run", "--trust")
    assert "goes on here" in rlbuf(*resume, *sets("train.steps=130")).ok().err
    rlbuf(*resume, *cluster, *sets("train.steps=160", "cluster.max_lag=3")).ok()
    report = assert_healthy("run")
    assert (report["rows"], report["streams"]) == (160, 8)


def test_ppo_learns_only_from_its_current_policy(cluster):
    project()
    agent = "agent={kind: ppo, rollout_steps: 25, epochs: 1, hidden: [8], std: 1e-4, lr: 0.1}"
    train(cluster, "run", agent, "buffer.capacity=null").ok()
    assert np.bincount(rows()["stream"]).tolist() == [13, 12]
    assert rows()["extras/log_prob"].min() > 0  # an older policy's action would be far less likely


@pytest.mark.slow
def test_collectors_obey_masks_and_carry_memory_from_block_to_block(cluster):
    project()
    env = "env={id: Taxi-v4, kwargs: {max_episode_steps: 9}, action_mask: true}"
    agent = "agent={kind: dqn, hidden: [8], memory: {size: 4, length: 4}}"
    train(cluster, "run", env, agent, "cluster.block_steps=4").ok()
    saved = rows()
    assert saved["obs/action_mask"][np.arange(len(saved["action"])), saved["action"]].all()
    for stream in (0, 1):
        remembers = saved["extras/memory"][saved["stream"] == stream].any(1).tolist()
        assert remembers == [step % 9 > 0 for step in range(len(remembers))] and len(remembers) > 9


@pytest.mark.slow
def test_collectors_send_their_wrappers_statistics_and_get_them_back(cluster):
    def count():
        statistics = Checkpoint(Path("run")).manifest["wrappers"]["statistics"]
        return statistics["NormalizeObservation"]["obs_rms"]["value"]["count"]

    project()
    changes = "env.wrappers=NormalizeObservation", "cluster.collectors=1", "cluster.block_steps=4"
    train(cluster, "run", *changes, "train.steps=40").ok()
    assert count() > 40
    rlbuf("train", "--resume", "run", "--trust", *cluster, *sets("train.steps=48")).ok()
    assert count() > 48


@pytest.mark.slow
def test_a_lost_workers_episode_is_cut_and_the_run_goes_on(cluster, tmp_path):
    project()
    write("trap.armed", "")
    changes = (f"env.kwargs.trap={tmp_path / 'trap'}", "cluster.block_steps=10", "train.steps=300")
    reply = train(cluster, "run", *changes)
    assert "is lost" in reply.err and reply.json()["updates"] == 280
    assert_healthy("run")
    saved = rows()
    lost = np.bincount(saved["stream"]).tolist().index(40)
    assert np.flatnonzero(saved["truncated"][saved["stream"] == lost]).tolist() == [
        6,
        13,
        20,
        27,
        34,
        39,
    ]


@pytest.mark.slow
def test_neither_a_repeated_block_nor_a_remade_collector_spoils_the_rows(cluster, monkeypatch):
    project()
    order, repeats, remade = CollectorPool.order, [], []

    def as_dask_may(self, member, wanted):
        number = member.number
        if number == 2 and member not in repeats:
            repeats.append(member)
            member.number = 1
        if number == 6 and not remade:  # on a worker that has restarted
            remade.append(member)
            arguments = (*self._sent, 0)
            workers = [member.dask_worker]
            member.collector = self.cluster.submit(RemoteCollector, *arguments, workers=workers)
        order(self, member, wanted)
        member.number = number

    monkeypatch.setattr(CollectorPool, "order", as_dask_may)
    reply = train(cluster, "run", "cluster.block_steps=5")
    assert reply.json()["steps"] == 100 and reply.err.count("is lost") == 1
    assert len(repeats) == 2 and assert_healthy("run")["rows"] == 100


@pytest.mark.parametrize("command", ["train", "compare"])
@pytest.mark.slow
def test_only_loaded_modules_and_named_files_reach_a_worker(command, cluster, tmp_path):
    for name in ("__init__.py", "late.py", "unused.py", ".env", "deploy_key.pem", "customers.csv"):
        write(f"sim/{name}", "")
    write("sim/plant.py", SPY)
    write("sim/map.txt", "").chmod(0o600)
    write("far.yaml", FAR.replace("SEEN", str(tmp_path / "seen")))
    options = ["--seeds", 1] * (command == "compare")
    rlbuf(command, "far.yaml", "--out", "out", *cluster, *options).ok()
    (seen,) = {file.read_text() for file in Path().glob("seen.*")}
    assert seen == "__init__.py 644, late.py 644, map.txt 600, plant.py 644"
    assert {file.stat().st_mode & 0o077 for file in Path("out").rglob("*")} == {0}
    if command == "compare":
        again = (command, "far.yaml", "--out", "out", "--json", *options)
        for place in (cluster, cluster[2:]):  # there, and here
            assert rlbuf(*again, *place).json()["reused"] == 1
        write("sim/late.py", "CHANGED = True")
        assert rlbuf(*again, *cluster).json()["reused"] == 0


def test_an_envs_failure_on_a_worker_is_named(cluster):
    project()
    message = train(cluster, "run", "env.kwargs.fails=true", "cluster.collectors=1").error(1)
    assert "on the worker tcp://127.0.0.1" in message and "[red]boom" in message


def test_a_worker_with_another_version_or_none_is_refused(cluster, running, tmp_path):
    project()
    write("fake/rlbuf-9.9.dist-info/METADATA", "Name: rlbuf\nVersion: 9.9\n")
    one, folder = list(running.nthreads())[:1], str(tmp_path / "fake")
    path = running.run(lambda: sys.path, workers=one)[one[0]]

    def set_path(folders):
        sys.path[:] = folders

    try:
        running.run(set_path, [folder, *path], workers=one)
        assert f"{one[0]} has rlbuf 9.9" in train(cluster, "run").error()
        without = [
            p for p in path if not list(importlib.metadata.distributions(name="rlbuf", path=[p]))
        ]
        running.run(set_path, without, workers=one)
        assert "has no rlbuf" in rlbuf("compare", "walk.yaml", *cluster).error()
    finally:
        running.run(set_path, path, workers=one)
    assert not Path("run").exists()


def test_an_unreachable_scheduler_is_refused(monkeypatch):
    project()
    monkeypatch.setattr("rlbuf.training.cluster.connection.CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "cannot reach a Dask scheduler" in train(("--cluster", address), "run").error()
    assert "is neither" in train(("--cluster", "scheduler.json"), "run").error()


@pytest.mark.slow
def test_a_run_that_a_worker_cannot_resume_comes_back_as_it_was(cluster):
    project()
    command = ("compare", "walk.yaml", "--seeds", 1, "--out", "study", "--json", *cluster)
    command += tuple(sets("env.kwargs.fails=true"))
    assert rlbuf(*command).status == 1
    (run,) = Path("study").glob("*/seed-0")
    (state,) = run.glob("checkpoint/state-*")
    state.write_text("damaged")
    before = metrics(run), Checkpoint(run).manifest
    reply = rlbuf(*command)
    (failed,) = json.loads(reply.out)["variants"][0]["failed"]
    assert f" {run}/checkpoint is damaged" in failed["error"]
    assert f"delete {run}." in failed["error"]
    assert (metrics(run), Checkpoint(run).manifest) == before and state.read_text() == "damaged"
    assert "code" not in reply.err


@pytest.mark.parametrize("command", ["train", "compare"])
@pytest.mark.slow
def test_the_work_goes_on_when_a_worker_is_retired(command, cluster, running, tmp_path):
    project()
    write("gate.py", GATE)
    options = sets(f"env.wrappers=[{{kind: 'gate:Gate', stem: {tmp_path}/gate}}]")
    options += ["--seeds", 2] if command == "compare" else sets("cluster.block_steps=5")
    arguments = (command, "walk.yaml", "--out", "run", "--json", *cluster, *options)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(rlbuf_in_a_new_process, *arguments)
        while not (waiting := list(Path().glob("gate-waits.*"))) and not reply.done():
            time.sleep(0.05)
        (worker,) = (
            a for a, pid in running.run(os.getpid).items() if pid == int(waiting[0].suffix[1:])
        )
        try:
            assert running.sync(
                running.scheduler.retire_workers,
                workers=[worker],
                close_workers=True,
                callback_timeout=30,
            )
        finally:
            Path("gate-open").touch()
        result = reply.result().json()
    running.cluster.scale(len(running.cluster.worker_spec) + 1)
    if command == "train":
        assert "is lost" in reply.result().err and assert_healthy("run")["rows"] == 100
    else:
        assert result["variants"][0]["seeds"] == [0, 1]
