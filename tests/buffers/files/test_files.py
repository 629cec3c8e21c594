import io
import json
import zipfile

import numpy as np
import pytest
from buffer_checks import add_episode, assert_same

from rlbuf.buffers import Buffer, FormatError, FrameStack, Prioritized
from rlbuf.buffers.files import archive, loader, saver
from rlbuf.buffers.files.loader import restore
from rlbuf.buffers.files.saver import save_segment, state_of


@pytest.fixture
def path(tmp_path):
    return tmp_path / "buffer.npz"


def members(path):
    with np.load(path) as file:
        return dict(file)


def test_plain_numpy_reads_the_rows_oldest_first(path):
    buffer = Buffer(3)
    for step in range(5):
        obs, next_obs = ({"user_profile": {"user_id": 2**60 + step + k}} for k in (0, 1))
        buffer.add(
            obs, np.uint8(step), step / 2, next_obs, step == 3, step == 4, step % 2, {"v": 1}
        )
    buffer.save(path)
    file = members(path)
    assert (file["obs/user_profile/user_id"] - 2**60).tolist() == [2, 3, 4]
    assert (file["next_obs/user_profile/user_id"] - 2**60).tolist() == [3, 4, 5]
    assert file["action"].tolist() == [2, 3, 4] and file["action"].dtype == np.uint8
    assert file["reward"].tolist() == [1, 1.5, 2]
    assert file["terminated"].tolist() == [False, True, False]
    assert file["truncated"].tolist() == [False, False, True]
    assert file["stream"].tolist() == [0, 1, 0]
    assert file["extras/v"].tolist() == [1, 1, 1]


def test_frames_are_saved_singly(path):
    add_episode(Buffer(3, view=FrameStack(4)), [0] * 5).save(path)
    assert members(path)["obs"].tolist() == [2, 3, 4]


def test_save_writes_exactly_the_path_it_is_given(tmp_path):
    add_episode(Buffer(3), [0]).save(str(tmp_path / "rows"))
    assert [file.name for file in tmp_path.iterdir()] == ["rows"]


def test_a_failed_save_leaves_the_older_file(path):
    buffer = add_episode(Buffer(3), [0])
    buffer.save(path)
    older = path.read_bytes()
    buffer.notes["bad"] = np.array([object()])
    with pytest.raises(ValueError, match="bad holds Python objects"):
        buffer.save(path)
    assert path.read_bytes() == older and list(path.parent.iterdir()) == [path]


def test_an_empty_buffer_keeps_its_settings_and_notes(path):
    buffer = Buffer(7, Prioritized(alpha=0.3), 2, 0.5, dtypes={"obs": np.float16})
    buffer.notes["env"] = "Pendulum-v1"
    buffer.save(path)
    loaded = Buffer.load(path)
    assert (loaded.capacity, loaded.sampler.alpha, loaded.n_step, loaded.gamma) == (7, 0.3, 2, 0.5)
    assert loaded.notes == {"env": "Pendulum-v1"}
    assert add_episode(loaded, [0]).sample(1).obs.dtype == np.float16


@pytest.mark.parametrize("kind", ["PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_any_of_numpys_generators_is_saved(kind, path):
    rng = np.random.Generator(getattr(np.random, kind)(0))
    buffer = add_episode(Buffer(9, seed=rng), [0] * 9)
    buffer.save(path)
    assert_same(Buffer.load(path).sample(20), buffer.sample(20))


def test_loading_with_another_kind_of_sampler_starts_it_afresh(path):
    buffer = add_episode(Buffer(2, Prioritized(alpha=1, eps=0)), [0] * 3)
    buffer.update([1, 2], [1, 3])
    buffer.save(path)
    assert Buffer.load(path, sampler=Prioritized(alpha=1, beta=1)).probabilities().tolist() == [
        0.25,
        0.75,
    ]
    assert Buffer.load(path, sampler="pser").probabilities().tolist() == [0.5, 0.5]


def test_rows_can_be_loaded_under_another_view(path):
    add_episode(Buffer(4), [0] * 3).save(path)
    assert Buffer.load(path, view=FrameStack(2)).get([0, 2]).obs.tolist() == [[0, 0], [1, 2]]


def test_rows_without_a_stream_are_never_stacked_together(path):
    buffer, values = Buffer(4), np.array([1.0, 50.0])
    buffer.extend(values, values, values, values + 1)
    buffer.save(path)
    assert Buffer.load(path, view=FrameStack(2)).get([0, 1]).obs.tolist() == [[1, 1], [50, 50]]


def stacked():
    buffer = Buffer(30, "rank", view=FrameStack(3), seed=0)
    for start in range(0, 40, 2):
        for stream in (0, 1):
            add_episode(buffer, [1, 2], start=100 * stream + start, stream=stream, shape=(200,))
    return buffer


@pytest.mark.parametrize("compressed", [False, True])
def test_a_file_loads_in_many_chunks_also_after_numpy_compressed_it(compressed, path, monkeypatch):
    for module in (archive, loader, saver):
        monkeypatch.setattr(module, "CHUNK_BYTES", 5000)
    buffer = stacked()
    buffer.save(path)
    if compressed:
        np.savez_compressed(path, **members(path))
    assert_same(Buffer.load(path).get(buffer.ids), buffer.get(buffer.ids))


def written(save, *arguments, **arrays):
    file = io.BytesIO()
    save(file, *arguments, **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"name: pendulum\n", "not an .npz"),
        (b"PK and then nothing", "damaged"),
        (written(np.save, np.zeros(3)), "single array"),
        (written(np.savez, obs=np.zeros(3)), "not a buffer"),
    ],
    ids=["empty", "text", "broken zip", "npy", "foreign npz"],
)
def test_a_foreign_file_is_refused_by_name(content, message, path):
    path.write_bytes(content)
    with pytest.raises(FormatError, match=f"buffer.npz.*{message}"):
        Buffer.load(path)


