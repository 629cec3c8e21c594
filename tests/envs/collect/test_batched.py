"""Stepping many envs as one array gives what stepping them one by one does."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space

import rlbuf.envs  # noqa: F401
from rlbuf.envs.collect.batched import BatchedGroup
from rlbuf.envs.collect.collector import Collector
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.collect.episodes import Memoryless
from rlbuf.envs.collect.group import Group
from rlbuf.envs.factory import EnvFactory

ENVS = [
    ("rlbuf/Precoding-v0", {"antennas": 3, "users": 2, "steps": 3, "mismatch": 0.1}),
    ("rlbuf/TaskMarket-v0", {"preset": "duel"}),
    ("rlbuf/TaskMarket-v0", {"tasks": 3, "learners": 2}),
    ("rlbuf/SlateSession-v0", {"patience": 1, "steps": 3}),
    ("rlbuf/SlateSession-v0", {"patience": 1, "action_mode": "slate"}),
]


@pytest.mark.parametrize(("name", "settings"), ENVS)
def test_in_the_collector(name, settings):
    batched = start_group(EnvFactory(name, settings), 3, workers=0)
    assert type(batched) is BatchedGroup
    policy, groups = (
        Memoryless(lambda obs: actions),
        (batched, Group(EnvFactory(name, settings), 3)),
    )
    collectors = [Collector(group, policy, 0) for group in groups]
    space = batch_space(batched.action_space, 3)
    space.seed(0)
    for _ in range(8):
        actions = space.sample()
        ours, theirs = (collector.step()[0] for collector in collectors)
        np.testing.assert_allclose(ours.reward, theirs.reward, rtol=1e-4)
        for field in ("obs", "next_obs", "terminated", "truncated"):
            np.testing.assert_equal(getattr(ours, field), getattr(theirs, field))


@pytest.mark.parametrize(("name", "settings"), ENVS)
def test_in_gymnasiums_make_vec(name, settings):
    batched, separate = (gym.make_vec(name, 3, mode, **settings) for mode in (None, "sync"))
    assert not isinstance(batched, gym.vector.SyncVectorEnv)
    assert data_equivalence(batched.reset(seed=5), separate.reset(seed=5))
    batched.action_space.seed(0)
    for _ in range(9):
        actions = batched.action_space.sample()
        assert data_equivalence(batched.step(actions), separate.step(actions))
