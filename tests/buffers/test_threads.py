import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rlbuf.buffers import Buffer

ROWS = 5000


@pytest.fixture(autouse=True)
def switch_threads_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


def fill(buffer, stream):
    for row in range(stream * ROWS, (stream + 1) * ROWS):
        if row % 2:
            buffer.add([row] * 3, row, row, [row + 1] * 3, stream=stream)
        else:
            buffer.extend([[row] * 3], [row], [row], [[row + 1] * 3], stream=stream)


def assert_whole(rows):
    assert (rows.action == rows.obs.T).all() and (rows.reward + 1 == rows.next_obs.T).all()


@pytest.mark.parametrize("sampler", ["uniform", "prioritized"])
def test_two_threads_lose_and_mix_no_rows(sampler):
    buffer = Buffer(2 * ROWS, sampler)
    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, [buffer] * 2, range(2)))
    assert np.sort(buffer.steps().action).tolist() == list(range(2 * ROWS))
    assert_whole(buffer.steps())


def test_saving_and_learning_beside_an_adding_thread(tmp_path):
    buffer = Buffer(64, "pser")
    fill(buffer, 0)
    with ThreadPoolExecutor() as pool:
        adding = pool.submit(fill, buffer, 1)
        for _ in range(12):
            buffer.save(tmp_path / "buffer.npz")
            assert_whole(Buffer.load(tmp_path / "buffer.npz").steps())
            for batch in (buffer.sample(32), *buffer.epoch(32)):
                assert_whole(batch)
                buffer.update(batch.ids, batch.reward)
        adding.result()
