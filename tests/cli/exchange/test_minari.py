import json
from pathlib import Path

import minari
import numpy as np
import pytest
from command_line import rlbuf, rows, sets, toy, train
from workplace import write

from rlbuf.buffers import Buffer
from rlbuf_cli.exchange import minari_export


@pytest.mark.parametrize("chunk_bytes", [1, 100, 10**6])
def test_streams_become_episodes_and_no_next_obs_is_lost(chunk_bytes, monkeypatch):
    monkeypatch.setattr(minari_export, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    buffer = Buffer(10)
    for stream, obs, ended in [(0, 0, 0), (1, 10, 0), (0, 1, 1), (1, 11, 0), (1, 20, 0), (0, 2, 0)]:
        buffer.add([float(obs)], 0, obs, [obs + 1.0], terminated=ended, stream=stream)
    buffer.save("buffer.npz")
    assert "3 episodes were open" in rlbuf("export", "buffer.npz", "--out", "mine-v0").ok().err
    found = sorted(
        (e.observations[:, 0].tolist(), e.terminations[-1], e.truncations[-1])
        for e in minari.load_dataset("mine-v0")
    )
    assert found == [([0, 1, 2], 1, 0), ([2, 3], 0, 1), ([10, 11, 12], 0, 1), ([20, 21], 0, 1)]


@pytest.mark.parametrize("obs", ["mixed", "image"])
def test_an_exported_buffer_can_be_inspected_and_trained_from(obs):
    env = toy("Spaces", obs=obs, action="boxes")
    train(env=env).ok()
    rlbuf("export", "run", "--format", "minari", "--out", "set-v0").ok()
    for path in ("set-v0", "set-v0/data/main_data.hdf5"):
        report = rlbuf("inspect", path, "--json", "--check").json()
        assert (report["rows"], report["episodes"], report["path"]) == (60, 10, path)
    steps = rlbuf("inspect", "set-v0", "--episode", 0, "--json").json()["steps"]
    for name in steps.keys() & rows().keys():
        np.testing.assert_array_equal(steps[name], rows()[name][:6], name)
    write("data.yaml", json.dumps({"env": env, "agent": "bc", "data": "set-v0"}))
    options = ["--out", "cloned", "--stop-after", 2, *sets("train.updates=4")]
    rlbuf("train", "data.yaml", *options).ok()
    assert rlbuf("train", "--resume", "cloned", "--json").json()["finished"]


def test_a_dataset_that_would_run_code_or_is_damaged_is_refused():
    train().ok()
    rlbuf("export", "run/buffer.npz", "--out", "set-v0").ok()
    Path("set-v0/data/main_data.hdf5").write_text("half")
    assert "cannot be read" in rlbuf("inspect", "set-v0").error()
    write("set-v0/data/metadata.json", '{"env_spec": "anything", "data_format": "hdf5"}')
    assert "would run the code" in rlbuf("inspect", "set-v0").error()


def test_a_failed_export_leaves_nothing_to_block_the_next():
    Buffer(2).save("empty.npz")
    assert "no rows" in rlbuf("export", "empty.npz", "--out", "set-v0").error()
    assert [path.name for path in Path().iterdir()] == ["empty.npz"]
