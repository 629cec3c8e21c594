import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rlbuf.envs.collect.compiled_group import CompiledGroup
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.collect.group import Group
from rlbuf.envs.factory import EnvFactory

TWINS = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        *((name, {}) for name in TWINS),
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("Pendulum-v1", {"g": 3}),
        ("MountainCar-v0", {"goal_velocity": 0.03}),
    ],
)
def test_a_twin_steps_as_its_original_from_states_all_over(name, kwargs):
    twin, original, rng = (
        gym.make(f"rlbuf/{name}", **kwargs),
        gym.make(name, **kwargs),
        np.random.default_rng(0),
    )
    assert (twin.observation_space, twin.action_space) == (
        original.observation_space,
        original.action_space,
    )
    assert twin.spec.max_episode_steps == original.spec.max_episode_steps
    box = original.observation_space
    high = {"Pendulum-v1": [10, 8], "Acrobot-v1": [3, 3, 6, 9]}.get(name, box.high.clip(max=3))
    low, ends = box.low if "Mountain" in name else -np.array(high), set()
    for seed in range(1000):
        assert_allclose(twin.reset(seed=seed)[0], original.reset(seed=seed)[0], atol=1e-7)
        twin.unwrapped.state = original.unwrapped.state = rng.uniform(low, high)
        action = (
            rng.integers(twin.action_space.n)
            if twin.action_space.shape == ()
            else np.float32(rng.uniform(-3, 3, 1))
        )
        ours, theirs = twin.step(action), original.step(action)
        assert_allclose([*ours[0], ours[1]], [*theirs[0], theirs[1]], rtol=1e-5, atol=1e-6)
        assert ours[2:] == theirs[2:]
        ends.add(ours[2])
    assert ends == {False, name != "Pendulum-v1"}


@pytest.mark.parametrize("name", TWINS)
def test_a_compiled_group_gives_what_separate_envs_would(name):
    factory = EnvFactory(f"rlbuf/{name}", {"max_episode_steps": 12})
    groups = start_group(factory, 3, 0), Group(factory, 3)
    assert type(groups[0]) is CompiledGroup
    seeds, space = [5, 2**32 - 1, 2**40 + 1], groups[0].action_space
    np.testing.assert_equal(*(group.reset([0, 1, 2], seeds) for group in groups))
    for step in range(30):
        envs = [[0, 1, 2], [2, 0]][step % 2]
        actions = np.array([space.sample() for _ in envs])
        ours, theirs = (group.step(envs, actions) for group in groups)
        for part in "obs", "reward", "terminated", "truncated", "infos":
            np.testing.assert_equal(getattr(ours, part), getattr(theirs, part))
        if ended := [envs[row] for row in ours.infos]:
            np.testing.assert_equal(*(group.reset(ended, [step] * len(ended)) for group in groups))


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_by_itself(copied):
    env = gym.make("rlbuf/CartPole-v1")
    env.reset(seed=0)
    other = copied(env)
    assert_allclose(env.step(1)[0], other.step(1)[0])
    assert_allclose(env.reset()[0], other.reset()[0])


def test_an_id_is_never_swapped_for_its_twin():
    assert type(start_group(EnvFactory("CartPole-v1"), 2, 0)) is Group
