"""Vector envs that take their seeds and their aids to training in ways of their own."""

import collections

import numpy as np
import pytest
import vector_envs
from command_line import assert_same_run, rows
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from rlbuf.training import train

SPEC = {
    "agent": {"kind": "dqn", "hidden": [4], "batch_size": 4, "encoder": "mlp"},
    "train": {"steps": 40, "warmup_steps": 30, "updates_per_step": 0.25, "device": "cpu"},
    "buffer": {"capacity": 50},
    "eval": {"episodes": 8},
}


def test_a_simulator_gets_seeds_that_it_can_take():
    class Narrow(vector_envs.Native):
        def reset(self, *, seed=None, options=None):
            np.int32(seed + self.num_envs)
            return super().reset(seed=seed)

    assert train(SPEC, lambda: Narrow(2, "NEXT_STEP", masks=None), out="run")["finished"]


def test_ataris_vector_env_is_scored_by_its_raw_rewards():
    import ale_py.vector_env as games

    small = {"img_height": 8, "img_width": 8, "stack_num": 1, "max_num_frames_per_episode": 600}

    def score(name, **aids):
        def make():
            return games.AtariVectorEnv("ms_pacman", 1, num_threads=1, **small, **aids)

        spec = SPEC | {"agent": SPEC["agent"] | {"lr": 0}, "eval": {"episodes": 1}}
        return train(spec, make, out=name)["eval"]["mean_return"]

    assert score("aided", episodic_life=True) == score("plain", reward_clipping=False) >= 10


Config = collections.namedtuple("Config", "num_envs seed max_episode_steps reward_clip")


class PoolSpec:
    def __init__(self, config):
        self.config = config


class Pool(VectorEnv):
    """As envpool's: its spec is not gymnasium's, and it is seeded only as it is made."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    single_observation_space, single_action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, spec):
        self.spec, self.num_envs = spec, spec.config.num_envs
        self.rng = np.random.default_rng(np.int32(spec.config.seed))

    def reset(self, *, seed=None, options=None):
        self.steps, self.obs = 0, self.rng.random((self.num_envs, 1), np.float32)
        return self.obs, {}

    def step(self, actions):
        self.steps += 1
        rewards = np.ones(self.num_envs) if self.spec.config.reward_clip else 10 + self.obs[:, 0]
        is_cut = np.full(self.num_envs, self.steps == self.spec.config.max_episode_steps)
        return self.obs, rewards, is_cut & False, is_cut, {}


@pytest.mark.parametrize("wrap", [lambda env: env, VectorWrapper])
def test_a_pool_is_seeded_resumed_and_scored_like_any_other_env(wrap):
    def make():
        return wrap(Pool(PoolSpec(Config(2, 42, 3, reward_clip=True))))

    returns = train(SPEC, make, out="whole")["eval"]["returns"]
    assert min(returns) >= 30 and len(set(returns)) == 8
    trained_on = 3 * (10 + rows("whole")["obs"])
    assert not np.isclose(trained_on, np.array(returns), 0, 1e-5).any()
    train(SPEC, make, out="run", stop_after=14), train("run", make)
    assert_same_run("run", "whole")
    train(SPEC, make, out="other", changes=["seed=1"])
    assert rows("other")["obs"][0] != rows("whole")["obs"][0]
