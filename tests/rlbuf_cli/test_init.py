"""`rlbuf init --env` prints a spec that suits the env."""

from pathlib import Path

import pytest
from command_line import rlbuf, sets
from workplace import write

from rlbuf.training.run.session import check
from rlbuf.training.spec import yaml_text
from rlbuf.training.spec.source import SpecSource

ENVS = """
    import gymnasium as gym
    import numpy as np

    class Robot(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (24, 24, 2)), gym.spaces.Discrete(2)
        is_open = False

        def __init__(self):
            print("chatter")
            assert not Robot.is_open
            Robot.is_open = True

        def reset(self, seed=None, options=None):
            return np.zeros((24, 24, 2), np.float32), {}

        def step(self, action):
            return self.reset()[0], -1.0, False, False, {}

        def close(self):
            Robot.is_open = False

    gym.register("MineRobot-v0", Robot)
"""


@pytest.fixture(autouse=True)
def short_survey(monkeypatch):
    monkeypatch.setattr("rlbuf.training.auto.survey.STEPS", 100)


def init(env, *options):
    return rlbuf("init", "--env", env, *options)


def printed(env, *options):
    return yaml_text.parse(init(env, *options).ok().out, "out")[0].value


@pytest.mark.parametrize(
    ("action", "agent"),
    [("box", "sac"), ("choices", "ppo"), ("mixed", "ppo"), ("unbounded", "ppo")],
)
def test_the_agent_suits_the_actions(action, agent):
    spec = printed("toy/Spaces", *sets(f"env.kwargs.action={action}"))
    assert spec["agent"]["kind"] == agent
    assert (spec["env"]["id"], spec["env"]["kwargs"]) == ("toy/Spaces-v0", {"action": action})


@pytest.mark.parametrize("offers", ["info", "obs", "method"])
def test_a_mask_is_obeyed_in_any_convention(offers):
    assert printed("toy/Cue-v0", *sets(f"env.kwargs.offers={offers}"))["env"]["action_mask"]


def test_the_printed_spec_trains_and_is_what_json_gives():
    text = init("toy/Cue-v0").ok().out
    assert "action_mask: true  # " in text
    assert yaml_text.parse(text, "out")[0].value == init("toy/Cue-v0", "--json").json()
    short = sets("train.steps=16", "eval.episodes=1", "train.backend=torch")
    assert rlbuf("train", write("spec.yaml", text), *short, "--json").json()["steps"] == 16


def test_only_badly_scaled_observations_are_normalised():
    assert printed("toy/Drift-v0", *sets("env.kwargs.offset=1000"))["env"]["normalize"]
    assert printed("MountainCar-v0")["env"]["normalize"]  # whose speed hardly varies
    assert "normalize" not in printed("toy/Spaces-v0")["env"]


@pytest.mark.parametrize("env", ["CartPole-v1", "FrozenLake-v1", "Pendulum-v1"])
def test_it_prints_what_auto_would_choose(env):
    spec = printed(env)
    assert {"lr", "hidden"} <= spec["agent"].keys()
    written, bare = (
        check(SpecSource(values, "a spec", Path.cwd())).to_dict() for values in (spec, {"env": env})
    )
    assert written == bare


def test_a_goal_env_gets_hindsight_and_a_discount_for_its_short_episodes():
    spec = printed("rlbuf/BitFlip-v0", *sets("env.kwargs.bits=20"))
    assert (spec["agent"]["kind"], spec["agent"]["gamma"]) == ("dqn", 0.95)
    assert spec["buffer"] == {"view": {"kind": "hindsight"}}
    assert spec["eval"] == {"metric": "success_rate"}


def test_images_get_a_buffer_that_fits():
    spec = printed("ALE/Pong-v5", "--agent", "dqn", *sets("agent.hidden=[8]"))
    assert spec["env"]["wrappers"][0] == {"kind": "AtariPreprocessing"}
    assert spec["buffer"]["view"] == {"kind": "frame_stack", "frames": 4}
    assert spec["buffer"]["capacity"] * 84 * 84 < 2**31


def test_an_endless_grid_that_opens_only_once_is_imported_and_allowed_for():
    options = ("MineRobot-v0", "--import", write("robot.py", ENVS))
    assert printed(*options)["env"] == {
        "id": "MineRobot-v0",
        "import": ["robot.py"],
        "num_envs": 1,
        "wrappers": [{"kind": "TimeLimit", "max_episode_steps": 1000}],
    }
    text = init(*options).out
    assert "encoder: cnn" in text and "Every random step paid -1" in text


def test_a_function_that_gives_a_vector_env_is_an_entry_point():
    code = "import gymnasium\ndef make(): return gymnasium.make_vec('toy/Cue-v0', 3, 'sync')"
    name = f"{write('sim.py', code)}:make"
    assert printed(name)["env"] == {"entry_point": name, "action_mask": True, "num_envs": 3}
    assert "has no 'mak'" in init(name[:-1]).error()


def test_a_setting_that_is_given_loses_our_reason():
    assert "\n  gamma: 0.5\n" in init("rlbuf/BitFlip-v0", *sets("agent.gamma=0.5")).ok().out


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--env CartPole-v1 --agent sac", "sac needs continuous actions"),
        ("--env Pendulum-v1 --agent dqn", "dqn needs discrete actions"),
        ("--env toy/Spaces --agent td3 --set env.kwargs.action=unbounded", "env.action_bounds"),
        ("--env CartPole-v1 --agent bc", "only learns from a file"),
        ("--env CartPole-v1 --agent pppo", "Did you mean 'ppo'?"),
        ("--env CartPol-v1", "Did you mean 'CartPole-v1'?"),
        ("--env toy/Spaces --set env.kwargs.obs=text", "Text space"),
        ("--env toy/Faulty --set env.kwargs.fault=raises", "raised in step"),
        ("--env CartPole-v1 --set agent=dqn", "Use --agent"),
        ("--agent ppo", "--agent needs --env"),
        ("cartpole-ppo --env CartPole-v1", "not both"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(arguments, reason):
    assert reason in rlbuf("init", *arguments.split()).error()
