import shutil
from pathlib import Path

import numpy as np
import pytest
from command_line import AGENTS, assert_same_run, metrics, rlbuf, rows, sets, train
from workplace import write

from rlbuf.buffers.files.saver import STATE
from rlbuf.training import load_policy
from rlbuf.training.schedules.base import Schedule

PLANT = """
    from gymnasium.envs.classic_control import PendulumEnv
    class Plant(PendulumEnv):
        pass
    def make(g=9.0):
        return Plant(g=g)
    def nothing():
        return 3
"""
INFO = "log.info=[cost/fuel, sum(cost/fuel), mean(cost/fuel)]"


def plant(entry_point="sim/plant.py:Plant"):
    write("sim/plant.py", PLANT)
    return {"entry_point": entry_point, "kwargs": {"max_episode_steps": 7}}


def walk(name="Walk", **kwargs):
    env = {"entry_point": f"vector_envs:{name}", "kwargs": kwargs, "num_envs": 3}
    return env | {"action_mask": kwargs.get("masks", "info") is not None}


def resume(*assignments):
    return rlbuf("train", "--resume", "run", "--trust", *sets(*assignments)).ok()


@pytest.mark.parametrize(
    ("entry_point", "workers"), [("sim/plant.py:Plant", 1), ("sim.plant:make", 0)]
)
def test_an_entry_point_takes_the_place_of_an_id(entry_point, workers):
    result = train(f"env.workers={workers}", env=plant(entry_point)).json()
    assert result["eval"]["mean_length"] == 7


def test_an_entry_point_is_code_that_needs_trust_except_to_load_the_policy():
    score = train(env=plant()).json()["eval"]["mean_return"]
    assert "--set env.entry_point" in rlbuf("eval", "run").error()
    assert "--trust" in rlbuf("train", "--resume", "run", *sets("train.steps=70")).error()
    assert rlbuf("eval", "run", "--trust", "--json").json()["mean_return"] == score
    shutil.move("sim", "moved")
    for trust in (False, True):
        assert load_policy("run", trust=trust)(np.zeros(3)).shape == (1,)
    for own in ("env.entry_point=moved/plant.py:Plant", "env.id=Pendulum-v1"):
        assert rlbuf("eval", "run", "--json", *sets(own)).json()["mean_return"] == score


def test_an_entry_points_file_is_protected():
    train(env=plant()).ok()
    write("run/own.py", PLANT)
    assert "own.py" in train(env=plant("run/own.py:Plant"), options=["--overwrite"]).error()


