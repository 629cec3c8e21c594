import itertools

import gymnasium as gym
import pytest

import rlbuf.envs  # noqa: F401


@pytest.mark.parametrize("seed", range(5))
def test_the_best_of_all_allowed_packings_returns_one(seed):
    env, returns = gym.make("rlbuf/Knapsack-v0", items=6).unwrapped, []
    for wishes in itertools.product((0, 1), repeat=6):
        obs, total = env.reset(seed=seed)[0], 0
        for wish in wishes:
            assert obs in env.observation_space
            obs, reward, is_over, _, _ = env.step(wish * int(env.action_masks()[1]))
            total += reward
            if is_over:
                break
        returns.append(total)
    assert max(returns) == pytest.approx(1) and min(returns) == 0


def test_an_item_that_does_not_fit_is_refused():
    env = gym.make("rlbuf/Knapsack-v0", items=100)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="does not fit"):
        list(map(env.step, [1] * 100))
