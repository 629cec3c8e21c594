"""A buffer's work as calls on fixed memory: the kernels of `extend`, `sample` and `update`."""

from collections.abc import Callable

import numpy as np

from rlbuf.core.data import Array, Batch, Steps, kernel, map_leaves
from rlbuf.core.data.calls import Calls, needs
from rlbuf.core.data.nest import arrays_of, last_key

from .buffer import Buffer
from .samplers import Prioritized, Uniform, sum_tree
from .samplers.base import shuffle
from .storage import kernels
from .views import View


@kernel
def _count_in(counts: Array, rows: int, capacity: int, streams: int) -> None:
    counts[0], counts[1] = (counts[0] + rows) % capacity, counts[1] + rows
    counts[2], counts[3] = min(counts[2] + rows, capacity), counts[3] + streams


@kernel
def _evenly(uniforms: Array, size: int, slots: Array) -> None:
    for at in range(len(slots)):
        slots[at] = int(uniforms[at] * size)


@kernel
def _take(column: Array, slots: Array, out: Array) -> None:
    for at in range(len(slots)):
        out[at] = column[slots[at]]


class BoundBuffer:
    """For plain transitions, and the samplers `uniform` and `prioritized`."""

    def __init__(self, buffer: Buffer, calls: Calls) -> None:
        self._buffer, store, sampler = buffer, buffer._store, buffer.sampler
        needs(type(buffer.view) is View and not store.pool)
        self._ranked = (
            sampler if type(sampler) is Prioritized and sampler.initial == "max" else None
        )
        needs(self._ranked or type(sampler) is Uniform)
        self._store, self._counts = (
            store,
            calls.cells(store, "cursor", "next_id", "size", "_known_streams"),
        )
        self._ring = tuple(self._counts[at, ...] for at in range(3))
        if self._ranked:
            self._tree = self._ranked._tree.nodes, self._ranked._tree.starts
            self._largest = calls.cells(sampler, "_largest")[0, ...]

    def extend(self, calls: Calls, steps: Steps) -> None:
        """Their streams must be the same every time."""
        store, count, new = self._store, len(steps), np.zeros((), np.int64)
        needs(count <= store.chunk_rows and not store.added_columns)
        if 2 * (store._known_streams + count) > len(store._tails):
            store._rehash(count)
        tails, schema = store._tails, store.layout.schema
        calls.while_true(lambda: store._tails is tails)
        nested = [steps.obs, steps.action, steps.extras, steps.next_obs]
        ordered = map_leaves(
            lambda _, own: own,
            (schema.obs, schema.action, schema.extras, schema.next_obs),
            tuple(nested),
        )
        columns = steps.stream, steps.reward, steps.terminated, steps.truncated, *arrays_of(ordered)
        for staged, column in zip(store._staged, columns, strict=True):
            calls.copy(staged[:count], column)
        places = store.rows, store.back, store._stage, store.layout.joint, count
        calls.add(kernels.append, *places, *self._ring, tails, store._slots, None, into=new)
        calls.add(_count_in, self._counts, count, store.capacity, new)
        if self._ranked:
            calls.add(sum_tree.put_one_mass, *self._tree, store._slots[:count], self._largest)

    def sample(self, calls: Calls, count: int, beta: Callable[[], float]) -> Batch:
        buffer, size = self._buffer, self._ring[2]
        uniforms, slots = calls.draw(buffer._rng, np.zeros(count)), np.zeros(count, np.int64)
        if self._ranked:
            calls.add(
                sum_tree.draw,
                *self._tree,
                size,
                self._ranked._even,
                uniforms,
                calls.dial(beta),
                slots,
            )
        else:
            calls.add(_evenly, uniforms, size, slots)
        batch = self.gather(calls, slots)
        if self._ranked:
            calls.copy(batch.weight, uniforms)
        return batch

    def shuffle(self, calls: Calls, order: Array) -> None:
        """For an epoch of `uniform`."""
        calls.add(shuffle, self._buffer._rng, order)

    def gather(self, calls: Calls, slots: Array) -> Batch:
        buffer, store, layout = self._buffer, self._store, self._store._batch_layout(len(slots))
        block, pool = np.zeros(layout.nbytes, np.uint8), np.zeros((1, 1), np.uint8)
        given = store.rows, pool, slots, layout.plan, block, *self._ring
        calls.add(kernels.gather, *given, buffer.n_step, buffer.gamma)
        batch = layout.cut(block)
        for name, column in store.added_columns.items():
            out = batch.extras[last_key(name)] = np.zeros(len(slots), column.dtype)
            calls.add(_take, column, slots, out)
        return batch

    def update(self, calls: Calls, ids: Array, errors: Array | None) -> None:
        """Straight after `sample`, so no id is stale."""
        if sampler := self._ranked:
            assert errors is not None
            slots, sizes, live = np.zeros_like(ids), np.zeros(len(ids)), np.zeros(2, np.int64)
            calls.copy(slots, ids)
            calls.copy(sizes, errors)
            calls.add(
                kernels.resolve_feedback, slots, sizes, self._store.capacity, *self._ring, into=live
            )
            rule = float(sampler.eps), float(sampler.alpha), self._largest
            calls.add(
                sum_tree.put_errors,
                *self._tree,
                slots,
                sizes,
                live[0, ...],
                *rule,
                into=self._largest,
            )
