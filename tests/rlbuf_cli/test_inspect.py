import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_line import rlbuf, train

from rlbuf.buffers import Buffer, FrameStack, Prioritized
from rlbuf.buffers.audit import histograms, summary

# Stream 0 pays 1 + 2 and then 4; stream 1 pays 10 + 20 + 30, and is 5 into its next episode.
ROWS = [(0, 1, ""), (1, 10, ""), (0, 2, "terminated"), (1, 20, ""), (0, 4, "terminated"),
        (1, 30, "truncated"), (1, 5, "")]  # fmt: skip


def two_streams(capacity):
    buffer = Buffer(capacity)
    for row, (stream, reward, end) in enumerate(ROWS):
        obs = {"id": np.int64(2**60 + row), "x": np.float32([row, -row])}
        buffer.add(obs, row % 2, reward, obs, end == "terminated", end == "truncated", stream)
    return buffer


def report_of(buffer):
    buffer.save("buffer.npz")
    rlbuf("inspect", "buffer.npz").ok()
    return rlbuf("inspect", "buffer.npz", "--json").json()


@pytest.mark.parametrize("at_once", [1, 2, 3, 1000])
def test_the_figures_are_the_same_however_the_file_is_cut_into_pieces(at_once, monkeypatch):
    monkeypatch.setattr(summary, "_ROWS_AT_ONCE", at_once)
    monkeypatch.setattr(histograms, "_PIECE", at_once)
    report = report_of(two_streams(10))
    counts = [report[key] for key in ("kind", "rows", "episodes", "streams")]
    assert counts == ["buffer", 7, 3, 2]
    # Each row's next_obs is its own obs, so every step inside an episode is broken.
    assert [(f["code"], f["rows"]) for f in report["findings"]] == [("broken_chain", [0, 1, 3])]
    assert report["endings"] == {"terminated": 2, "truncated": 1, "open": 1}
    returns = {"count": 3, "min": 3, "max": 60, "mean": 67 / 3, "std": np.std([3, 4, 60])}
    assert report["returns"] == pytest.approx(returns)
    assert report["histograms"]["Episode lengths"] == {"edges": [1, 2, 3], "counts": [1, 1, 1]}
    assert report["histograms"]["Actions"] == {"edges": [0, 1], "counts": [4, 3]}
    assert report["histograms"]["Rewards"]["counts"] == [3, 1, 1, 0, 0, 1, 0, 1]  # 3.625 wide
    x = {"shape": [2], "dtype": "float32", "bytes": 56, "min": -6, "max": 6}
    assert report["fields"]["obs/x"] == x | {
        "mean": pytest.approx(0),
        "std": pytest.approx(13**0.5),
    }
    assert report["fields"]["obs/id"]["max"] == 2**60 + 6


def test_an_episode_whose_start_may_be_gone_has_no_return():
    report = report_of(two_streams(5))
    assert (report["episodes"], report["returns"]["count"], report["returns"]["mean"]) == (3, 1, 4)


def test_rows_with_no_stream_make_no_returns_and_no_open_episode():
    buffer = Buffer(4)
    buffer.extend(np.zeros(3), np.zeros(3), np.ones(3), np.zeros(3), [False, True, False])
    report = report_of(buffer)
    assert (report["episodes"], report["endings"]["open"], report["returns"]) == (1, 0, None)


def test_priorities_are_given_against_uniform_with_their_effective_size():
    buffer = Buffer(8, Prioritized(alpha=0.5, beta=1, eps=0))
    buffer.extend(np.zeros(4), np.zeros(4), np.ones(4), np.zeros(4))
    buffer.update(range(4), [1, 4, 9, 16])
    expected = {"min": 0.4, "max": 1.6, "effective_rows": 1 / 0.3}
    assert report_of(buffer)["priorities"] == pytest.approx(expected)


def test_an_empty_buffer_can_be_inspected():
    cleared = two_streams(4)
    cleared.clear()
    for buffer in (Buffer(4, "prioritized"), cleared):
        report = report_of(buffer)
        assert (report["rows"], report["episodes"], report["returns"]) == (0, 0, None)


@pytest.mark.parametrize("view", [None, FrameStack(2)])
def test_check_fails_on_a_non_finite_value_and_only_then(view):
    buffer = Buffer(4, view=view)
    for last, status in ((1.0, 0), (np.nan, 1)):
        buffer.add(np.ones(2), 0, 1, np.array([1, last]), truncated=True)
        findings = report_of(buffer)["findings"]
        assert [(f["code"], f["severity"]) for f in findings] == [("non_finite", "error")] * status
        assert rlbuf("inspect", "buffer.npz", "--check").status == status


def test_what_is_not_a_buffer_is_refused_by_name():
    train().ok()
    np.savez("other.npz", x=[1])
    Path("empty.npz").touch()
    Path("half.npz").write_bytes(Path("run/buffer.npz").read_bytes()[:2000])
    parts = Path("run/checkpoint").glob("*.npz")
    for path in (
        "nowhere.npz",
        "spec.yaml",
        "other.npz",
        "empty.npz",
        "half.npz",
        *parts,
    ):
        assert str(path) in rlbuf("inspect", path).error()


def test_a_reader_that_stops_early_gets_no_error():
    np.savez("steps.npz", obs=np.arange(3.0), action=[0, 1, 0], reward=[1, 2, 3], done=[0, 0, 1])
    assert rlbuf("inspect", "steps.npz").ok().out.endswith("No findings.\n")
    command = [sys.executable, "-m", "rlbuf_cli", "inspect", "steps.npz"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert not process.stderr.read()
