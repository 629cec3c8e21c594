import json
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest
from command_line import rlbuf, rows, sets, toy, train
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from workplace import write

from rlbuf.buffers import Buffer
from rlbuf.buffers.storage import store


@pytest.mark.parametrize("chunk_rows", [1, 4, 100])
def test_streams_become_episodes_and_no_next_obs_is_lost(chunk_rows, monkeypatch):
    monkeypatch.setattr(store, "_STAGE_ROWS", chunk_rows)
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


LINE, PUSH = gym.spaces.Box(0, 1e6, (1,)), gym.spaces.Box(-1, 1, (2,))


def episode(steps, **changes):
    """Its observations count up from 0, and each step pays 1."""
    return EpisodeBuffer(**{
        "observations": np.arange(steps + 1, dtype=np.float32)[:, None],
        "actions": np.zeros((steps, 2), np.float32), "rewards": np.ones(steps),
        "infos": {"cost": np.zeros(steps + 1)},
        "terminations": np.arange(steps) == steps - 1, "truncations": np.zeros(steps, bool),
    } | changes)  # fmt: skip


def dataset(form, episodes, obs=LINE, action=PUSH):
    Path("set-v0").mkdir()
    storage = MinariStorage.new(Path("set-v0/data").absolute(), obs, action, data_format=form)
    storage.update_episodes(episodes)
    return storage


def steps_of(number):
    return rlbuf("inspect", "set-v0", "--episode", number, "--json").json()["steps"]


def findings():
    found = rlbuf("inspect", "set-v0", "--json").json()["findings"]
    return {finding["code"]: finding["message"] for finding in found}


@pytest.mark.parametrize("form", ["arrow", "parquet", "hdf5"])
def test_every_step_of_a_long_episode_is_read(form):
    dataset(form, [episode(40_000), episode(1), episode(3)])
    report = rlbuf("inspect", "set-v0", "--json").json()
    assert (report["rows"], report["episodes"]) == (40_004, 3)
    assert steps_of(2)["next_obs"] == [[1], [2], [3]]


def test_the_end_of_an_episode_that_was_written_first_is_read_last():
    dataset("arrow", [episode(32_770)])
    (file,) = Path("set-v0/data/0").glob("*.arrow")
    pieces = sorted(pa.feather.read_table(file, memory_map=False).to_batches(), key=len)
    pa.feather.write_feather(pa.Table.from_batches(pieces), file)
    assert np.ravel(steps_of(0)["obs"]).tolist() == list(range(32_770))
    assert "unknown_order" not in findings()


def test_pieces_whose_order_cannot_be_known_are_reported():
    dataset("arrow", [episode(2), episode(70_000)])
    assert "from number 1" in findings()["unknown_order"]


@pytest.mark.parametrize(("space", "action"), [(PUSH, [0.5, 1]), (gym.spaces.Discrete(3), 2)])
def test_a_one_step_episode_loads_though_its_action_has_no_axis_of_steps(space, action):
    action = np.array(action, space.dtype)
    first, second = episode(1, actions=action[()]), episode(2, actions=np.stack([action] * 2))
    dataset("hdf5", [first, second], action=space)
    assert steps_of(0)["action"] == [action.tolist()] == steps_of(1)["action"][1:]


@pytest.mark.parametrize("form", ["arrow", "hdf5"])
def test_text_is_left_out_with_a_note(form):
    text, line = gym.spaces.Text(9), episode(4).observations
    space = gym.spaces.Dict(mission=text, pair=gym.spaces.Tuple([text, LINE]))
    obs = {"mission": ["go"] * 5, "pair": (["on"] * 5, line)}
    dataset(form, [episode(4, observations=obs)], space)
    note = "Text is left out: obs/mission, obs/pair/0."
    assert findings()["text_left_out"] == note
    assert steps_of(0)["obs/pair/0"] == line[:-1].tolist()
    write("data.yaml", "{agent: {kind: bc, hidden: [8]}, data: set-v0, train: {updates: 2}}")
    assert note in rlbuf("train", "data.yaml").ok().err


def test_observations_that_are_all_text_are_refused():
    dataset("hdf5", [episode(1, observations=["a", "b"])], gym.spaces.Text(1))
    assert "only text in its observation_space" in rlbuf("inspect", "set-v0").error()


@pytest.mark.parametrize("form", ["arrow", "hdf5"])
def test_steps_that_the_metadata_counts_cannot_go_missing(form):
    dataset(form, [episode(2), episode(3)]).update_metadata({"total_episodes": 1})
    assert "holds 2 steps, but its metadata.json counts 5" in rlbuf("inspect", "set-v0").error()


@pytest.mark.parametrize(("name", "cure"), [("mine", "mine-v0"), ("my set.1-v2", "my-set-1-v0")])
def test_an_id_that_minari_cannot_read_is_refused(name, cure, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    buffer = Buffer(2)
    buffer.add([0.0], 0, 1.0, [1.0], terminated=True)
    buffer.save("buffer.npz")
    assert cure in rlbuf("export", "buffer.npz", "--out", name).error()
    rlbuf("export", "buffer.npz", "--out", cure).ok()
    assert minari.load_dataset(cure).spec.total_steps == 1
    assert list(minari.list_local_datasets()) == [cure]
