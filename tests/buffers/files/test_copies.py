import copy

import numpy as np
import pytest

from rlbuf.buffers import Buffer, Prioritized


@pytest.fixture
def buffer():
    buffer = Buffer(8, Prioritized(alpha=0.5, eps=0), seed=0)
    buffer.extend(np.arange(4), np.arange(4), 0.0, terminated=True)
    buffer.update(range(4), [1, 4, 9, 16])
    return buffer


def test_a_deep_copy_draws_alike_and_shares_nothing(buffer):
    twin = copy.deepcopy(buffer)
    assert twin.sample(20).ids.tolist() == buffer.sample(20).ids.tolist()
    twin.add(7, 7, 0.0, terminated=True)
    assert (twin.get([4]).obs.item(), len(buffer)) == (7, 4)


@pytest.mark.parametrize(("alpha", "masses"), [(0, [1, 1, 1, 1, 1]), (1, [1, 4, 9, 16, 16])])
def test_loading_with_another_alpha_applies_it_to_the_saved_errors(buffer, tmp_path, alpha, masses):
    buffer.save(tmp_path / "buffer.npz")
    loaded = Buffer.load(tmp_path / "buffer.npz", sampler=Prioritized(alpha, beta=1))
    loaded.add(7, 7, 0.0, terminated=True)
    np.testing.assert_allclose(loaded.probabilities(), np.divide(masses, sum(masses)))
