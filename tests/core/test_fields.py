import numpy as np
import pytest
from buffer_checks import add_episode, arrays_of, assert_same, assert_same_arrays

from rlbuf.buffers import Buffer, Prioritized
from rlbuf.buffers.storage import kernels
from rlbuf.core.data import leaves, map_leaves

DTYPES = ["bool", "uint8", "int16", "uint64", "int64", "float16", "float32", "float64", "complex64"]


def nested(rows, pixels):
    rng = np.random.default_rng(rows)
    return {
        "profile": {"id": 2**62 + np.arange(rows), "nothing": np.zeros((rows, 0)), "none": {}},
        "pair": (rng.integers(0, 256, (rows, pixels, 3), np.uint8), (rng.random(rows),)),
        "types": {name: rng.integers(0, 2, (rows, 3)).astype(name) for name in DTYPES},
        **{
            key: rng.random(rows, np.float32)
            for key in ("profile/id", "profile%2Fid", "", "a\\b\0", "größe", "x.npy", "x", 7)
        },
    }


@pytest.mark.parametrize("pixels", [1, 500])
@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_nested_fields_come_back_exactly_also_from_a_file(pixels, one_at_a_time, tmp_path):
    frames, small = nested(6, pixels), nested(5, 1)
    given = {
        "obs": map_leaves(lambda leaf: leaf[:-1], frames),
        "next_obs": map_leaves(lambda leaf: leaf[1:], frames),
        "action": (small["pair"], small["x"]),
        "extras": small,
    }
    buffer = Buffer(8)
    if one_at_a_time:
        for row in range(5):
            buffer.add(reward=0, **map_leaves(lambda leaf, row=row: leaf[row], given))
    else:
        buffer.extend(reward=np.zeros(5), **given)
    buffer.save(tmp_path / "buffer.npz")
    loaded = Buffer.load(tmp_path / "buffer.npz")
    for record in (buffer.get(range(5)), buffer.steps(), loaded.get(range(5))):
        got = {name: getattr(record, name) for name in given}
        assert_same_arrays(dict(leaves(got)), dict(leaves(given)))
        assert list(record.obs) == list(frames) and type(record.obs["pair"]) is tuple


def test_dict_fields_are_matched_by_name():
    buffer = Buffer(4)
    buffer.add({"a": 1, "b": 2}, 0, 0, {"b": 4, "a": 3})
    batch = buffer.sample(1)
    assert (batch.next_obs["a"], batch.next_obs["b"]) == (3, 4)


def test_dtypes_override_the_first_row_and_the_longest_name_wins():
    dtypes = {"obs": np.float32, "obs/image": "uint8", "action": np.int8, "value": np.float16}
    buffer, obs = Buffer(4, dtypes=dtypes), {"image": [255.0], "speed": 0.1, "image2": 1}
    buffer.add(obs, 3, 0, obs, extras={"value": 0.5})
    arrays = arrays_of(buffer.sample(1))
    expected = {"obs/image": "uint8", "next_obs/image": "uint8", "obs/image2": "float32"}
    expected |= {"obs/speed": "float32", "action": "int8", "extras/value": "float16"}
    assert {name: arrays[name].dtype.name for name in expected} == expected


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "read-only": read_only,
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "column-major": np.asfortranarray,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", FORMS)
def test_the_memory_layout_of_the_input_makes_no_difference(form):
    def run(convert):
        buffer, obs = Buffer(8, Prioritized(), n_step=2, seed=0), np.arange(24.0).reshape(4, 2, 3)
        ids, ends = np.arange(4), np.arange(4) == 2
        buffer.extend(*map(convert, (obs, ids, ids / 2, obs + 1, ends, ~ends & ends, ids % 2)))
        buffer.add(convert(obs[1]), 1, 1.0, convert(obs[2]))
        buffer.update(convert(ids), convert(ids * 1.5))
        buffer.annotate(value=convert(np.arange(5.0)))
        return buffer.sample(16), buffer.get(convert(ids))

    expected, compiled = run(np.array), len(kernels.resolve_feedback.signatures)
    for got, wanted in zip(run(FORMS[form]), expected, strict=True):
        assert_same(got, wanted)
    assert len(kernels.resolve_feedback.signatures) == compiled  # a new one stalls to compile


