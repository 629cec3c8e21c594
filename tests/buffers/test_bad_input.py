"""A refusal names what is wrong, and the buffer stays as it was."""

import numpy as np
import pytest
from buffer_checks import SAMPLERS, add_episode, refused

from rlbuf.buffers import LAP, PSER, Buffer, FrameStack, Hindsight, Prioritized, Rank, TopK, Uniform
from rlbuf.core.data import map_leaves

OBS = {"image": np.zeros(2, np.uint8), "pair": (np.float32(0), np.int64(0))}
ROW = {
    "obs": OBS,
    "action": 0,
    "reward": 1.0,
    "next_obs": OBS,
    "terminated": False,
    "truncated": False,
    "stream": 0,
    "extras": {"value": np.float32(0)},
}
BAD_ROWS = [
    ({"obs": OBS | {"image": np.zeros(3, np.uint8)}}, "obs/image has shape"),
    ({"obs": OBS | {"image": np.uint8(0)}}, "obs/image has shape"),
    ({"obs": {"pair": OBS["pair"]}}, "obs/image is missing"),
    ({"obs": OBS | {"sound": 0}}, "obs/sound is not in"),
    ({"obs": OBS | {"pair": (0,)}}, "obs/pair must be a tuple of 2"),
    ({"obs": np.zeros(2)}, "obs must be a dict"),
    ({"next_obs": OBS | {"image": [0, 256]}}, "next_obs/image.*uint8.*256"),
    ({"next_obs": OBS | {"image": [0, -1]}}, "next_obs/image.*uint8.*-1"),
    ({"next_obs": OBS | {"image": [0, 0.5]}}, "next_obs/image.*uint8.*0.5"),
    ({"obs": OBS | {"pair": (1e39, 0)}}, "obs/pair/0.*float32"),
    ({"obs": OBS | {"pair": (2**24 + 1, 0)}}, "obs/pair/0.*float32"),
    ({"obs": OBS | {"pair": (1j, 0)}}, "obs/pair/0.*complex"),
    ({"obs": OBS | {"pair": (0, np.uint64(2**63))}}, "obs/pair/1.*int64"),
    ({"next_obs": None}, "next_obs is missing"),
    ({"action": None}, "action is missing"),
    ({"action": np.nan}, "action.*int64"),
    ({"action": "left"}, "action must be numbers"),
    ({"reward": None}, "reward is missing"),
    ({"reward": np.nan}, "reward must be a finite"),
    ({"reward": -np.inf}, "reward must be a finite"),
    ({"reward": np.float16(np.inf)}, "reward must be a finite"),
    ({"reward": 1e39}, "reward must be a finite"),
    ({"reward": 1j}, "reward must be real"),
    ({"reward": [1.0, 2.0]}, "reward has shape"),
    ({"terminated": 0.5}, "terminated must be true or false"),
    ({"truncated": "no"}, "truncated must be numbers"),
    ({"stream": -1}, "stream must not be negative"),
    ({"stream": 1.5}, "stream must be whole"),
    ({"stream": 2**63}, "stream must be whole"),
    ({"extras": None}, "extras/value is missing"),
    ({"extras": np.zeros(2)}, "extras must be a dict"),
    ({"extras": {"value": 0, "other": 0}}, "extras/other is not in"),
]


@pytest.fixture
def full():
    buffer = Buffer(2, PSER(), seed=0)
    for _ in range(3):
        buffer.add(**ROW)
    return buffer


@pytest.mark.parametrize(("changes", "message"), BAD_ROWS)
def test_a_bad_row_is_refused(full, changes, message):
    with refused(full, message):
        full.add(**ROW | changes)


def thrice(row):
    return map_leaves(lambda leaf: None if leaf is None else np.array([leaf] * 3), row)


@pytest.mark.parametrize(("changes", "message"), BAD_ROWS)
def test_bad_rows_are_refused(full, changes, message):
    with refused(full, message):
        full.extend(**thrice(ROW | changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": [1, 1, np.nan]}, "reward"),
        ({"action": [0, 0]}, "action has shape"),
        ({"action": [[0], [0, 0], 0]}, "action is not a regular array"),
        ({"stream": [0, 1]}, "stream has shape"),
        ({"obs": 0.0}, "obs needs a leading axis"),
        ({"next_obs": None, "terminated": [True, True, False]}, "next_obs is missing"),
    ],
)
def test_one_fault_refuses_all_the_rows(full, changes, message):
    with refused(full, message):
        full.extend(**thrice(ROW) | changes)


@pytest.mark.parametrize(
    ("dtypes", "changes", "message"),
    [
        (None, {"reward": np.nan}, "reward"),
        (None, {"next_obs": 0}, "next_obs"),
        (None, {"action": {1.5: 0}}, "keys of action"),
        (None, {"action": {1: 0, "1": 0}}, "keys of action"),
        ({"action": np.uint8}, {"action": -1}, "action"),
        ({"action": "wide"}, {}, "action"),
        ({"action": object}, {}, "action"),
        ({"acton": np.uint8}, {}, "acton"),
    ],
)
def test_a_refused_first_row_sets_no_schema(dtypes, changes, message):
    buffer = Buffer(2, dtypes=dtypes)
    with pytest.raises(ValueError, match=message):
        buffer.add(**ROW | changes)
    assert (buffer.schema, len(buffer)) == (None, 0)


