"""Scores are of the task itself, and scoring never costs the training."""

import itertools
from pathlib import Path

import gymnasium as gym
import pytest
import toy_envs
from command_line import assert_same_run, metrics, rlbuf, sets, toy, train
from workplace import write

from rlbuf import training

SMALL = {"kind": "ddpg", "hidden": [4], "batch_size": 4}


def test_each_env_plays_its_share_of_the_episodes():
    lengths = itertools.cycle([1, 100])

    def make():
        return gym.wrappers.TransformReward(toy_envs.Counting([next(lengths)]), lambda _: 1)

    spec = {"env": {"num_envs": 2}, "agent": SMALL, "train": {"steps": 8, "warmup_steps": 4}}
    result = training.train(spec, make, out="run")["eval"]
    assert (result["episodes"], result["mean_return"]) == (20, 50.5)


class Robot(toy_envs.Drift):
    is_taken = is_broken = False

    def __init__(self):
        if Robot.is_taken or Robot.is_broken:
            raise RuntimeError("the port is busy")
        super().__init__()
        Robot.is_taken = True

    def close(self):
        Robot.is_taken = False


@pytest.fixture
def robot():
    gym.register("MineRobot-v0", Robot)
    yield "MineRobot-v0"
    Robot.is_taken = Robot.is_broken = False


@pytest.mark.parametrize("every", [0, 25])
def test_an_env_that_opens_only_once_is_evaluated_like_any_other(robot, every):
    reply = train(f"eval.every={every}", env=robot, options=["--stop-after", 33]).ok()
    assert ("cannot be opened twice" in reply.err) == bool(every)
    rlbuf("train", "--resume", "run").ok()
    assert not Robot.is_taken
    expected = train(f"eval.every={every}", out="plain").json()["eval"]
    assert metrics() == metrics("plain")
    assert rlbuf("eval", "run", "--json").json()["returns"] == expected["returns"]


@pytest.mark.parametrize(("every", "saved"), [(0, 60), (25, 25)])
def test_an_evaluation_that_fails_costs_no_training(robot, every, saved, monkeypatch):
    train(f"eval.every={every}", env=robot, out="unbroken").ok()
    with monkeypatch.context() as patch:
        step = Robot.step
        patch.setattr(Robot, "step", lambda *a: setattr(Robot, "is_broken", True) or step(*a))
        assert f"step {saved} is whole" in train(f"eval.every={every}", env=robot).error(1)
    Robot.is_broken = False
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "unbroken")


def test_evaluation_leaves_out_aids_to_training():
    env = toy("Counting", lengths=[3]) | {"wrappers": [{"kind": "ClipReward", "max_reward": 1}]}
    reply = train(env=env)
    assert reply.json()["eval"]["mean_return"] == 1 + 2 + 3
    assert "Evaluation leaves out ClipReward" in reply.err
    assert metrics()[0]["episode/return"] == 3
    clipped = "eval.env.wrappers=[{kind: ClipReward, max_reward: 2}]"
    assert rlbuf("eval", "run", "--json", *sets(clipped)).json()["mean_return"] == 1 + 2 + 2


def test_evaluation_can_have_wrappers_and_arguments_of_its_own():
    code = """
        import gymnasium

        class Bonus(gymnasium.RewardWrapper):
            def reward(self, reward):
                return reward + 10
    """
    write("shaping.py", code)
    env = toy("Counting", lengths=[3]) | {"wrappers": ["shaping.py:Bonus"]}
    reply = train(env=env, out="shaped")
    assert reply.json()["eval"]["mean_return"] == 36
    own = "eval.env={wrappers: [], kwargs: {lengths: [4]}}"
    assert train(own, env=env).json()["eval"]["mean_return"] == 1 + 2 + 3 + 4

    train("eval.env.wrappers=[shaping.py:Bonus]", out="trusting").ok()
    assert "--trust" in rlbuf("eval", "trusting").error()
    assert "eval.env must keep" in train("eval.env.kwargs.action=bits", out="other").error()
    assert not Path("other").exists()


def test_atari_is_scored_by_whole_games():
    env = {
        "id": "ale_py:ALE/Breakout-v5",
        "kwargs": {"frameskip": 1, "max_num_frames_per_episode": 1000},
    }
    spec = {"agent": SMALL | {"kind": "dqn", "lr": 0}, "train": {"steps": 2, "warmup_steps": 1}}
    spec |= {"eval": {"episodes": 1}, "buffer": {"capacity": 4}}

    def length(by_lives):
        def make():
            game = gym.make(env["id"], **env["kwargs"])
            game = gym.wrappers.AtariPreprocessing(
                game, screen_size=16, terminal_on_life_loss=by_lives
            )
            return gym.wrappers.TransformAction(game, lambda _: 1, game.action_space)  # fire

        return training.train(spec, make, out=f"run-{by_lives}")["eval"]["mean_length"]

    assert length(True) == length(False) > 100


def test_one_instance_can_serve_training_and_evaluation():
    def make():
        clipped = gym.wrappers.ClipReward(toy_envs.Counting([7]), 0, 1)
        return gym.wrappers.RecordEpisodeStatistics(clipped)

    spec = {"agent": SMALL, "train": {"steps": 30, "warmup_steps": 20}}
    spec["eval"], only = {"every": 10, "episodes": 1}, make()
    training.train(spec, make, out="apart")
    assert training.train(spec, lambda: only, out="run")["eval"]["mean_return"] == 28
    assert metrics() == metrics("apart")
