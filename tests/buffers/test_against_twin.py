"""Random histories, held to the list-based twin and to a buffer that was never saved."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from buffer_checks import assert_same
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from list_buffer import ListBuffer
from numpy.testing import assert_allclose, assert_array_equal

from rlbuf.buffers import Buffer
from rlbuf.buffers.files.loader import restore
from rlbuf.buffers.files.saver import save_segment, state_of

STREAMS = [0, 1, 2**63 - 1, 1 << 40, 16]
SMALL, LARGE = 2, 300  # floats in an observation; a large one is stored once
PSER = {"kind": "pser", "alpha": 0.5, "eps": 0.01, "rho": 0.6, "window": 3, "eta": 0.7}
SAMPLERS = {
    "prioritized": {"kind": "prioritized", "alpha": 0.7, "eps": 0.01},
    "prioritized from zero": {"kind": "prioritized", "alpha": 1, "eps": 0, "initial": "eps"},
    "pser max": PSER | {"mode": "max"},
    "pser add": PSER | {"mode": "add", "beta": 0.5},
    "pser add from eps": PSER | {"mode": "add", "initial": "eps"},
    "lap": {"kind": "lap", "alpha": 0.4},
    "rank": {"kind": "rank", "alpha": 0.7},
    "top_k": {"kind": "top_k", "fraction": 0.25, "ratio": 0.5},
}
READINGS = {
    "n-step": (None, SMALL),
    "large": (None, LARGE),
    "sequence": ({"kind": "sequence", "length": 3}, SMALL),
    "large sequence": ({"kind": "sequence", "length": 4}, LARGE),
    "one frame": ({"kind": "frame_stack", "frames": 1}, SMALL),
    "two frames": ({"kind": "frame_stack", "frames": 2}, SMALL),
    "four frames": ({"kind": "frame_stack", "frames": 4}, SMALL),
}
MOVES = ["add", "add", "extend", "update", "resume"] * 2
MOVES += ["cut", "late_cut", "checkpoint", "reload", "clear"]


class History:
    """Makes each move on the twin, on `buffer`, and on `steady`, which is never reloaded."""

    def __init__(self, folder, seed, capacity, n_step, sampler, view, width):
        self.folder, self.rng = folder, np.random.default_rng(seed)
        self.sampler, self.view, self.width = sampler, view or {}, width
        self.build = lambda: Buffer(capacity, sampler, n_step, 0.5, seed=1, view=view)
        self.buffer, self.steady = self.build(), self.build()
        self.twin = ListBuffer(capacity, sampler, n_step, 0.5)
        self.streams = STREAMS[: self.rng.integers(1, len(STREAMS) + 1)]
        self.needs_streams = n_step > 1 or view or sampler["kind"] == "pser"
        self.latest, self.segments = {}, []

    def both(self, method, *arguments, **keywords):
        for buffer in (self.buffer, self.steady):
            getattr(buffer, method)(*arguments, **keywords)

    def _stream(self):
        return self.streams[self.rng.integers(len(self.streams))]

    def _row(self, stream):
        obs, next_obs = self.rng.random((2, self.width), np.float32)
        if self.rng.random() < 0.85:  # otherwise the chain of observations is broken
            obs = self.latest.get(stream, obs)
        self.latest[stream] = next_obs
        row = {
            "obs": obs,
            "action": self.twin.next_id,
            "reward": float(self.rng.integers(-3, 4)),
            "next_obs": next_obs,
            "terminated": bool(self.rng.random() < 0.08),
            "truncated": bool(self.rng.random() < 0.08),
            "stream": stream,
        }
        self.twin.add(**row)
        return row

    def add(self):
        self.both("add", **self._row(self._stream()))

    def extend(self):
        linked = self.needs_streams or self.rng.random() < 0.5
        count = self.rng.integers(1, self.rng.choice([4, 2 * self.twin.capacity + 3]))
        rows = [self._row(self._stream() if linked else None) for _ in range(count)]
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        self.both("extend", **columns | ({} if linked else {"stream": None}))

    def update(self):
        newest = self.twin.next_id
        ids = self.rng.integers(max(0, newest - self.twin.capacity - 2), newest, 4).tolist()
        errors = (self.rng.normal(size=4) * self.rng.choice([0, 1, 1, 30], 4)).tolist()
        self.twin.update(ids, errors)
        self.both("update", ids, errors)

    def cut(self):
        stream = self._stream()
        self.twin.cut(stream)
        self.both("cut", stream)

    def late_cut(self):
        """A row that changes after its segment was written."""
        self.checkpoint()
        self.cut()
        self.add()

    def clear(self):
        self.twin.clear()
        self.both("clear")

    def reload(self):
        self.buffer.save(self.folder / "buffer.npz")
        self.buffer = Buffer.load(self.folder / "buffer.npz")

    def checkpoint(self):
        """Write only the new rows, and forget the segments that hold no live one."""
        live = self.buffer.ids
        self.segments = [(ids, path) for ids, path in self.segments if ids.stop > live.start]
        new = range(self.segments[-1][0].stop if self.segments else live.start, live.stop)
        if new:
            path = self.folder / f"{new.start}.npz"
            save_segment(self.buffer, new, path)
            self.segments.append((new, path))

    def resume(self):
        self.checkpoint()
        fresh = self.build()
        fresh.reserve(self.buffer.schema)
        restore(fresh, state_of(self.buffer), [path for _, path in self.segments])
        self.buffer = fresh

    def check(self):
        buffer, twin = self.buffer, self.twin
        assert list(buffer.ids) == [row.id for row in twin.rows]
        assert buffer.dropped_updates == twin.dropped_updates
        self._check_pool()
        if not twin.rows:
            return
        self._check_rows()
        self._check_probabilities()
        batch = buffer.sample(6)
        assert_same(batch, self.steady.sample(6))
        assert (buffer.probabilities()[batch.ids - buffer.ids.start] > 0).all()

    def _check_rows(self):
        batch = self.buffer.get(self.buffer.ids)
        if "length" in self.view:
            rows = [self.twin.sequence(row, self.view["length"]) for row in self.twin.rows]
        else:
            rows = [self.twin.transition(row, self.view.get("frames")) for row in self.twin.rows]
        for name in rows[0]:
            got = batch.extras[name] if name == "mask" else getattr(batch, name)
            assert_array_equal(got, [row[name] for row in rows], err_msg=name)

    def _check_probabilities(self):
        chances, rows = self.buffer.probabilities(), self.twin.rows
        size, kind = len(rows), self.sampler["kind"]
        if kind == "rank":
            scores = np.array([row.error for row in rows])
            masses = np.arange(size, 0, -1.0) ** -self.sampler["alpha"]
            expected = self.twin.mixed(masses)
        elif kind == "top_k":
            scores = np.array([row.reward for row in rows])
            pool = max(1, (size + 2) // 4)
            expected = 0.5 / size + (np.arange(size) >= size - pool) * 0.5 / pool
        else:
            assert_allclose(chances, self.twin.probabilities(), rtol=1e-12)
            return
        assert_allclose(chances[np.lexsort((chances, scores))], expected)  # ties go either way

    def _check_pool(self):
        store = self.buffer._store
        if pool := store.pool:
            held = np.bincount(store.references[: store.size].ravel(), minlength=len(pool.holders))
            assert_array_equal(pool.holders, held)
            assert_array_equal(np.sort(pool.free[: pool.free_count[0]]), np.flatnonzero(held == 0))


def play(moves, *settings):
    with tempfile.TemporaryDirectory() as folder:
        history = History(Path(folder), *settings)
        for move in ["add", *moves]:
            getattr(history, move)()
            history.check()


quick = settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
histories = given(
    moves=st.lists(st.sampled_from(MOVES), min_size=20, max_size=40),
    seed=st.integers(0, 2**32),
    capacity=st.sampled_from([7, 1, 2, 4, 19]),
    n_step=st.sampled_from([1, 3]),
)


@pytest.mark.parametrize("reading", READINGS)
@quick
@histories
def test_rows_read_back_as_the_twin_reads_them(reading, moves, seed, capacity, n_step):
    play(moves, seed, capacity, n_step, {"kind": "uniform"}, *READINGS[reading])


@pytest.mark.parametrize("sampler", SAMPLERS)
@quick
@histories
def test_priorities_follow_the_twin(sampler, moves, seed, capacity, n_step):
    play(moves, seed, capacity, n_step, SAMPLERS[sampler], None, SMALL)