@pytest.mark.parametrize(
    ("env", "changes", "words"),
    [
        ({"entry_point": "sim/plant.py"}, [], "as in my_package.sim:Plant"),
        ({"entry_point": "sim/plant.py:Plnt"}, [], "Did you mean 'Plant'"),
        ({"entry_point": "sim/plant.py:nothing"}, [], "PettingZoo env, not a int"),
        ({"entry_point": "sim/plant.py:Plant", "id": "Pendulum-v1"}, [], "the place of env.id"),
        ({"id": "rlbuf/TaskMarket-v0"}, ["env.reset_options.a=1"], "takes no options"),
        (walk("Native", mode="NEXT_STEP"), ["env.reset_options.length=2"], "by itself"),
        (walk("gathered", mode="DISABLED"), ["env.wrappers=ClipAction"], "wrap one env"),
        (walk("gathered", mode="DISABLED"), ["env.workers=1"], "no env.workers"),
        (walk("of_four"), [], "env.num_envs is 3, but of_four holds 4"),
        (
            walk("Native", mode="NEXT_STEP", masks=None, continuous=True),
            ["agent.noise_kind=ou"],
            "Use gaussian",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(env, changes, words):
    plant()
    assert words in train(*changes, env=env).error() and not Path("run").exists()


def test_a_run_on_gymnasiums_vector_env_is_the_run_on_separate_envs():
    settings = (INFO, "eval.episodes=5", "eval.max_steps=4", "buffer.view=frame_stack")
    train(*settings, agent="dqn", env=walk(), out="plain").ok()
    train(*settings, agent="dqn", env=walk("gathered", mode="SAME_STEP")).ok()
    assert metrics() == metrics("plain")
    plain = rows("plain")
    assert [n for n, part in rows().items() if not np.array_equal(part, plain[n])] == [STATE]


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_trains_on_a_vector_env_that_spends_a_step_on_resets(agent):
    kwargs = {} if agent in ("ppo", "dqn") else {"masks": None, "continuous": True}
    env = walk("Native", mode="NEXT_STEP", **kwargs)
    result = train("eval.episodes=5", agent=agent, env=env).json()
    assert result["updates"] and len(result["eval"]["returns"]) == 5
    assert set(result["eval"]["returns"]) <= {1, 3, 6, 10, 15, 21}
    steps = [line["step"] for line in metrics()]
    assert steps == sorted(set(steps))
    assert agent == "ppo" or len(rows()["reward"]) == steps[-1]


@pytest.mark.parametrize(
    ("agent", "env", "options"),
    [
        ("dqn", walk(), "{length: 6}"),
        ("dqn", walk("Native", mode="DISABLED"), "{length: 6}"),
        ("ppo", walk("Native", mode="NEXT_STEP"), "{}"),
    ],
)
@pytest.mark.slow
def test_a_pause_in_mid_episode_keeps_options_sums_and_memory(agent, env, options):
    settings = (INFO, f"env.reset_options={options}", "agent.memory={kind: gru, size: 4}")
    train(*settings, "eval.every=30", agent=agent, env=env, out="whole").ok()
    train(*settings, "eval.every=30", agent=agent, env=env, options=["--stop-after", 27]).ok()
    assert "could not be restored" not in resume().err
    assert_same_run("run", "whole")


def test_a_vector_env_that_cannot_be_restored_says_so():
    env = walk("Native", mode="SAME_STEP", seeded=False)
    train(agent="dqn", env=env, options=["--stop-after", 30]).ok()
    assert "3 of 3 envs could not be restored" in resume().err


def test_a_vector_env_may_choose_its_own_size():
    train(agent="ppo", env={"entry_point": "vector_envs:of_four"}).ok()
    assert set(rows()["stream"]) == {0, 1, 2, 3}


def test_evaluation_leaves_out_a_vector_envs_aids_to_training():
    score = train("eval.episodes=6", agent="dqn", env=walk("clipped")).json()["eval"]
    assert score["mean_return"] > score["mean_length"]


def test_options_reach_each_reset_and_info_is_summed_and_averaged():
    changes = ("env.reset_options.length=4", "eval.env.reset_options.length=3")
    changes += ("eval.every=30", "eval.metric=info/sum(cost/fuel)")
    score = train(INFO, *changes, agent="dqn", env=walk()).json()["eval"]
    assert score["info"] == {"cost/fuel": 3, "sum(cost/fuel)": 6, "mean(cost/fuel)": 2}
    assert metrics()[-1]["eval/validation_info/sum(cost/fuel)"] == 6
    keys = ("episode/cost/fuel", "episode/sum(cost/fuel)", "episode/mean(cost/fuel)")
    assert {tuple(line[k] for k in keys) for line in metrics() if keys[0] in line} == {(4, 10, 2.5)}


GOAL = """
    import gymnasium as gym, numpy as np
    from gymnasium.spaces import Dict, Discrete

    class Line(gym.Env):
        "Allows one instance at a time, and knows one goal at a time."
        action_space = Discrete(2)
        observation_space = Dict(achieved_goal=Discrete(9), desired_goal=Discrete(9))
        is_open = False
        def __init__(self):
            assert not Line.is_open
            Line.is_open = True
        def close(self):
            Line.is_open = False
        def reset(self, seed=None, options=None):
            self.at = 0
            return {"achieved_goal": 0, "desired_goal": 8}, {}
        def step(self, action):
            self.at += 1
            obs, info = {"achieved_goal": self.at, "desired_goal": 8}, {"success": self.at == 8}
            return obs, self.compute_reward(self.at, 8, info), self.at == 8, False, info
        def compute_reward(self, achieved, desired, info):
            return 0.0 if achieved == desired else -1.0
        def compute_terminated(self, achieved, desired, info):
            raise NotImplementedError

    def vector():
        return gym.vector.SyncVectorEnv([Line])
"""


@pytest.mark.parametrize("name", ["Line", "vector"])
def test_hindsight_takes_a_plain_goal_env_that_reports_success(name):
    write("goal.py", GOAL)
    reply = train("buffer.view=hindsight", agent="dqn", env={"entry_point": f"goal.py:{name}"})
    assert reply.json()["eval"]["success_rate"] == 1


PENALTY = """
    import gymnasium as gym, numpy as np
    from gymnasium.spaces import Box, Dict, Discrete, Tuple

    class Yard(gym.Env):
        action_space = Discrete(2)
        goal = Dict(at=Box(0, 9, (1,)), rest=Tuple([Discrete(3)]))
        observation_space = Dict(achieved_goal=goal, desired_goal=goal)
        def seen(self):
            goals = [{{"at": np.float32([at]), "rest": (at % 3,)}} for at in (self.at, 9)]
            return dict(zip(("achieved_goal", "desired_goal"), goals))
        def reset(self, seed=None, options=None):
            self.at = 0
            return self.seen(), {{}}
        def step(self, action):
            self.at += 1
            info = {{"name": "yard"}} | ({{"penalty": self.at / 8}} if {has_it} else {{}})
            return self.seen(), -1 - info.get("penalty", 0), False, self.at == 5, info
        def compute_reward(self, achieved, desired, info):
            return -1.0 * (achieved["at"] != desired["at"]).any(-1) - {penalty}

    def vector(num_envs):
        return gym.vector.SyncVectorEnv([Yard] * num_envs)
"""


@pytest.mark.parametrize(
    ("name", "workers", "penalty", "every"),
    [
        ("Yard", 0, "info['penalty']", 1),
        ("Yard", 1, "np.array([i['penalty'] for i in info])", 1),
        ("vector", 0, "info.get('penalty', 0)", 2),
    ],
)
def test_hindsight_pays_nested_goals_by_each_steps_own_info(
    name, workers, penalty, every, monkeypatch
):
    write("yard.py", PENALTY.format(penalty=penalty, has_it=f"self.at % {every} == 0"))
    batches, sample = [], Schedule.sample
    monkeypatch.setattr(Schedule, "sample", lambda s: batches.append(sample(s)) or batches[-1])
    env = {"entry_point": f"yard.py:{name}", "num_envs": 2, "workers": workers}
    changes = "buffer.view=hindsight", "agent.scale_rewards=false"
    train(*changes, agent="dqn", env=env, options=["--stop-after", 40]).ok()
    resume("env.workers=0")
    for batch in batches:
        at, goal = batch.next_obs["achieved_goal"]["at"][:, 0], batch.obs["desired_goal"]
        assert np.array_equal(goal["rest"][0], goal["at"][:, 0] % 3)
        missed = at != goal["at"][:, 0]
        assert np.array_equal(batch.reward, -1.0 * missed - (at % every == 0) * at / 8)
    assert any((batch.reward > -1).any() for batch in batches)