def test_a_file_that_was_cut_short_is_refused(path):
    stacked().save(path)
    whole = path.read_bytes()
    for size in np.linspace(10, len(whole) - 1, 8).astype(int):
        path.write_bytes(whole[:size])
        with pytest.raises(FormatError, match="damaged"):
            Buffer.load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    buffer = stacked()
    buffer.save(path)
    whole, expected, refusals = path.read_bytes(), buffer.sample(64), 0
    for place in np.linspace(0, len(whole) - 1, 150).astype(int):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            assert_same(Buffer.load(path).sample(64), expected)
        except FormatError:
            refusals += 1
    assert refusals > 100


def in_json(*keys, value):
    def edit(text):
        root = node = json.loads(text.item())
        for key in keys[:-1]:
            node = node[key]
        node[keys[-1]] = value
        return np.array(json.dumps(root))

    return edit


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("rlbuf/rows", in_json("format", value=99), "format 99.*Upgrade"),
        ("rlbuf/rows", in_json("rows", value=31), "damaged"),
        ("rlbuf/rows", in_json("first_id", value=0), "damaged"),
        ("rlbuf/state", in_json("capacity", value=5), "damaged"),
        ("rlbuf/state", in_json("ring", "cursor", value=1000), "damaged"),
        ("rlbuf/state", in_json("ring", value=None), "damaged"),
        ("rlbuf/state", in_json("sampler", "kind", value="novel"), "'novel'"),
        ("rlbuf/state", lambda _: np.array("{"), "damaged"),
        ("rlbuf/references", lambda array: array + 1000, "observations that it does not hold"),
        ("rlbuf/state/priorities/order", lambda array: array + 1000, "each row once"),
        ("reward", lambda array: array * np.nan, "reward"),
        ("reward", lambda array: array.astype(object), "reward.*pickled"),
        ("action", lambda array: array[1:], "action"),
        ("stream", lambda array: array - 5, "stream"),
        ("obs", lambda _: None, "no obs"),
    ],
)
def test_a_file_at_odds_with_itself_is_refused(name, edit, message, path):
    stacked().save(path)
    arrays = members(path)
    arrays[name] = edit(arrays[name])
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(FormatError, match=message):
        Buffer.load(path)


def test_a_declared_shape_is_not_allocated_on_trust(path):
    with zipfile.ZipFile(path, "w") as file, file.open("obs.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**15,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(FormatError, match="obs declares the shape"):
        Buffer.load(path)


def segment(buffer, ids, folder):
    path = folder / f"{ids.start}.npz"
    save_segment(buffer, ids, path)
    return path


def resumed(buffer, segments):
    fresh = Buffer(buffer.capacity, view=buffer.view)
    fresh.reserve(buffer.schema)
    restore(fresh, state_of(buffer), segments)
    return fresh


@pytest.mark.parametrize("capacity", [3, 8])
def test_a_cut_after_a_segment_was_written_still_ends_the_episode(capacity, tmp_path):
    buffer = add_episode(Buffer(capacity, view=FrameStack(2)), [0], start=1, stream=0)
    add_episode(buffer, [0, 0], start=50, stream=1)
    first = segment(buffer, range(3), tmp_path)
    buffer.cut(0)
    add_episode(buffer, [0], start=100, stream=0)
    fresh = resumed(buffer, [first, segment(buffer, range(3, 4), tmp_path)])
    assert fresh.get([3]).obs.tolist() == [[100, 100]]
    assert_same(fresh.steps(), buffer.steps())


def test_rows_that_were_cleared_stay_gone_whatever_the_segments_hold(tmp_path):
    buffer = add_episode(Buffer(8, view=FrameStack(2)), [0, 0])
    first = segment(buffer, buffer.ids, tmp_path)
    buffer.clear()
    add_episode(buffer, [0], start=100)
    fresh = resumed(buffer, [first, segment(buffer, buffer.ids, tmp_path)])
    assert_same(fresh.get(fresh.ids), buffer.get(buffer.ids))


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_lost_segment_is_noticed(lost, tmp_path):
    buffer = add_episode(Buffer(8, view=FrameStack(2)), [0] * 6)
    segments = [segment(buffer, range(start, start + 2), tmp_path) for start in (0, 2, 4)]
    del segments[lost]
    with pytest.raises(FormatError):
        resumed(buffer, segments)


def test_a_segment_is_not_a_whole_buffer(tmp_path):
    with pytest.raises(FormatError, match="one segment"):
        Buffer.load(segment(add_episode(Buffer(4), [0]), range(1), tmp_path))
