"""Small builders and comparisons for the tests of `rlbuf.buffers`."""

import contextlib
import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rlbuf.buffers import Sampler
from rlbuf.buffers.files.saver import state_of
from rlbuf.buffers.views import View
from rlbuf.core.data import leaves


def own_kinds(role):
    """Other tests register parts of their own, and those are not ours to check."""
    return sorted(
        kind for kind, part in role.kinds().items() if part.__module__.startswith("rlbuf.buffers")
    )


SAMPLERS = own_kinds(Sampler)
VIEWS = [kind for kind in own_kinds(View) if kind != "history"]  # which takes only a log's rows


def add_episode(buffer, rewards, end=None, start=0, stream=0, shape=()):
    """Observations count up from `start`. `end` is "terminated", "truncated" or None."""
    for step, reward in enumerate(rewards):
        buffer.add(
            obs=np.full(shape, start + step, np.float32),
            action=step,
            reward=reward,
            next_obs=np.full(shape, start + step + 1, np.float32),
            stream=stream,
            **({end: True} if end and step == len(rewards) - 1 else {}),
        )
    return buffer


def arrays_of(record):
    """Every array of a `Batch` or of `Steps`, by path."""
    return dict(leaves({f.name: getattr(record, f.name) for f in dataclasses.fields(record)}))


def assert_same_arrays(first, second):
    assert first.keys() == second.keys()
    for name in first:
        assert_array_equal(first[name], second[name], err_msg=name, strict=True)


def assert_same(first, second):
    assert_same_arrays(arrays_of(first), arrays_of(second))


def _snapshot(buffer):
    state = {name: np.array(value) for name, value in leaves(state_of(buffer))}
    return state | (arrays_of(buffer.steps()) if len(buffer) else {})


@contextlib.contextmanager
def refused(buffer, message, error=ValueError):
    """The block raises with this message, and leaves rows, priorities and generator alone."""
    before, schema = _snapshot(buffer), buffer.schema
    with pytest.raises(error, match=message):
        yield
    assert buffer.schema == schema
    assert_same_arrays(_snapshot(buffer), before)
