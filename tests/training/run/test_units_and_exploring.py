"""Rewards in any units give the same policy, and rare ones are found."""

import gymnasium as gym
import numpy as np
import pytest
from command_line import assert_same_run, rlbuf, rows, toy, train
from workplace import write

from rlbuf import training
from rlbuf.agents.learning.rewards import FADING_FINDS, Novelty
from rlbuf.buffers import Steps
from rlbuf.training import load_policy

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("agent", ["sac", "td3", "td7", "dqn"])
def test_replay_learns_the_same_from_rewards_in_other_units_and_values_are_in_them(agent):
    def learned(factor):
        def make():
            env = gym.make("toy/Drift-v0", action="choice" if agent == "dqn" else "box")
            return gym.wrappers.TransformReward(env, lambda reward: factor * reward)

        spec = {"agent": {"kind": agent, "hidden": [8], "batch_size": 8}, "eval": {"episodes": 0}}
        spec["train"] = {"steps": 120, "warmup_steps": 20}
        training.train(spec, make, out=f"run{factor}")
        return load_policy(f"run{factor}")

    plain, obs = learned(1), np.float32([[0.3, -0.2], [1, 2]])
    for factor in (1024, 1 / 1024):  # which round alike
        other = learned(factor)
        assert np.array_equal(other.batch(obs), plain.batch(obs))
        assert other.value(obs[0]) == pytest.approx(factor * plain.value(obs[0]))


def repeats(env, *changes):
    warmup = "train={steps: 600, warmup_steps: 600}", "buffer.capacity=600", "eval.episodes=0"
    train(*warmup, *changes, env={"id": env}, options=["--overwrite"]).ok()
    return np.mean(np.diff(rows()["action"][100:, 0]) == 0)


def test_random_actions_are_held_only_where_rewards_show_no_way():
    assert repeats("MountainCarContinuous-v0") > 0.7
    assert repeats("MountainCarContinuous-v0", "train.warmup_hold=1") == 0
    assert repeats("Pendulum-v1") == 0


@pytest.mark.parametrize(("agent", "pause"), [("dqn", 50), ("dqn", 150), ("ppo", 155)])
def test_exploring_resumes_exactly(agent, pause):
    changes = "train={steps: 300, warmup_steps: 250}", "eval.episodes=1"
    env = {"id": "MountainCar-v0"}
    train(*changes, agent=agent, env=env, out="whole").ok()
    train(*changes, agent=agent, env=env, options=["--stop-after", pause]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "whole")


def paying(rewards, terminated=False):
    count = len(rewards)
    zeros, ends = np.zeros(count), np.full(count, terminated)
    return Steps(zeros, zeros, np.array(rewards, float), zeros, ends, zeros > 0, zeros.astype(int))


def test_novelty_pays_for_rare_states_until_there_are_rewards_to_learn_from():
    novelty = Novelty(3)
    bonus = novelty.bonus(np.eye(3)[[0] * 90 + [1] * 9 + [2]])
    assert bonus[0] < 0 < bonus[90] < bonus[99] and bonus.mean() == pytest.approx(0, abs=1e-5)
    assert novelty.weigh(paying([0] * 50, terminated=True)) == 1  # falling into holes tells nothing
    assert novelty.weigh(paying([-5] * 50)) == 1
    assert novelty.weigh(paying([1] * (FADING_FINDS // 2))) == 0.5
    assert Novelty(3).weigh(paying(range(1000))) == 0 == Novelty(3).weigh(paying([1] * 200, True))


def test_the_car_gets_up_the_hill_only_with_the_bonus():
    def score(novelty):
        spec = {"env": "rlbuf/MountainCar-v0", "agent": {"novelty": novelty}}
        return training.train(spec | {"train": {"steps": 200_000}})["eval"]["mean_return"]

    assert score(0.1) > -150 and score(0) == -200


def test_a_users_own_agent_gets_rewards_as_they_are():
    code = "from rlbuf import agents, training\n@training.register('mine')\n"
    write("mine.py", code + "class Mine(agents.DDPG): pass")
    train(env=toy("Drift") | {"import": "mine.py"}, agent="mine").ok()
    assert not load_policy("run", trust=True).agent.settings.scale_rewards
