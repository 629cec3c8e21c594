"""Nothing that comes of a private file can be read by more people than it can."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import rlbuf, sets, tiny_spec, train
from workplace import write

from rlbuf import training
from rlbuf.buffers import Buffer
from rlbuf.recsys.batches import log_buffers
from rlbuf.recsys.logs import synthetic

FROM_FILE = ("data=steps.npz", "train.updates=2")
LOG = """
    data: {path: log.csv, frame_size: 4, embedding_size: 4}
    agent: {kind: bc, hidden: [8], batch_size: 8}
    train: {updates: 2, device: cpu}
"""


@pytest.fixture(autouse=True)
def usual_umask(workplace):
    before = os.umask(0o022)
    yield
    assert os.umask(before) == 0o022


def modes(*paths):
    files = (file for path in map(Path, paths) for file in (path, *path.rglob("*")))
    return {file.stat().st_mode & 0o777 for file in files if file.is_file()}


def steps(mode, path="steps.npz"):
    train(out="source").ok()
    Path(path).parent.mkdir(exist_ok=True)
    Path("source/buffer.npz").rename(path).chmod(mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_a_run_is_as_readable_as_its_data_also_where_it_replaces_another(mode):
    steps(mode)
    train().ok()
    train(*FROM_FILE, options=["--overwrite"]).ok()
    assert modes("run") == {mode}


@pytest.mark.parametrize(
    ("change", "file"),
    [
        ("buffer.demonstrations=steps.npz", "steps.npz"),
        ("train.init_from=source", "source/*/weights-*"),
        ("env.reset_options.map=steps.npz", "steps.npz"),
        ("seed=1", "spec.yaml"),
    ],
)
def test_every_file_that_a_spec_names_counts(change, file):
    steps(0o644)
    for found in Path().glob(file):
        found.chmod(0o600)
    training.train("spec.yaml", changes=[change], out="run")
    assert modes("run") == {0o600}


def test_a_closed_folder_counts_unless_the_output_is_in_it():
    steps(0o644, "vault/steps.npz")
    Path("vault").chmod(0o700)
    Path("steps.npz").symlink_to("vault/steps.npz")
    for out in ("run", "vault/run"):
        train(*FROM_FILE, out=out).ok()
    assert (modes("run"), modes("vault/run")) == ({0o600}, {0o644})


def test_a_resumed_run_follows_its_data():
    steps(0o644)
    train(*FROM_FILE).ok()
    Path("steps.npz").chmod(0o600)
    rlbuf("train", "--resume", "run", *sets("train.updates=4")).ok()
    assert modes("run") == {0o600}


def test_all_that_is_made_of_a_private_run_is_private():
    tiny_spec().chmod(0o600)
    train().ok()
    rlbuf("export", "run", "--format", "minari", "--out", "out/set-v0").ok()
    rlbuf("eval", "run", "--record", "played.npz").ok()
    rlbuf("report", "run", "--out", "out/report").ok()
    Buffer.load("run/buffer.npz").save("out/copy.npz")
    assert modes("out", "played.npz") == {0o600}


def test_a_log_gives_no_readable_cache_run_or_table():
    pl.DataFrame(synthetic.generate(users=30, items=50, rows=600)).write_csv("log.csv")
    Path("log.csv").chmod(0o600)
    rlbuf("train", write("spec.yaml", LOG), "--out", "run").ok()
    rlbuf("recommend", "run", "--all", "--out", "lists.csv").ok()
    log_buffers("log.csv", embedding_size=4, cache="kept")["test"].save("test.npz")
    for path in ("run", "cache", "kept", "lists.csv", "test.npz"):
        assert modes(path) == {0o600}, path


def test_a_file_that_is_replaced_stays_private_and_so_does_a_worker_that_is_saved_again():
    buffer = Buffer(2)
    buffer.add(np.zeros(1), 0, 1.0, np.zeros(1))
    write("rows.npz", "").chmod(0o600)
    buffer.save("rows.npz")
    training.Worker(1).save("first")
    Path("first/manifest.json").chmod(0o600)
    training.Worker.load("first").save("second")
    assert modes("rows.npz", "second") == {0o600}
