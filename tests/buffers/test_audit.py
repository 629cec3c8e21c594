"""Each finding speaks when its fault is planted, and none speaks of healthy data."""

import numpy as np
import pytest

from rlbuf.buffers import Buffer, FormatError, Prioritized
from rlbuf.buffers.audit import excerpts, summary
from rlbuf.buffers.audit.summary import summarize
from rlbuf.buffers.files import loader
from rlbuf.buffers.files.archive import Archive
from rlbuf.buffers.files.foreign import ForeignRows

ROWS, LENGTH = 400, 20
ENDS = np.arange(LENGTH - 1, ROWS, LENGTH)


def healthy(length=LENGTH):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(ROWS // length, length + 1, 3)).astype(np.float32)
    return {
        "obs": states[:, :-1].reshape(ROWS, 3).copy(),
        "action": rng.uniform(-1, 1, (ROWS, 2)).astype(np.float32),
        "reward": rng.normal(size=ROWS).astype(np.float32),
        "next_obs": states[:, 1:].reshape(ROWS, 3).copy(),
        "terminated": np.zeros(ROWS, bool),
        "truncated": np.arange(ROWS) % length == length - 1,
    }


@pytest.fixture
def audit(tmp_path):
    def run(arrays, save=np.savez, **options):
        save(tmp_path / "rows.npz", **arrays)
        return summarize(tmp_path / "rows.npz", **options)

    return run


def put(name, rows, value):
    def plant(data):
        data[name][rows] = value(data) if callable(value) else value

    return plant


def one_done_flag(data):
    data["done"] = data.pop("terminated") | data.pop("truncated")


def added_twice(data):
    for column in data.values():
        column[200:220] = column[:20]


FAULTS = {
    "non_finite": (put("reward", [7, 300], np.nan), "error", [7, 300]),
    "broken_chain": (put("truncated", 39, False), "error", [39]),
    "reset_leak": (
        put("next_obs", ENDS[:-1], lambda d: d["obs"][ENDS[:-1] + 1]),
        "warning",
        ENDS[:10],
    ),
    "timeout_as_terminal": (one_done_flag, "warning", ENDS[:10]),
    "action_out_of_bounds": (put("action", 5, 1.5), "error", [5]),
    "saturated_actions": (put("action", ..., lambda d: np.sign(d["action"])), "warning", range(10)),
    "constant_field": (put("action", ..., 0.25), "warning", range(10)),
    "duplicate_rows": (added_twice, "warning", range(200, 210)),
    "no_reward": (put("reward", ..., 0), "warning", range(10)),
}


@pytest.mark.parametrize("at_once", [7, 1 << 18])
@pytest.mark.parametrize("code", FAULTS)
def test_a_planted_fault_is_the_one_finding(audit, code, at_once, monkeypatch):
    monkeypatch.setattr(summary, "_ROWS_AT_ONCE", at_once)
    data, (plant, severity, rows) = healthy(), FAULTS[code]
    assert audit(data, bounds=(-1, 1))["findings"] == []
    plant(data)
    found = [(f["code"], f["severity"], f["rows"]) for f in audit(data, bounds=(-1, 1))["findings"]]
    assert found == [(code, severity, list(rows))]


@pytest.mark.parametrize(("error", "codes"), [(3, []), (1e6, ["priority_collapse"])])
def test_priorities_collapse_when_a_few_rows_take_nearly_all_draws(tmp_path, error, codes):
    buffer = Buffer(ROWS, Prioritized(alpha=1, beta=1))
    buffer.extend(**healthy(), stream=0)
    buffer.update([3, 8], [error, error])
    buffer.save(tmp_path / "rows.npz")
    found = summarize(tmp_path / "rows.npz")["findings"]
    assert [f["code"] for f in found] == codes
    assert all(f["rows"] == [3, 8] and "size is 2.0 of 400" in f["message"] for f in found)


def test_heuristics_stay_quiet_where_they_cannot_tell(audit):
    bandit = healthy(length=1)
    one_done_flag(bandit)
    bandit["next_obs"] = np.roll(bandit["obs"], -1, 0)
    assert audit(bandit)["findings"] == []
    step = np.arange(ROWS)
    loop = {
        "s": step % 4,
        "a": step % 2,
        "r": step % 4 == 3,
        "s_": (step + 1) % 4,
        "dw": step % 4 == 3,
    }
    assert audit(loop)["findings"] == []


def test_shuffled_rows_are_only_a_warning(audit):
    order = np.random.default_rng(0).permutation(ROWS)
    found = audit({name: column[order] for name, column in healthy().items()})["findings"]
    assert [(f["code"], f["severity"]) for f in found] == [("broken_chain", "warning")]


def forms():
    data = healthy()
    data["terminated"][ENDS[::2]], data["truncated"][ENDS[::2]] = True, False
    s, a, r, s_, dw, cut = data.values()
    by_env = {k: np.stack(np.split(v, 2), 1) for k, v in data.items()}
    return data, {
        "d4rl": {
            "observations": s,
            "actions": a,
            "rewards": r,
            "next_observations": s_,
            "terminals": dw,
            "timeouts": cut,
        },
        "short": {
            "s": s,
            "a": a,
            "r": r[:, None],
            "s_": s_,
            "dw": dw[:, None] * 1.0,
            "done": (dw | cut)[:, None] * 1.0,
        },
        "dones": {
            "State": s,
            "Action": a,
            "Reward": r,
            "Next_State": s_.astype(">f8"),
            "dones": dw | cut,
            "timeouts": cut,
        },
        "by_env": by_env,
        "one_env": {k: v[:, None] for k, v in data.items()},
        "fortran": {k: np.asfortranarray(v) for k, v in by_env.items()},
        "no_next": {k: v for k, v in by_env.items() if k != "next_obs"},
    }


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("form", forms()[1])
def test_other_libraries_files_read_alike(audit, form, save, monkeypatch):
    monkeypatch.setattr(summary, "_ROWS_AT_ONCE", 33)
    data, files = forms()
    report = audit(files[form], save)
    assert (report["rows"], report["findings"]) == (ROWS, [])
    assert report["endings"] == {"terminated": 10, "truncated": 10, "open": 0}
    assert report["returns"]["max"] == pytest.approx(
        data["reward"].reshape(-1, LENGTH).sum(1).max()
    )
    assert report["fields"]["obs"]["shape"] == [3]


def test_unusual_names_are_listed_and_can_be_mapped(audit):
    data = healthy()
    data["pixels"] = data.pop("obs")
    with pytest.raises(FormatError, match=r"pixels.*--map obs=NAME"):
        audit(data)
    assert audit(data, names={"obs": "pixels"})["episodes"] == 20


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"action": np.zeros(9)}, "does not go with"),
        ({"terminated": np.full(ROWS, 0.5)}, "0 or 1"),
        ({"obs": np.array(["a"] * ROWS)}, "numbers"),
        ({"state": np.zeros(ROWS)}, "could each be the obs"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(audit, change, cause):
    with pytest.raises(FormatError, match=cause):
        audit(healthy() | change)


def test_training_never_bootstraps_from_a_next_obs_that_the_file_lacks(tmp_path):
    ends = {"terminals": [0, 1, 0, 0, 0, 0, 0], "timeouts": [0, 0, 0, 0, 1, 0, 0]}
    np.savez(
        tmp_path / "rows.npz",
        observations=np.arange(7),
        actions=np.zeros(7),
        rewards=np.ones(7),
        **ends,
    )
    buffer = Buffer(7)
    with Archive(tmp_path / "rows.npz") as archive:
        loader.add_rows(buffer, ForeignRows(archive))
    steps = buffer.steps()
    assert (steps.obs.tolist(), steps.next_obs.tolist()) == ([0, 1, 2, 3, 5], [1, 1, 3, 4, 6])
    assert steps.truncated.tolist() == [0, 0, 0, 1, 1]


def test_an_episode_is_followed_through_interleaved_streams(tmp_path, monkeypatch):
    monkeypatch.setattr("rlbuf.buffers.files.archive.CHUNK_BYTES", 128)
    data, files = forms()
    np.savez(tmp_path / "rows.npz", **files["by_env"])
    episode = excerpts.episode(tmp_path / "rows.npz", None, 3)  # the second env's second
    assert episode["row"].tolist() == list(range(41, 80, 2))
    np.testing.assert_array_equal(episode["obs"], data["obs"][220:240])
    with pytest.raises(FormatError, match="20 ended episodes"):
        excerpts.episode(tmp_path / "rows.npz", None, 20)


@pytest.mark.parametrize("own", [True, False])
def test_a_mangled_file_is_read_or_refused_by_name(tmp_path, own):
    path, rng = tmp_path / "rows.npz", np.random.default_rng(0)
    data = {name: column[:8] for name, column in healthy().items()}
    if own:
        buffer = Buffer(8, Prioritized())
        buffer.extend(**data, stream=0)
        buffer.save(path)
    else:
        np.savez_compressed(path, **data)
    whole, refusals = np.fromfile(path, np.uint8), []
    for _ in range(200):
        mangled = whole[: rng.integers(len(whole))] if rng.random() < 0.1 else whole.copy()
        if len(mangled):
            mangled[rng.integers(len(mangled), size=2)] = rng.integers(256, size=2)
        mangled.tofile(path)
        try:
            assert summarize(path)["rows"] == 8
        except FormatError as error:
            refusals.append(str(error))
    assert len(refusals) > 100 and all("rows.npz" in message for message in refusals)


def test_any_shapes_and_types_under_the_usual_names_are_audited_or_refused(tmp_path):
    rng, audited, refusals = np.random.default_rng(0), 0, []
    shapes = [(), (0,), (4,), (5,), (4, 0), (4, 1), (4, 2), (4, 1, 1), (4, 2, 3), (0, 2)]
    for _ in range(300):
        arrays = {name: np.zeros(4) for name in ("obs", "a", "r", "done", "s_", "stream")}
        for name in rng.choice(list(arrays), 2):
            dtype = rng.choice(["f2", ">f8", "i8", "u8", "?", "c8", "U1"])
            with np.errstate(all="ignore"):
                value = np.array(rng.choice([0, 1, -7, np.nan, 1e300])).astype(dtype)
            arrays[name] = np.full(shapes[rng.integers(len(shapes))], value)
        arrays.pop(rng.choice(["s_", "stream", "done"]))
        np.savez(tmp_path / "rows.npz", **arrays)
        try:
            assert summarize(tmp_path / "rows.npz")["rows"] == arrays["r"].size
            audited += 1
        except FormatError as error:
            refusals.append(str(error))
    assert audited > 10 and not [text for text in refusals if "damaged" in text]


def codes(report):
    return [(found["code"], found["severity"]) for found in report["findings"]]


@pytest.mark.parametrize("at_once", [7, 1 << 18])
def test_a_preallocated_buffer_is_read_oldest_row_first(audit, at_once, monkeypatch):
    monkeypatch.setattr(summary, "_ROWS_AT_ONCE", at_once)
    data = {name: column[:390] for name, column in healthy().items()}
    returns = audit(data)["returns"]
    padded = {
        k: np.concatenate([v, np.zeros_like(v)] + [np.zeros_like(v)] * 9) for k, v in data.items()
    }
    for cursor in ({"pos": 390, "full": False}, {"ptr": 390, "size": 390}, {}):
        report = audit(padded | cursor)
        assert (report["rows"], report["returns"]) == (390, returns)
        assert codes(report) == [("duplicate_rows", "warning")] * (not cursor)
    ring = {name: np.roll(column, 47, 0) for name, column in data.items()}
    report = audit(ring | {"pos": 47, "full": True})
    assert (codes(report), report["lengths"]["min"], report["lengths"]["max"]) == ([], 20, 20)
    assert codes(audit(ring)) == [("broken_chain", "warning")]


def test_many_copies_are_not_taken_for_a_small_state_space(audit):
    copies = {name: np.concatenate([column] * 6) for name, column in healthy().items()}
    assert codes(audit(copies)) == [("duplicate_rows", "warning")]


def test_one_array_stored_as_both_observations_is_an_error(audit):
    data = healthy()
    assert ("broken_chain", "error") in codes(audit(data | {"obs": data["next_obs"]}))


def test_a_flag_under_an_unknown_name_is_pointed_out(audit):
    data = healthy()
    data["over"] = data.pop("terminated") | data.pop("truncated")
    found = {found["code"]: found["message"] for found in audit(data)["findings"]}
    assert "over" in found["no_endings"]
    assert codes(audit(data, names={"truncated": "over"})) == []
