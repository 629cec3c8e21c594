import numpy as np
import pytest
from buffer_checks import add_episode, refused
from numpy.testing import assert_allclose

from rlbuf.buffers import Buffer, TopK


def pool_of(buffer):
    return np.flatnonzero(buffer.probabilities() > 1 / len(buffer)).tolist()


def test_the_pool_is_drawn_at_2_2_times_the_uniform_rate_and_the_rest_at_0_7():
    buffer = add_episode(Buffer(100, TopK(correct=False), seed=0), np.arange(100) - 90)
    assert_allclose(buffer.probabilities() * 100, [0.7] * 80 + [2.2] * 20)
    batch = buffer.sample(100_000)
    assert (batch.ids >= 80).mean() == pytest.approx(0.44, abs=0.01)
    assert (batch.weight == 1).all()


def test_corrected_weights_undo_the_preference_for_a_lucky_arm():
    # The risky arm pays 3 a quarter of the time. At 40 rows in 200, its wins are the whole pool.
    rewards = np.array([1] * 40 + [3] * 40 + [0] * 120)
    means = {}
    for correct in (False, True):
        batch = add_episode(Buffer(200, TopK(correct=correct), seed=0), rewards).sample(100_000)
        risky = batch.ids >= 40
        means[correct] = np.average(batch.reward[risky], weights=batch.weight[risky])
    assert_allclose(batch.weight, np.where(batch.reward == 3, 1 / 2.2, 1 / 0.7), rtol=1e-6)
    assert means[False] == pytest.approx(3 * 2.2 / (2.2 + 3 * 0.7), abs=0.03)
    assert means[True] == pytest.approx(0.75, abs=0.03)


def test_the_pool_holds_at_least_one_row():
    assert pool_of(add_episode(Buffer(8, TopK(fraction=0)), [-2, -1, -3])) == [1]


def test_ties_are_broken_at_random():
    pools = [pool_of(add_episode(Buffer(5, TopK(), seed=s), [0.0, -0.0] * 2)) for s in range(200)]
    assert np.bincount(np.ravel(pools)).min() > 30


def test_advantages_rank_by_size_whether_added_or_annotated():
    advantages, zeros = np.array([1, -9, 2, 8, 0]), np.zeros(5)
    added, annotated = (Buffer(5, TopK(fraction=0.4, by="advantage")) for _ in range(2))
    added.extend(zeros, zeros, zeros, zeros, extras={"advantage": advantages})
    annotated.extend(zeros, zeros, zeros, zeros)
    with refused(annotated, "advantage"):
        annotated.sample(1)
    annotated.annotate(advantage=advantages)
    assert pool_of(added) == pool_of(annotated) == [1, 3]
    annotated.annotate(advantage=np.roll(advantages, 1))
    assert pool_of(annotated) == [2, 4]


@pytest.mark.parametrize(
    ("sampler", "pool", "later_pool"),
    [
        (TopK(fraction=0.5), [5, 6, 7, 8, 9], [4, 5, 6, 7, 8]),
        (TopK(fraction=0.1), [9], [8]),
        (TopK(by="advantage"), [0, 1], [0, 1]),
    ],
)
def test_loading_with_other_settings_forms_their_pool(sampler, pool, later_pool, tmp_path):
    buffer = add_episode(Buffer(10, TopK(), seed=0), range(10))
    buffer.annotate(advantage=np.arange(10, 0, -1))
    buffer.save(tmp_path / "buffer.npz")
    loaded = Buffer.load(tmp_path / "buffer.npz", sampler=sampler)
    assert pool_of(loaded) == pool
    assert pool_of(add_episode(loaded, [-1])) == later_pool
