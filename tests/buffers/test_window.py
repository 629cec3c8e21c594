import numpy as np
import pytest

from rlbuf.buffers import Buffer, Window


@pytest.mark.parametrize("seed", range(12))
def test_a_window_is_what_a_walk_along_the_episode_gives(seed):
    rng = np.random.default_rng(seed)
    length, burn_in, n_step = rng.integers((1, 0, 1), (7, 4, 5)).tolist()
    buffer = Buffer(30, n_step=n_step, gamma=0.5, view=Window(length, burn_in))
    ends = rng.random((45, 2)) < 0.1
    for row, (terminated, truncated) in enumerate(ends):
        buffer.add(row, 0, row, row + 1, terminated, truncated)
    episode = np.cumsum([0, *ends.any(1)[:-1]])
    batch = buffer.get(buffer.ids)
    assert batch.ids.tolist() == list(buffer.ids)
    for index, row in enumerate(buffer.ids):
        mates = [other for other in buffer.ids if episode[other] == episode[row]]
        steps = [r for r in mates if r >= row - length // 2 - burn_in][: burn_in + length]
        extras = {name: part[index] for name, part in batch.extras.items()}
        assert batch.obs[index][extras["mask"]].tolist() == steps and steps[extras["own"]] == row
        centred = [r for r in mates if 0 <= r - row + length // 2 < length]
        assert batch.obs[index][extras["learns"]].tolist() == centred
        for at in range(len(steps)):
            summed = steps[at : at + n_step]
            assert extras["ahead"][at] == len(summed)
            assert batch.reward[index, at] == sum(r / 2**k for k, r in enumerate(summed))
            assert batch.discount[index, at] == (not ends[summed[-1], 0]) / 2 ** len(summed)
