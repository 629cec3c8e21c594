import numpy as np
import pytest
import torch
from agent_tools import act, make
from gymnasium.spaces import Box, Dict, Discrete
from torch.testing import assert_close

from rlbuf.agents import DQN, PPO
from rlbuf.core.errors import SpaceError

GRID = Box(0, 1, (2, 6, 3))
NO_VECTOR = torch.zeros(5, 0)


def actor(**settings):
    network = make(PPO, GRID, GRID, head="shared", policy="beta", **settings).actor
    network.mlp.make_orthogonal(output_gain=1)
    return lambda grids: network((NO_VECTOR, grids)).view(5, 4, 6, 3)


@pytest.mark.parametrize("mixing_heads", [0, 2])
def test_reordering_rows_and_columns_reorders_the_outputs(mixing_heads):
    network, grids = actor(mixing_heads=mixing_heads), torch.rand(5, 2, 6, 3)

    def shuffle(x):
        return x[:, :, [4, 0, 5, 2, 1, 3]][:, :, :, [2, 0, 1]]

    assert_close(network(shuffle(grids)), shuffle(network(grids)))


@pytest.mark.parametrize(
    ("settings", "reach"), [({}, 1), ({"kernel_size": 3}, 4), ({"mixing_heads": 2}, 18)]
)
def test_how_many_cells_see_a_change_in_a_corner(settings, reach):
    network, grids = actor(**settings), torch.rand(5, 2, 6, 3)
    changed = grids.clone()
    changed[:, :, 0, 0] += 3
    assert (network(changed) != network(grids)).any(0).any(0).sum() == reach


def test_the_shared_head_starts_knowing_nothing_of_its_input():
    agent = make(PPO, GRID, GRID, head="shared", policy="beta")
    grids = np.random.default_rng(0).random((5, 2, 6, 3), np.float32)
    np.testing.assert_allclose(act(agent, grids), 0.5, atol=0.02)


def test_the_rest_of_the_observation_reaches_every_cell():
    agent = make(PPO, Dict(grid=GRID, mode=Discrete(2)), Box(0, 1, (6, 3)), head="shared")
    first, second = act(agent, {"grid": np.ones((2, 2, 6, 3), np.float32), "mode": np.arange(2)})
    assert (first != second).all()


@pytest.mark.parametrize(
    ("observations", "actions"),
    [(Box(0, 1, (3,)), GRID), (GRID, Box(0, 1, (2, 3, 6))), (GRID, Discrete(3))],
)
def test_a_shared_head_needs_matching_grids(observations, actions):
    with pytest.raises(SpaceError, match="head: shared needs"):
        make(PPO, observations, actions, head="shared")


def test_an_image_is_scaled_by_its_own_upper_bound():
    bits = np.random.default_rng(0).integers(2, size=(4, 16, 16), dtype=np.uint8)
    values = []
    for high in (1, 255):
        agent = make(DQN, Box(0, high, (16, 16), np.uint8))
        values.append(agent.q.infer(agent.observations.encode(bits * high)))
    np.testing.assert_array_equal(*values)