def test_numpy_scalars_and_whole_floats_serve_as_python_numbers(tmp_path):
    sampler = Prioritized(alpha=np.int64(1), beta=np.float32(0.5), eps=np.uint8(0))
    buffer = Buffer(1e1, sampler, n_step=np.int32(2), gamma=1, seed=np.int64(0))
    buffer.add(np.float32(1), np.int8(1), np.float16(2), 2, np.False_, 0, np.uint64(3))
    buffer.add(2, 1, np.array([3]), np.array(3.0), np.array([1.0]), np.array(False), 3.0)
    buffer.update(np.uint8(0), np.float32(3))
    buffer.save(tmp_path / "buffer.npz")
    for each in (buffer, Buffer.load(tmp_path / "buffer.npz")):
        assert each.probabilities().tolist() == [0.75, 0.25]
        assert each.get(np.int32(0)).reward.tolist() == [5]
        assert len(each.sample(np.int64(3))) == 3


def test_columns_of_one_are_read_as_one_number_a_row():
    buffer, column = Buffer(4, Prioritized(alpha=1, beta=1, eps=0)), np.array([[1.0], [0.0]])
    buffer.extend(column, column, column, column, terminated=column)
    buffer.update([[0], [1]], column)
    assert buffer.sample(2).reward.tolist() == [1, 1]


def test_no_rows_change_nothing_and_set_no_schema():
    buffer = Buffer(4)
    buffer.extend([], [], [], [])
    assert buffer.schema is None
    add_episode(buffer, [1], shape=(3,))
    buffer.extend(np.zeros((0, 3)), [], [], np.zeros((0, 3)), stream=[])
    assert buffer.ids == range(1)


def test_more_rows_than_fit_leave_the_newest():
    buffer, values = Buffer(5000, "prioritized"), np.arange(12_345.0)
    buffer.extend(values, values, values, values)
    assert buffer.ids == range(7345, 12_345)
    assert (buffer.steps().obs == values[7345:]).all()


@pytest.mark.parametrize("stream", [None, [4, 5, 4]])
def test_the_steps_of_one_buffer_extend_another(stream):
    first, second, values = Buffer(4), Buffer(4), np.arange(3.0)
    first.extend(values, values, values, values + 1, stream=stream, extras={"value": values})
    second.extend(first.steps())
    assert_same(first.steps(), second.steps())


@pytest.mark.parametrize("name", ["advantage", "loss/100%"])
def test_annotations_follow_their_rows_and_new_rows_hold_zeros(name, tmp_path):
    buffer = add_episode(Buffer(3), [0] * 4)
    buffer.annotate(**{name: [[1, 1], [2, 2], [3, 3]]})
    add_episode(buffer, [0]).save(tmp_path / "buffer.npz")
    for each in (buffer, Buffer.load(tmp_path / "buffer.npz")):
        assert each.get([2, 3, 4]).extras[name].tolist() == [[2, 2], [3, 3], [0, 0]]


def test_a_uniform_epoch_shuffles_every_row_once():
    buffer = add_episode(Buffer(20, seed=0), [0] * 27)
    first, second = ([i for batch in buffer.epoch(6) for i in batch.ids] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(7, 27))
    assert first != second


def test_ids_go_on_counting_after_clear():
    buffer = add_episode(Buffer(4), [0] * 3)
    buffer.clear()
    assert (len(buffer), buffer.probabilities().tolist()) == (0, [])
    assert add_episode(buffer, [0]).sample(2).ids.tolist() == [3, 3]
