"""What is read from envs' infos, and from their goal functions."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rlbuf import training
from rlbuf.buffers import Hindsight
from rlbuf.envs.factory import EnvFactory
from rlbuf.training.tasks import hindsight

SPEC = {
    "agent": {"kind": "dqn", "hidden": [8], "batch_size": 8},
    "train": {"steps": 12, "warmup_steps": 11, "updates_per_step": 0},
    "eval": {"episodes": 4},
}


class Reporting(gym.Env):
    """Its episodes take turns through these lists of infos."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, *episodes):
        self.episodes, self.steps = episodes, 0

    def reset(self, *, seed=None, options=None):
        self.left = list(self.episodes[self.steps // 3 % len(self.episodes)])
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps, info = self.steps + 1, self.left.pop(0)
        return np.zeros(1, np.float32), 0.0, not self.left, False, info


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(("key", "rate"), [("success", 0.5), ("is_success", 0)])
@pytest.mark.slow
def test_success_counts_if_ever_true_and_is_success_at_the_last_step(key, rate, mode):
    def one():
        return Reporting([{key: 0.0}, {key: 1.0}, {key: 0.0}], [{key: 0.0}] * 3)

    make = one if mode is None else lambda: AsyncVectorEnv([one], autoreset_mode=mode)
    assert training.train(SPEC, make, out="run")["eval"]["success_rate"] == rate


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("first", [0, False, np.int8(0)])
@pytest.mark.slow
def test_one_envs_integers_do_not_cut_anothers_floats(kind, first):
    def make():
        infos = ({"cost": cost, "of": {"fuel": cost}} for cost in (first, 0.5))
        envs = [lambda info=info: Reporting([info] * 3) for info in infos]
        return kind(envs, autoreset_mode=AutoresetMode.SAME_STEP)

    spec = SPEC | {"log": {"info": ["sum(cost)", "of/fuel"]}}
    figures = training.train(spec, make, out="run")["eval"]["info"]
    assert figures == {"sum(cost)": 0.75, "of/fuel": 0.25}


def distance(achieved, desired):
    return np.abs(achieved - desired).sum(-1)


@pytest.mark.parametrize(
    "reward",
    [
        lambda a, d, _: -(distance(a, d) > 0).astype(float),
        lambda a, d, _: -(np.abs(a - d).sum(1) > 0).astype(float),  # for batches alone
        lambda a, d, _: np.full(a.shape[:-1], -float(np.linalg.norm(a - d) > 0)),
        lambda a, d, _: -np.sign(distance(a, d)) / max(np.sign(distance(a, d)).sum(), 1),
    ],
)
def test_relabelled_rewards_are_those_of_each_goal_alone(reward):
    class Goals(gym.Env):
        goal = Box(0, 3, (2,))
        observation_space, action_space = Dict(achieved_goal=goal, desired_goal=goal), Discrete(2)
        compute_reward = staticmethod(reward)

        def reset(self, *, seed=None, options=None):
            return {"achieved_goal": np.zeros(2), "desired_goal": np.zeros(2)}, {}

    view, env = Hindsight(), hindsight.GoalEnv(EnvFactory("goals", function=Goals))
    hindsight._give_goal_functions(view, env, "goals", has_info=False)
    achieved, desired = np.random.default_rng(0).integers(0, 2, (2, 32, 2)).astype(float)
    found = view.outcomes(achieved, desired, [{}] * 32)[0]
    np.testing.assert_array_equal(found, -1.0 * (distance(achieved, desired) > 0))
