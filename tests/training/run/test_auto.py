"""`rlbuf train ENV`: the agent is chosen from what the env shows, and what is given is kept."""

import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from command_line import assert_same_run, rlbuf, sets, toy
from gymnasium.spaces import Box, Dict, Discrete, Text
from workplace import write

from rlbuf import training
from rlbuf.training.run.session import check
from rlbuf.training.spec.source import SpecSource

pytestmark = pytest.mark.filterwarnings("ignore")
SHORT = sets("train.steps=64", "eval.episodes=1")


def chosen(env, env_fn=None, **sections):
    source = SpecSource({"env": env, **sections}, "a spec", Path.cwd())
    source.env_fn = env_fn
    return check(source).to_dict()


def recorded(run="run"):
    return yaml.safe_load(Path(run, "spec.yaml").read_text())


class Told(gym.Env):
    """As MiniGrid: small codes in bytes, and a mission in words."""

    observation_space = Dict(image=Box(0, 255, (3, 3, 2), np.uint8), mission=Text(9))
    action_space, delay = Discrete(2), 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        image = self.np_random.integers(0, 9, (3, 3, 2), np.uint8)
        return {"image": image, "mission": "go"}, {}

    def step(self, action):
        time.sleep(self.delay)
        return self.reset()[0], float(action), bool(action), False, {}


@pytest.mark.parametrize(
    ("env", "kind"),
    [
        ("CartPole-v1", "ppo"), ("Pendulum-v1", "sac"), ("FrozenLake-v1", "dqn"),
        (toy("Spaces", action="mixed"), "ppo"), (toy("Spaces", action="unbounded"), "ppo"),
    ],
)  # fmt: skip
def test_the_agent_suits_the_spaces(env, kind):
    assert chosen(env)["agent"]["kind"] == kind == chosen(env, agent="auto")["agent"]["kind"]


def test_an_id_needs_no_spec_and_its_record_repeats_the_run():
    reply = rlbuf("train", "CartPole-v1", *SHORT, "--out", "run").ok()
    assert "auto chose ppo" in reply.err and recorded()["agent"]["kind"] == "ppo"
    assert "auto chose" not in rlbuf("train", "run/spec.yaml", "--out", "again").ok().err
    assert_same_run("run", "again")


def test_a_file_or_a_module_names_an_env():
    write("plant.py", "from gymnasium.envs.classic_control import CartPoleEnv as Plant")
    for at, name in enumerate(("plant.py:Plant", "plant:Plant", "toy_envs:toy/Cue-v0")):
        assert rlbuf("train", name, *SHORT, "--out", at, "--json").json()["steps"] >= 64
    assert "plant.py:MyEnv" in rlbuf("train", "plant.py").error()
    assert "Did you mean 'CartPole-v1'?" in rlbuf("train", "CartPol-v1").error()


def test_the_name_of_an_env_decides_nothing():
    gym.register("Renamed-v0", gym.spec("Acrobot-v1").entry_point, max_episode_steps=500)
    first, second = chosen("Acrobot-v1"), chosen("Renamed-v0")
    del gym.registry["Renamed-v0"]
    assert all(first[part] == second[part] for part in ("agent", "buffer", "train", "eval"))


def test_what_is_given_is_kept_and_the_rest_suits_it():
    spec = chosen({"id": "CartPole-v1", "num_envs": 2}, agent={"lr": 0.005})
    assert (spec["env"]["num_envs"], spec["agent"]["lr"]) == (2, 0.005)
    assert spec["agent"]["rollout_steps"] == 1024
    for more in ({"buffer": {"sampler": "pser"}}, {"agent": {"double": False}}):
        assert chosen("CartPole-v1", **more)["agent"]["kind"] == "dqn"


def test_it_goes_on_from_weights_with_their_agent_and_shapes():
    own = sets("agent={kind: dqn, hidden: [8]}")
    rlbuf("train", "CartPole-v1", *SHORT, *own, "--out", "first").ok()
    rlbuf("train", "CartPole-v1", *SHORT, *sets("train.init_from=first"), "--out", "run").ok()
    assert (recorded()["agent"]["kind"], recorded()["agent"]["hidden"]) == ("dqn", [8])


def test_a_slow_env_gets_more_updates_and_a_compiled_one_fewer():
    class Slow(Told):
        delay = 0.003

    slow = chosen({}, Slow)
    assert (slow["agent"]["kind"], slow["env"]["num_envs"]) == ("dqn", 1)
    assert slow["train"]["updates_per_step"] == 1
    twin, plain = (chosen(f"{prefix}Pendulum-v1")["train"] for prefix in ("rlbuf/", ""))
    assert twin["updates_per_step"] < plain["updates_per_step"]


def test_text_is_left_out_and_faint_bytes_are_standardised():
    training.train({"train": {"steps": 64}}, Told, out="run")
    assert recorded()["env"]["normalize"] is True
    assert training.load_policy("run")(Told().reset(seed=0)[0]) in (0, 1)


def test_an_env_that_exists_once_is_not_closed_by_the_look_at_it():
    class Robot(Told):
        is_closed = False

        def step(self, action):
            assert not self.is_closed
            return super().step(action)

        def close(self):
            self.is_closed = True

    robot = Robot()
    assert training.train({"train": {"steps": 64}}, lambda: robot, out="run")["finished"]
    assert recorded()["env"]["num_envs"] == 1


def test_episodes_that_never_end_get_a_limit_outside_the_wrappers_that_are_given():
    env = {"entry_point": "gymnasium.envs.classic_control:PendulumEnv", "wrappers": ["ClipAction"]}
    limit = {"kind": "TimeLimit", "max_episode_steps": 1000}
    assert chosen(env)["env"]["wrappers"] == [{"kind": "ClipAction"}, limit]
    longer = chosen(env, eval={"max_steps": 5000})
    assert longer["env"]["wrappers"][1]["max_episode_steps"] == 5000


def test_a_setting_of_another_agent_chooses_it_and_a_typo_does_not():
    assert chosen("Pendulum-v1", agent={"clip": 0.1})["agent"]["kind"] == "ppo"
    error = rlbuf("train", "CartPole-v1", *sets("agent.entropy_finl=0")).error()
    assert "entropy_final" in error
