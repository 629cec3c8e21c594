import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rlbuf.buffers import SumTree


@pytest.mark.parametrize("capacity", [1, 2, 15, 16, 17, 256, 257, 5000])
def test_the_tree_agrees_with_a_cumulative_sum(capacity):
    rng = np.random.default_rng(capacity)
    tree, masses = SumTree(capacity), np.zeros(capacity)
    for count in (1, 3, capacity, 2, 40):
        indices = rng.integers(0, capacity, count)
        values = rng.integers(0, 4, count)  # whole numbers, so that every sum is exact
        values[-1] = 1
        tree.set(indices, values)
        for index, value in zip(indices, values, strict=True):
            masses[index] = value
        assert tree.total == masses.sum()
        assert_array_equal(tree.get(np.arange(capacity)), masses)
        points = np.arange(0, tree.total, 0.5)
        assert_array_equal(tree.locate(points), np.searchsorted(masses.cumsum(), points, "right"))


@pytest.mark.parametrize("seed", range(10))
def test_both_ends_locate_an_index_with_mass(seed):
    tree = SumTree(500)
    tree.set(np.arange(1, 100), np.random.default_rng(seed).random(99))
    assert tree.locate([0, np.nextafter(tree.total, 0), tree.total]).tolist() == [1, 99, 99]


def test_single_numbers_work_and_the_callers_points_are_left_alone():
    tree, points = SumTree(4), np.array([[0.5, 2.5]])
    tree.set(1, 2)
    tree.set([3], 1.0)
    assert (tree.get(1), tree.locate(2), len(tree)) == (2, 3, 4)
    assert tree.locate(points).tolist() == [[1, 3]]
    assert points.tolist() == [[0.5, 2.5]]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("set", ([0, 4], [1, 1]), "indices"),
        ("set", ([-1], [1]), "indices"),
        ("set", ([0.5], [1]), "indices"),
        ("set", ([0, 1], [1, -1]), "masses"),
        ("set", ([0], [np.nan]), "masses"),
        ("set", ([0], [np.inf]), "masses"),
        ("set", ([0], np.array(["1"])), "masses"),
        ("set", ([0], np.array([1j])), "masses"),
        ("set", ([0, 1], [1, 1, 1]), "masses"),
        ("get", ([4],), "indices"),
        ("locate", ([np.nan],), "points"),
        ("locate", ([-1],), "points"),
        ("locate", ([0],), "no mass"),
    ],
)
def test_bad_arguments_are_refused(method, arguments, message):
    tree = SumTree(4)
    with pytest.raises(ValueError, match=message):
        getattr(tree, method)(*arguments)
    assert tree.total == 0
