"""What a buffer holds, and the calls that put rows in. Its files are written from this alone."""

from __future__ import annotations

import copy
import os
import tempfile
import threading
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rlbuf.core.data import Array, Field, Nested, Schema, State, Steps, leaves
from rlbuf.core.data.nest import child_name
from rlbuf.core.data.schema import as_array, fit_nested

from . import checks, vector_step
from .samplers import Sampler
from .storage import kernels
from .storage.store import Store
from .views import FrameStack, View

_NO_STREAM = np.array(kernels.NO_STREAM)
_NO_ROWS = Store(Schema((), (), {}), 1, None, None)
"""The store of every buffer that has no schema yet."""


class BaseBuffer:
    """The half of `Buffer` that takes rows. `Buffer` adds batches, feedback and files."""

    def __init__(
        self,
        capacity: int,
        sampler: Sampler | str | Mapping[str, object] | None = None,
        n_step: int = 1,
        gamma: float = 0.99,
        seed: int | np.random.Generator | None = None,
        *,
        view: View | str | Mapping[str, object] | None = None,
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
        self.notes: State = {}
        """Any JSON that should be saved with the buffer, such as the env's name."""
        self._directory = Path(directory or tempfile.gettempdir()) if storage == "memmap" else None
        self._dtypes = dtypes
        self.withheld = 0  # the permission bits that the file of its rows lacked
        try:
            self._rng = np.random.default_rng(seed)
        except (ValueError, TypeError):
            raise ValueError(
                f"seed must be an integer of at least 0 or a numpy generator, not {seed!r}"
            ) from None
        self._lock = threading.RLock()
        self.schema: Schema | None = None
        """None until the first row is added."""
        self._store = _NO_ROWS
        self._resetting: set[int] = set()  # envs whose next vector step is only their reset

    def __len__(self) -> int:
        return self._store.size

    def __repr__(self) -> str:
        return f"<Buffer of {len(self):,} / {self.capacity:,} rows, {self.sampler}>"

    @property
    def ids(self) -> range:
        """The ids of the rows held, oldest first."""
        return range(self._store.first_id, self._store.next_id)

    @property
    def nbytes(self) -> int:
        """What the rows held occupy, priorities aside."""
        return self._store.nbytes

    def probabilities(self) -> Array:
        """Each row's chance of being drawn, oldest first."""
        with self._lock:
            if not self._store.size:
                return np.zeros(0)
            return np.asarray(self.sampler.probabilities())[self._store.slots_in_order()]

    def _filled_store(self, action: str) -> Store:
        if not self._store.size:
            raise ValueError(f"cannot {action} an empty buffer: add rows first")
        return self._store

    def reserve(self, schema: Schema) -> None:
        """Set the schema before the first row. Raises `MemoryError` if the buffer cannot fit."""
        with self._lock:
            if self.schema is not None:
                raise ValueError("the buffer already has a schema")
            self.view.check(schema)
            frames = self.view.frames if isinstance(self.view, FrameStack) else None
            store = Store(schema, self.capacity, frames, self._directory)
            self.sampler.bind(store, self._rng)
            self._store, self.schema = store, schema

    def _fit(
        self, obs: Nested, action: Nested, next_obs: Nested, extras: Nested, lead: tuple[int, ...]
    ) -> list[Array]:
        """Check a call's nested values. The last step that can refuse, as it may set the schema."""
        schema = self.schema or Schema.infer(obs, action, extras, self._dtypes, len(lead))
        values: list[Array] = []
        fit_nested(schema.obs, obs, "obs", lead, values)
        fit_nested(schema.action, action, "action", lead, values)
        if extras is not None or schema.extras:
            fit_nested(schema.extras, {} if extras is None else extras, "extras", lead, values)
        fit_nested(schema.next_obs, obs if next_obs is None else next_obs, "next_obs", lead, values)
        if self.schema is None:
            self.reserve(schema)
        return values

    def add(
        self,
        obs: Nested = None,
        action: Nested = None,
        reward: ArrayLike | None = None,
        next_obs: Nested = None,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        stream: int = 0,
        extras: Mapping[str, Nested] | None = None,
    ) -> None:
        """Add one transition. A terminated row may leave out `next_obs`, and repeats its `obs`."""
        header = checks.one_row(reward, terminated, truncated, stream)
        if next_obs is None and not header[2]:
            raise ValueError("next_obs is missing: only a terminated row may leave it out")
        with self._lock:
            values = self._fit(obs, action, next_obs, extras, ())
            self.sampler.add(self._store.add(header, values))

    def extend(
        self,
        obs: Nested | Steps = None,
        action: Nested = None,
        reward: ArrayLike | None = None,
        next_obs: Nested = None,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        stream: ArrayLike | None = None,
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
            header = next_obs is not None and checks.only_row(reward, terminated, truncated, stream)
            if header:  # much quicker, for a single env
                with self._lock:
                    values = self._fit(obs, action, next_obs, extras, (1,))
                    return self.sampler.add(self._store.add(header, values))
        count = _count_rows(obs)
        link_user = self._link_user()
        if stream is None and link_user:
            raise ValueError(
                f"stream is missing, and {link_user} follows episodes from row to row. "
                "Pass stream=0 if the rows are consecutive steps of one env, or each row's env."
            )
        least_stream = 0 if link_user else kernels.NO_STREAM
        columns = [
            _NO_STREAM if stream is None else checks.streams(stream, count, least_stream),
            checks.rewards(reward, count),
            checks.flags("terminated", terminated, count),
            checks.flags("truncated", truncated, count),
        ]
        if next_obs is None and not columns[2].all():
            raise ValueError("next_obs is missing: only terminated rows may leave it out")
        if not count and self.schema is None:
            return  # an empty list says nothing of shapes or dtypes
        with self._lock:
            self._append(count, columns, self._fit(obs, action, next_obs, extras, (count,)))

    def _append(self, count: int, columns: list[Array], values: list[Array]) -> None:
        for slots in self._store.extend(count, columns + values):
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
        reward: ArrayLike | None = None,
        next_obs: Nested = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        info: Mapping[str, Any] | None = None,
        autoreset: Enum | str | None = None,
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

        columns = [np.arange(count), checks.rewards(reward, count), terminated, truncated]
        with self._lock:
            values = self._fit(obs, action, next_obs, extras, (count,))
            if mode == "next_step" and self._resetting:
                real = [env for env in range(count) if env not in self._resetting]
                columns = [column[real] for column in np.broadcast_arrays(*columns)]
                count, values = len(real), [value[real] for value in values]
            self._append(count, columns, values)
            self._resetting = set(np.flatnonzero(ended).tolist()) if mode == "next_step" else set()

    def cut(self, stream: int) -> None:
        """End the stream's open episode, if it has one, as truncated."""
        stream = checks.streams(stream, 1).item()
        with self._lock:
            self._resetting.discard(stream)
            self._store.cut(stream)

    def annotate(self, **columns: ArrayLike) -> None:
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
                field = Field(name, like.shape[1:], np.dtype(like.dtype.name))  # in native order
                self.view.check(Schema(schema.obs, schema.action, {key: field}))
                checked[name] = field.fit(array, (store.size,))
            slots = store.span()
            for name, array in checked.items():
                store.write_column(name, slots, array)
                self.sampler.rescore(name)

    def clear(self) -> None:
        """Drop every row and priority. The schema stays, and ids go on counting."""
        with self._lock:
            if self.schema is not None:
                self._store.clear()
                self.sampler.start()


def _count_rows(obs: Nested) -> int:
    if type(obs) is np.ndarray and obs.ndim:
        return len(obs)
    for name, leaf in leaves(obs, "obs"):
        array = as_array(leaf, name)
        if not array.ndim:
            raise ValueError(f"{name} needs a leading axis of rows; for one row, use add")
        return len(array)
    raise ValueError("obs holds no arrays")
