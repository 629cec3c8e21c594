"""`Buffer`: a store, a sampler and a view behind one interface."""

from __future__ import annotations

import copy
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import checks, vector_step
from .data import Array, Batch, Field, Nested, Schema, Steps, leaves, map_leaves
from .data.nest import child_name
from .data.schema import as_array, fit_nested
from .samplers import Sampler
from .storage import kernels
from .storage.store import Store
from .views import FrameStack, View

_NO_STREAM = np.array(kernels.NO_STREAM)


class Buffer:
    """A replay buffer. A refused call raises `ValueError` and changes nothing.

    `sampler` and `view` are objects, names, or mappings as in a spec. `storage="memmap"` keeps the
    rows in a scratch file in `directory`. The first row sets the schema; `dtypes` overrides its
    types, by field name. `seed` may be a numpy generator. Threads may share a buffer: each
    call is made whole before the next.
    """

    def __init__(
        self,
        capacity: int,
        sampler: Sampler | str | Mapping[str, Any] | None = None,
        n_step: int = 1,
        gamma: float = 0.99,
        seed: int | np.random.Generator | None = None,
        *,
        view: View | str | Mapping[str, Any] | None = None,
        storage: str = "memory",
        directory: str | os.PathLike[str] | None = None,
        dtypes: Mapping[str, DTypeLike] | None = None,
    ) -> None:
        checks.check_range("gamma", gamma, 0, 1)
        checks.check_choice("storage", storage, ("memory", "memmap"))
        if not isinstance(dtypes, Mapping | None):
            raise ValueError(f"dtypes must be a dict such as {{'obs': 'float32'}}, not {dtypes!r}")
        self.capacity = checks.whole_number("capacity", capacity, 1)
        self.n_step = checks.whole_number("n_step", n_step, 1)
        self.gamma = float(gamma)
        # A copy, so that one sampler object can configure any number of buffers.
        self.sampler = copy.copy(Sampler.resolve("uniform" if sampler is None else sampler))
        self.view = View() if view is None else View.resolve(view)
        self.storage = storage
        self.dropped_updates = 0
        """How many errors have come back for rows that were already overwritten."""
        self.notes: dict[str, Any] = {}
        """Any JSON that should be saved with the buffer, such as the env's name."""
        self._directory = Path(directory or tempfile.gettempdir()) if storage == "memmap" else None
        self._dtypes = dtypes
        try:
            self._rng = np.random.default_rng(seed)
        except (ValueError, TypeError):
            raise ValueError(
                f"seed must be an integer of at least 0 or a numpy generator, not {seed!r}"
            ) from None
        self._lock = threading.RLock()
        self._store: Store | None = None
        self._next_obs_fields: Nested = None
        self._resetting: set[int] = set()  # envs whose next vector step is only their reset

    def __len__(self) -> int:
        return 0 if self._store is None else self._store.size

    def __repr__(self) -> str:
        return f"<Buffer of {len(self):,} / {self.capacity:,} rows, {self.sampler}>"

    @property
    def schema(self) -> Schema | None:
        """None until the first row is added."""
        return None if self._store is None else self._store.layout.schema

    @property
    def ids(self) -> range:
        """The ids of the rows held, oldest first."""
        store = self._store
        return range(0) if store is None else range(store.first_id, store.next_id)

    @property
    def nbytes(self) -> int:
        """What the rows held occupy, priorities aside."""
        return 0 if self._store is None else self._store.nbytes

    # Adding

    def reserve(self, schema: Schema) -> None:
        """Set the schema before the first row. Raises `MemoryError` if the buffer cannot fit."""
        with self._lock:
            if self._store is not None:
                raise ValueError("the buffer already has a schema")
            self.view.check(schema)
            frames = self.view.frames if isinstance(self.view, FrameStack) else None
            store = Store(schema, self.capacity, frames, self._directory)
            self.sampler.bind(store, self._rng)
            self._store, self._next_obs_fields = store, schema.next_obs

    def _fit(
        self, obs: Nested, action: Nested, next_obs: Nested, extras: Any, lead: tuple[int, ...]
    ) -> tuple[Store, list[Array]]:
        """Check a call's nested values. The last step that can refuse, as it may set the schema."""
        if self._store is None:
            schema = Schema.infer(obs, action, extras, self._dtypes, len(lead))
            next_obs_fields = schema.next_obs
        else:
            schema, next_obs_fields = self._store.layout.schema, self._next_obs_fields
        values: list[Array] = []
        fit_nested(schema.obs, obs, "obs", lead, values)
        fit_nested(schema.action, action, "action", lead, values)
        if extras is not None or schema.extras:
            fit_nested(schema.extras, {} if extras is None else extras, "extras", lead, values)
        fit_nested(next_obs_fields, obs if next_obs is None else next_obs, "next_obs", lead, values)
        if self._store is None:
            self.reserve(schema)
        assert self._store is not None
        return self._store, values

    def add(
        self,
        obs: Nested = None,
        action: Nested = None,
        reward: Any = None,
        next_obs: Nested = None,
        terminated: Any = False,
        truncated: Any = False,
        stream: int = 0,
        extras: Mapping[str, Nested] | None = None,
    ) -> None:
        """Add one transition. A terminated row may leave out `next_obs`, and repeats its `obs`."""
        header = checks.one_row(reward, terminated, truncated, stream)
        if next_obs is None and not header[2]:
            raise ValueError("next_obs is missing: only a terminated row may leave it out")
        with self._lock:
            store, values = self._fit(obs, action, next_obs, extras, ())
            self.sampler.add(store.add(header, values))

    def extend(
        self,
        obs: Nested | Steps = None,
        action: Nested = None,
        reward: Any = None,
        next_obs: Nested = None,
        terminated: Any = False,
        truncated: Any = False,
        stream: Any = None,
        extras: Mapping[str, Nested] | None = None,
    ) -> None:
        """Add many transitions, as arrays with a row each or as one `Steps`.

        `stream` is a number, or one for each row. Rows without one are not linked to each other,
        and read back as stream -1.
        """
        if type(obs) is Steps:
            steps = obs
            obs, action, reward, next_obs = steps.obs, steps.action, steps.reward, steps.next_obs
            terminated, truncated = steps.terminated, steps.truncated
            stream, extras = steps.stream, steps.extras
        count = _count_rows(obs)
        link_user = self._link_user()
        if stream is None and link_user:
            raise ValueError(
                f"stream is missing, and {link_user} follows episodes from row to row. "
                "Pass stream=0 if the rows are consecutive steps of one env, or each row's env."
            )
        least_stream = 0 if link_user else kernels.NO_STREAM
        header = [
            _NO_STREAM if stream is None else checks.streams(stream, count, least_stream),
            checks.rewards(reward, count),
            checks.flags("terminated", terminated, count),
            checks.flags("truncated", truncated, count),
        ]
        if next_obs is None and not header[2].all():
            raise ValueError("next_obs is missing: only terminated rows may leave it out")
        if not count and self._store is None:
            return  # an empty list says nothing of shapes or dtypes
        with self._lock:
            store, values = self._fit(obs, action, next_obs, extras, (count,))
            for slots in store.extend(count, header + values):
                self.sampler.add(slots)

    def _link_user(self) -> str | None:
        if self.n_step > 1:
            return f"n_step={self.n_step}"
        for part in (self.sampler, self.view):
            if part.follows_links:
                return part.kind or type(part).__name__
        return None

    def add_step(
        self,
        obs: Nested = None,
        action: Nested = None,
        reward: Any = None,
        next_obs: Nested = None,
        terminated: Any = None,
        truncated: Any = None,
        info: Mapping[str, Any] | None = None,
        autoreset: Any = None,
        extras: Mapping[str, Nested] | None = None,
    ) -> None:
        """Add what one step of a gymnasium vector env took and returned. Env i is stream i.

        `autoreset` is the mode that the envs were made with. After resetting envs yourself, other
        than in the disabled mode at an episode's end, call `cut` for each.
        """
        mode = vector_step.autoreset_mode(autoreset)
        count = _count_rows(obs)
        terminated = checks.flags("terminated", terminated, count)
        truncated = checks.flags("truncated", truncated, count)
        ended = np.broadcast_to(terminated | truncated, count)
        if next_obs is None:
            raise ValueError("next_obs is missing")
        if info is not None and not isinstance(info, Mapping):
            raise ValueError("info must be the dict that the vector env's step returned")
        if mode != "same_step" and info is not None and "final_obs" in info:
            raise ValueError(f"info holds final_obs, so autoreset is same_step and not {mode}")
        if mode == "same_step" and ended.any():
            next_obs = vector_step.with_final_obs(next_obs, ended, info)

        streams = np.arange(count)
        with self._lock:
            if mode == "next_step" and self._resetting:
                real = np.array([env not in self._resetting for env in range(count)])
                self._fit(obs, action, next_obs, extras, (count,))
                reward = checks.column("reward", reward, count)
                columns = np.broadcast_arrays(reward, terminated, truncated, streams)
                reward, terminated, truncated, streams = (column[real] for column in columns)
                obs, action, next_obs, extras = vector_step.select(
                    (obs, action, next_obs, extras or {}), real
                )
            self.extend(obs, action, reward, next_obs, terminated, truncated, streams, extras)
            self._resetting = set(np.flatnonzero(ended).tolist()) if mode == "next_step" else set()

    def cut(self, stream: int) -> None:
        """End the stream's open episode, if it has one, as truncated."""
        stream = checks.streams(stream, 1).item()
        with self._lock:
            self._resetting.discard(stream)
            if self._store is not None:
                self._store.cut(stream)

    def annotate(self, **columns: Any) -> None:
        """Give every row, oldest first, these extras. Rows added later hold zeros there."""
        with self._lock:
            store = self._filled_store("annotate")
            schema, checked = store.layout.schema, {}
            for key, values in columns.items():
                name = child_name("extras", key)
                if key in map(str, schema.extras):
                    raise ValueError(f"{name} was added with the rows, and cannot be rewritten")
                array = as_array(values, name)
                like = store.added_columns.get(name, array)
                field = Field(
                    name, like.shape[1:], np.dtype(like.dtype.name)
                )  # in native byte order
                self.view.check(Schema(schema.obs, schema.action, {key: field}))
                checked[name] = field.fit(array, (store.size,))
            slots = store.slots_in_order()
            for name, array in checked.items():
                if name not in store.added_columns:
                    store.added_columns[name] = np.zeros(
                        (self.capacity, *array.shape[1:]), array.dtype
                    )
                store.added_columns[name][slots] = array
                self.sampler.rescore(name)

    def clear(self) -> None:
        """Drop every row and priority. The schema stays, and ids go on counting."""
        with self._lock:
            if self._store is not None:
                self._store.clear()
                self.sampler.start()

    # Reading

    def _filled_store(self, action: str) -> Store:
        if self._store is None or not self._store.size:
            raise ValueError(f"cannot {action} an empty buffer: add rows first")
        return self._store

    def _batch(self, store: Store, slots: Array, weights: Array | None) -> Batch:
        slots = np.ascontiguousarray(slots, np.int64)
        if slots.ndim != 1:
            raise ValueError(f"the sampler must draw a flat array of slots, not {slots.shape}")
        batch = self.view.read(store, slots, self.n_step, self.gamma, self._rng)
        if weights is not None:
            batch.weight[:] = weights
        return batch

    def sample(self, batch_size: int, beta: float | None = None) -> Batch:
        """Draw rows, with replacement. `beta` overrides the sampler's own, where it has one."""
        batch_size = checks.whole_number("batch_size", batch_size, 1)
        if beta is not None:
            checks.check_range("beta", beta, 0, 1)
        with self._lock:
            store = self._filled_store("sample")
            return self._batch(store, *self.sampler.draw(batch_size, beta))

    def epoch(self, batch_size: int) -> Iterator[Batch]:
        """Batches that add up to the buffer's length. Under `uniform`, each row comes once."""
        store = self._filled_store("sample")
        draws = self.sampler.epoch(checks.whole_number("batch_size", batch_size, 1))

        def draw() -> Batch | None:
            with self._lock:
                return next((self._batch(store, slots, weights) for slots, weights in draws), None)

        return iter(draw, None)

    def get(self, ids: Any) -> Batch:
        """These rows, with weights of 1 and their own goals."""
        with self._lock:
            store = self._filled_store("read")
            wanted = checks.integers("ids", ids).reshape(-1)
            missing = (wanted < store.first_id) | (wanted >= store.next_id)
            if missing.any():
                raise ValueError(
                    f"ids holds {wanted[missing][0]}, but the buffer has the rows "
                    f"{store.first_id} to {store.next_id - 1}"
                )
            return self.view.read(store, store.slots_of(wanted), self.n_step, self.gamma, None)

    def steps(self) -> Steps:
        """A copy of every row as it was added, oldest first: one step each, and no view."""
        with self._lock:
            store = self._filled_store("read")
            slots, schema = store.slots_in_order(), store.layout.schema
            obs, action, next_obs, extras = map_leaves(
                lambda field: store.read(field.name, slots),
                (schema.obs, schema.action, schema.next_obs, schema.extras),
            )
            reward, terminated, truncated, stream = (
                store.read(name, slots) for name in ("reward", "terminated", "truncated", "stream")
            )
            return Steps(obs, action, reward, next_obs, terminated, truncated, stream, extras)

    def probabilities(self) -> Array:
        """Each row's chance of being drawn, oldest first."""
        with self._lock:
            if self._store is None or not self._store.size:
                return np.zeros(0)
            return np.asarray(self.sampler.probabilities())[self._store.slots_in_order()]

    # Feedback

    def update(self, ids: Any, errors: Any) -> None:
        """Report each row's error. Those of overwritten rows are dropped and counted."""
        ids = checks.integers("ids", ids).reshape(-1)
        count = len(ids)
        errors = checks.reals("errors", errors, count)
        store = self._store
        if store is None:
            if count:
                raise ValueError("cannot update an empty buffer: add rows first")
            return
        # Copies, which the kernel works on in place. They have one type, so it compiles once.
        slots, magnitudes = ids.copy(), np.empty(count)
        magnitudes[:] = errors
        with self._lock:
            live, stale = kernels.resolve_feedback(
                slots, magnitudes, self.capacity, store.cursor, store.next_id, store.size,
                slots, magnitudes,
            )  # fmt: skip
            if live == kernels.BAD_ID:
                raise ValueError(
                    f"ids holds {ids[stale]}, which this buffer has not given to a row"
                )
            if live == kernels.BAD_ERROR:
                raise ValueError(
                    f"errors must be finite, but id {ids[stale]} has {magnitudes[stale]}"
                )
            if live:
                self.sampler.update(slots[:live], magnitudes[:live])
            self.dropped_updates += stale

    # Files

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz to exactly this path. An older file is replaced only by a whole one."""
        from .files.saving import save

        with self._lock:
            save(self, Path(path))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        sampler: Sampler | None = None,
        view: View | None = None,
        storage: str | None = None,
        directory: str | os.PathLike[str] | None = None,
    ) -> Buffer:
        """Open a saved buffer, which goes on to draw the batches that the original would have.

        A `sampler` of the saved kind keeps the priorities; any other starts afresh.
        """
        from .files.loading import load

        return load(Path(path), sampler, view, storage, directory)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copying and pickling go through a file, as the arrays are views of each other."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "buffer.npz"))
            return _from_bytes, (path.read_bytes(), self.view, self._directory)


def _from_bytes(data: bytes, view: View, directory: Path | None) -> Buffer:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "buffer.npz")).write_bytes(data)
        return Buffer.load(path, view=view, directory=directory)


def _count_rows(obs: Nested) -> int:
    if type(obs) is np.ndarray and obs.ndim:
        return len(obs)
    for name, leaf in leaves(obs, "obs"):
        array = as_array(leaf, name)
        if not array.ndim:
            raise ValueError(f"{name} needs a leading axis of rows; for one row, use add")
        return len(array)
    raise ValueError("obs holds no arrays")
