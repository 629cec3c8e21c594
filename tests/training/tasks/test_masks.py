"""A mask that the env offers is obeyed, though the spec does not mention it."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
import vector_envs
from command_line import assert_same_run, rlbuf, rows, toy, train
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

from rlbuf import training
from rlbuf.buffers import Buffer
from rlbuf.training import RunError, load_policy

SPEC = {
    "agent": {"kind": "dqn", "hidden": [8], "batch_size": 8},
    "train": {"steps": 60, "warmup_steps": 20, "updates_per_step": 0.5},
    "eval": {"episodes": 3},
}


def is_settled(value, run="run"):
    return f"action_mask: {value}" in Path(run, "spec.yaml").read_text()


@pytest.mark.parametrize("offers", ["info", "method", "obs"])
def test_each_convention_is_found(offers):
    """The env refuses a forbidden action, in training and in evaluation."""
    env = toy("Cue", offers=offers)
    train("env.num_envs=2", agent="dqn", env=env).ok()
    train("env.num_envs=2", "env.action_mask=true", agent="dqn", env=env, out="told").ok()
    assert_same_run("run", "told")
    assert is_settled("true") and rlbuf("eval", "run").ok()


@pytest.mark.slow
def test_a_mask_is_found_in_subprocesses():
    env = toy("Cue") | {"import": toy_envs.__file__, "workers": 1, "num_envs": 2}
    train("eval.episodes=0", agent="dqn", env=env).ok()
    assert is_settled("true")


@pytest.mark.parametrize("offers", ["info", "method", "obs"])
@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.slow
def test_a_vector_envs_mask_is_found(kind, mode, offers):
    def make():
        env = kind([lambda: toy_envs.Cue(offers=offers)] * 2, autoreset_mode=mode)
        return VectorWrapper(env) if kind is SyncVectorEnv else env

    training.train(SPEC, make, out="run")
    assert is_settled("true")


@pytest.mark.parametrize(
    "wrap", [gym.wrappers.FlattenObservation, lambda e: gym.wrappers.FrameStackObservation(e, 2)]
)
def test_a_mask_in_the_observation_is_read_beneath_the_wrappers(wrap):
    training.train(SPEC, lambda: wrap(toy_envs.Cue(offers="obs")), out="run")
    assert rows()["obs/action_mask"].sum(1).tolist() == [3] * 60


def test_looking_for_a_mask_costs_no_reset_and_false_turns_it_off():
    seeds = []

    class Noting(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return self.env.reset(seed=seed)

    training.train(SPEC, lambda: Noting(gym.make("CartPole-v1")), out="run")
    assert is_settled("false") and len(seeds) == len(set(seeds))
    train("env.action_mask=false", agent="dqn", env={"id": "Taxi"}, out="off").ok()
    assert "obs/action_mask" not in rows("off")


def test_rows_without_masks_train_a_policy_that_obeys_the_envs():
    buffer, obs = Buffer(8), np.float32([1, 0, 0])
    for _ in range(8):
        buffer.add(obs, 4, 1.0, obs, terminated=True)  # which the env often forbids
    buffer.save("plain.npz")
    train("data=plain.npz", "train.updates=20", agent="bc", env=toy("Cue")).ok()
    assert load_policy("run")(obs, mask=[1, 1, 0, 1]) != 4
    train("buffer.demonstrations=plain.npz", agent="dqn", env=toy("Cue"), out="shown").ok()


def test_a_files_masks_are_obeyed_without_an_env():
    train(agent="dqn", env=toy("Cue"), out="data").ok()
    spec = {"data": "data/buffer.npz", "agent": "bc", "train": {"updates": 2}}
    training.train(spec, out="run")
    assert load_policy("run")([1, 0, 0], mask=[0, 0, 0, 1]) == 5


def test_a_mask_that_only_steps_give_is_refused():
    class Late(gym.Wrapper):
        def reset(self, **options):
            return self.env.reset(**options)[0], {}

        def step(self, action):
            return self.env.step(2)

    with pytest.raises(RunError, match="not in that from reset"):
        training.train(SPEC, lambda: Late(toy_envs.Cue()), out="run")


class Corridor(gym.Env):
    """One state, a cost of 1 a step, one allowed action of six, and a time limit."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(6)

    def __init__(self, at_the_end):
        self.at_the_end = at_the_end

    def action_masks(self):
        if self.t == 2 and self.at_the_end == "raises":
            raise RuntimeError("the game is over")
        return (np.arange(6) == 3) & (self.t < 2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action == 3
        self.t += 1
        return np.ones(1, np.float32), -1.0, False, self.t == 2, {}


LEARNS = {
    "env": {"action_mask": True},
    "agent": {"kind": "dqn", "hidden": [8], "gamma": 0.8, "lr": 0.01, "target_every": 20},
    "train": {"steps": 1000, "warmup_steps": 20},
    "eval": {"episodes": 0},
}


def value_of(run):
    return load_policy(run).value([1.0], mask=np.arange(6) == 3)


@pytest.mark.parametrize("at_the_end", ["allows nothing", "raises"])
def test_a_time_limit_bootstraps_under_the_last_mask_that_allowed_something(at_the_end):
    training.train(LEARNS, lambda: Corridor(at_the_end), out="run")
    assert value_of("run") == pytest.approx(-5, abs=0.2)


def test_a_files_empty_mask_at_a_time_limit_is_read_so_too():
    buffer = Buffer(8)
    obs, last = ({"observation": [1.0], "action_mask": np.arange(6) == n} for n in (3, 9))
    for _ in range(8):
        buffer.add(obs, 3, -1.0, last, truncated=True)
    buffer.notes = {"action_space": {"discrete": {"shape": [], "dtype": "int64"}}}
    buffer.notes["action_space"]["discrete"] |= {"counts": [6], "starts": [0]}
    buffer.save("cut.npz")
    training.train(LEARNS | {"data": "cut.npz", "train": {"updates": 1000}, "eval": {}}, out="run")
    assert value_of("run") == pytest.approx(-5, abs=0.2)


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
def test_a_method_that_raises_at_the_end_leaves_a_vector_envs_processes_alive(mode):
    def make():
        return AsyncVectorEnv([lambda: Corridor("raises")] * 2, autoreset_mode=AutoresetMode[mode])

    assert training.train(SPEC, make, out="run")["eval"]["mean_return"] == -2
    assert (rows()["next_obs/action_mask"] == (np.arange(6) == 3)).all()


def test_a_simulators_own_method_is_obeyed_in_same_step_mode():
    training.train(SPEC, lambda: vector_envs.Native(2, "SAME_STEP", masks="method"), out="run")
    assert is_settled("true")


class Respelt(toy_envs.Cue):
    def __init__(self, place):
        super().__init__(offers="obs" if place == "obs" else "action_masks")
        self.place = place
        if place == "method":
            self.action_mask = lambda: self.mask
        if place == "obs":
            parts = self.observation_space
            self.observation_space = gym.spaces.Dict(
                observation=parts["observation"], action_masks=parts["action_mask"]
            )

    def show(self, *given):
        obs, info = super().show(*given)
        if self.place == "obs":
            obs["action_masks"] = obs.pop("action_mask")
        return obs, info if self.place == "info" else {}


@pytest.mark.parametrize("place", ["info", "method", "obs"])
def test_the_other_spelling_is_found(place):
    training.train(SPEC, lambda: SyncVectorEnv([lambda: Respelt(place)] * 2), out="vector")
    training.train(SPEC, lambda: Respelt(place), out="run")
    assert is_settled("true") and is_settled("true", "vector")
    env = Respelt(place)
    obs = env.reset(seed=0)[0]
    env.step(load_policy("run")(obs, **{} if place == "obs" else {"mask": env.mask}))
