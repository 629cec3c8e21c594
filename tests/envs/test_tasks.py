import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlbuf.envs
from rlbuf.core.errors import EnvError


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")  # of the spaces that twins copy
@pytest.mark.filterwarnings("error", "ignore:.*SlateSession-v[01] is out of date")
@pytest.mark.parametrize("name", rlbuf.envs.ENTRY_POINTS)
def test_our_envs_pass_gymnasiums_checks(name):
    env = gym.make(name).unwrapped
    check_env(env, skip_render_check=True)
    assert env.observation_space.contains(env.reset(seed=0)[0])


def test_one_cliffwalk_path_in_all_pays_and_a_wrong_step_ends_the_episode():
    env = gym.make("rlbuf/BlindCliffwalk-v0", n=3)
    outcomes = {}
    for path in itertools.product((0, 1), repeat=3):
        env.reset()
        for length, action in enumerate(path, 1):
            _, reward, terminated, _, _ = env.step(action)
            if terminated:
                outcomes[path[:length]] = reward
                break
    assert outcomes == {(1,): 0, (0, 0): 0, (0, 1, 1): 0, (0, 1, 0): 1}


def test_flipping_the_bits_that_differ_reaches_the_goal():
    env = gym.make("rlbuf/BitFlip-v0", bits=6)
    obs, _ = env.reset(seed=3)
    wrong = np.flatnonzero(obs["observation"] != obs["desired_goal"])
    steps = [env.step(bit)[1:] for bit in wrong]
    assert steps[-1] == (0, True, False, {"is_success": True})
    assert steps[:-1] == [(-1, False, False, {"is_success": False})] * (len(wrong) - 1)


def test_bit_flipping_is_truncated_after_as_many_steps_as_bits():
    env = gym.make("rlbuf/BitFlip-v0", bits=20)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(20)] == [False] * 19 + [True]


def test_the_goal_reward_takes_batches():
    env = gym.make("rlbuf/BitFlip-v0", bits=2).unwrapped
    assert env.compute_reward([[0, 1], [1, 1]], [[0, 1], [0, 1]], [{}, {}]).tolist() == [0, -1]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("BlindCliffwalk", {"n": 0}),
        ("BlindCliffwalk", {"n": 2.5}),
        ("BitFlip", {"bits": "many"}),
        ("BitFlip", {"bits": True}),
        ("Precoding", {"antennas": 0}),
        ("Precoding", {"users": -1}),
        ("Precoding", {"snr_db": float("nan")}),
        ("Precoding", {"channel": "nakagami"}),
        ("Precoding", {"k_factor": 3}),
        ("Precoding", {"k_factor": -1, "channel": "rician"}),
        ("Precoding", {"reward": "most"}),
        ("Precoding", {"mismatch": 1.5}),
        ("TaskMarket", {"preset": "brawl"}),
        ("TaskMarket", {"payoff": [2, 1]}),
        ("TaskMarket", {"tasks": 0}),
        ("TaskMarket", {"learners": []}),
        ("TaskMarket", {"learners": [{"abilities": [1, 1]}]}),
        ("TaskMarket", {"learners": [{"price": 0.5}]}),
        ("TaskMarket", {"rivals": [{"price": 0.5, "share": 0.5}]}),
        ("TaskMarket", {"rivals": [{"cost": -1}]}),
        ("TaskMarket", {"rivals": "three"}),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, settings):
    with pytest.raises(EnvError, match=rf"^{next(iter(settings))}\b"):
        gym.make(f"rlbuf/{name}-v0", **settings)