class Chained(Uniform):
    kind = ""
    follows_links = True


@pytest.mark.parametrize(
    ("options", "user"),
    [
        ({"n_step": 2}, "n_step"),
        ({"sampler": "pser"}, "pser"),
        ({"sampler": Chained()}, "Chained"),
        ({"view": "sequence"}, "sequence"),
    ],
)
def test_extend_needs_streams_when_links_are_followed(options, user):
    buffer = Buffer(4, **options)
    with refused(buffer, f"stream is missing.*{user}"):
        buffer.extend(**thrice(ROW) | {"stream": None})


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    ("ids", "errors", "message"),
    [
        ([1, 2], [5, np.nan], "errors must be finite.*id 2"),
        ([2, 1], [5, -np.inf], "errors must be finite.*id 1"),
        ([0, 1], [np.nan, 5], "errors must be finite.*id 0"),
        ([1, 2], [5, 5, 5], "errors has shape"),
        ([1, 2], [5, 1j], "errors must be real"),
        ([1, 2], None, "errors is missing"),
        ([0, 1, 3], [5, 5, 5], "ids holds 3"),
        ([1, -1], [5, 5], "ids holds -1"),
        ([1, 1.5], [5, 5], "ids must be whole"),
        ([True, False], [5, 5], "ids must be whole"),
    ],
)
def test_bad_feedback_is_refused(sampler, ids, errors, message):
    buffer = add_episode(Buffer(2, sampler), [0] * 3)
    with refused(buffer, message):
        buffer.update(ids, errors)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda buffer: buffer.sample(0), "batch_size"),
        (lambda buffer: buffer.sample(1.5), "batch_size"),
        (lambda buffer: buffer.sample(1, beta=2), "beta"),
        (lambda buffer: buffer.epoch(-1), "batch_size"),
        (lambda buffer: buffer.get([1, 0]), "ids holds 0.*1 to 2"),
        (lambda buffer: buffer.get([3]), "ids holds 3"),
        (lambda buffer: buffer.cut(-1), "stream"),
        (lambda buffer: buffer.annotate(good=[1, 2], bad=[1]), "extras/bad has shape"),
        (lambda buffer: buffer.annotate(value=[1, 2]), "extras/value"),
        (lambda buffer: buffer.reserve(buffer.schema), "already has a schema"),
    ],
)
def test_a_bad_request_is_refused(full, call, message):
    with refused(full, message):
        call(full)


@pytest.mark.parametrize("cleared", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda buffer: buffer.sample(1),
        lambda buffer: buffer.epoch(1),
        lambda buffer: buffer.get([0]),
        lambda buffer: buffer.steps(),
        lambda buffer: buffer.annotate(value=[]),
    ],
)
def test_an_empty_buffer_cannot_be_read(call, cleared):
    buffer = add_episode(Buffer(2), [0] * cleared)
    buffer.clear()
    with refused(buffer, "empty buffer"):
        call(buffer)


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        *((Buffer, "capacity", value) for value in (0, 1.5, True, "8", np.inf)),
        *((Buffer, "gamma", value) for value in (1.1, np.nan, None, True, 10**400)),
        *((Buffer, "sampler", value) for value in ("best", "", {}, Prioritized, {"kind": []})),
        *((Buffer, "seed", value) for value in (-1, 0.5, "0")),
        (Buffer, "n_step", 0),
        (Buffer, "n_step", 10**30),
        (Buffer, "storage", "disk"),
        (Buffer, "view", "frames"),
        (Buffer, "dtypes", np.float32),
        (Prioritized, "alpha", -1),
        (Prioritized, "beta", 2),
        (Prioritized, "beta_final", 2),
        (Prioritized, "eps", "1e-6"),
        (Prioritized, "initial", "min"),
        (PSER, "rho", 2),
        (PSER, "eta", -1),
        (PSER, "window", 0.5),
        (PSER, "mode", "sum"),
        (LAP, "alpha", np.inf),
        (Rank, "refresh", -1),
        (TopK, "fraction", 20),
        (TopK, "ratio", 30),
        (TopK, "by", "error"),
        (TopK, "correct", "false"),
        (FrameStack, "frames", 0),
        (Hindsight, "strategy", "episode"),
        (Hindsight, "ratio", 4),
        (Hindsight, "compute_reward", "sparse"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)[:12]),
)
def test_a_bad_setting_is_refused_by_name(part, name, value):
    with pytest.raises(ValueError, match=name):
        part(**({"capacity": 8} if part is Buffer else {}) | {name: value})


def test_an_unknown_setting_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match="'alfa'.*'prioritized'.*alpha"):
        Buffer(8, {"kind": "prioritized", "alfa": 1})


def test_weights_cannot_correct_for_rows_that_are_never_drawn():
    with pytest.raises(ValueError, match="correct needs a ratio below 1"):
        TopK(ratio=1, correct=True)


@pytest.mark.parametrize(("storage", "cure"), [("memory", "memmap"), ("memmap", "capacity")])
def test_a_buffer_that_cannot_fit_is_refused_before_it_is_allocated(storage, cure, tmp_path):
    buffer = Buffer(10**9, storage=storage, directory=tmp_path)
    with refused(buffer, f"1,000,000,000 rows needs 4.0 PB.*{cure}", MemoryError):
        add_episode(buffer, [0], shape=(1000, 1000))
