"""Against values worked by hand, or by simulation."""

import numpy as np
import pytest

from rlbuf.training.studies import report, statistics


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([7], 7), ([1, 2, 9], 4), ([100, 1, 2, 4], 3), ([0, 1, 2, 6, 99], 3), (range(10), 4.5),
     ([1, 1, 2, 3, 5, 8, 13, 21], 4.5)],
)  # fmt: skip
def test_the_interquartile_mean(scores, expected):
    assert statistics.iqm(list(scores)) == pytest.approx(expected)


@pytest.mark.parametrize("seeds", [2, 3, 4, 5, 8, 10, 20])
def test_the_interval_covers_the_truth_as_often_as_it_says(seeds):
    low, high = statistics.interval(np.random.default_rng(0).normal(size=(seeds, 4000)))
    assert 0.94 < np.mean((low < 0) & (high > 0)) < 0.965


def test_the_interval_is_that_of_the_winsorised_scores():
    scores = [1.0, 99.0, 2.0, -50.0, 3.0]  # as 1, 1, 2, 3, 3; and t is 4.303 at 2 degrees
    assert statistics.interval(scores) == pytest.approx([2 - 4.303, 2 + 4.303], abs=1e-3)
    assert statistics.interval(scores) == statistics.interval(scores[::-1])
    assert statistics.interval([5.0] * 4) == statistics.interval([5.0]) == (5, 5)


def test_the_chance_of_beating_counts_a_tie_as_half():
    assert statistics.chance_of_beating([1, 3, 5], [2, 3]) == pytest.approx(3.5 / 6)


@pytest.mark.parametrize(
    ("scores", "others", "expected"),
    [([4, 5, 6], [1, 2, 3], 2 / 20), ([5, 6, 7, 8], [1, 2, 3, 4], 2 / 70),
     ([4, 6, 7, 8], [1, 2, 3, 5], 4 / 70), ([500] * 5, [500] * 5, 1), ([9], [1, 2], 1)],
)  # fmt: skip
def test_the_p_value_is_the_share_of_labellings_as_extreme(scores, others, expected):
    assert statistics.p_value(scores, others) == pytest.approx(expected)


def test_holms_correction():
    assert statistics.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert [report.seeds_needed(variants) for variants in (2, 3, 7, 8)] == [4, 5, 5, 6]


def test_equal_variants_are_seldom_told_apart():
    draws = np.random.default_rng(0).exponential(size=(200, 2, 5))
    assert sum(statistics.p_value(*pair) < statistics.LEVEL for pair in draws) <= 14


def test_a_curve_weighs_episodes_by_their_length_and_bridges_gaps():
    steps, returns, lengths = np.array([[5, 10, 30, 99], [1, 4, 9, 50], [2, 1, 1, 1]], float)
    assert statistics.binned(30, 3, steps[:3], returns[:3], lengths[:3]).tolist() == [2, 5.5, 9]
    assert statistics.binned(10, 1, steps, returns, lengths).tolist() == [2]
