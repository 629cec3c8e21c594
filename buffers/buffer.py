"""`Buffer`: a store, a sampler and a view behind one interface."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rlbuf.core.data import Array, Batch, Steps, map_leaves

from . import checks
from .base import BaseBuffer
from .files import loader, saver
from .samplers import Sampler
from .storage.store import Store
from .views import View


class Buffer(BaseBuffer):
    """A replay buffer. A refused call raises `ValueError` and changes nothing.

    `sampler` and `view` are objects, names, or mappings as in a spec. `storage="memmap"` keeps the
    rows in a scratch file in `directory`. The first row sets the schema; `dtypes` overrides its
    types, by field name. `seed` may be a numpy generator. Threads may share a buffer: each
    call is made whole before the next.
    """

    # Reading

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

    def get(self, ids: ArrayLike) -> Batch:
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
            slots, schema = store.span(), store.layout.schema
            obs, action, next_obs, extras = map_leaves(
                lambda field: store.read(field.name, slots),
                (schema.obs, schema.action, schema.next_obs, schema.extras),
            )
            reward, terminated, truncated, stream = (
                store.read(name, slots) for name in ("reward", "terminated", "truncated", "stream")
            )
            return Steps(obs, action, reward, next_obs, terminated, truncated, stream, extras)

    # Feedback

    def update(self, ids: ArrayLike, errors: object) -> None:
        """Report each row's error. Those of overwritten rows are dropped and counted."""
        ids = checks.integers("ids", ids).reshape(-1)
        errors = checks.reals("errors", errors, len(ids))
        with self._lock:
            slots, magnitudes, stale = self._store.resolve(ids, errors)
            if len(slots):
                self.sampler.update(slots, magnitudes)
            self.dropped_updates += stale

    # Files

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz to exactly this path. An older file is replaced only by a whole one."""
        with self._lock:
            saver.save(self, Path(path))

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
        given = {"sampler": sampler, "view": view, "storage": storage, "directory": directory}
        return loader.load(Buffer, Path(path), {k: v for k, v in given.items() if v is not None})

    def __reduce__(self) -> tuple[object, ...]:
        """Copying and pickling go through a file, as the arrays are views of each other."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "buffer.npz"))
            return _from_bytes, (path.read_bytes(), self.view, self._directory, self.withheld)


def _from_bytes(data: bytes, view: View, directory: Path | None, withheld: int) -> Buffer:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "buffer.npz")).write_bytes(data)
        path.chmod(0o666 & ~withheld)
        return Buffer.load(path, view=view, directory=directory)
