import numpy as np
import pytest

from rlbuf.buffers.samplers.base import shuffle


@pytest.mark.parametrize("count", [0, 1, 2, 5, 64, 1000])
def test_an_epoch_is_shuffled_as_numpy_would(count):
    ours, theirs = np.random.default_rng(count), np.random.default_rng(count)
    shuffle(ours, order := np.empty(count, np.int64))
    assert order.tolist() == theirs.permutation(count).tolist() and ours.random() == theirs.random()
