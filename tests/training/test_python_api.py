import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from command_line import assert_same_run, rlbuf, sets
from command_line import train as train_by_command
from workplace import write

from rlbuf.envs.collect.episodes import Purpose, episode_seed
from rlbuf.training import Callback, InputError, evaluate, load_policy, train
from rlbuf.training.saved.checkpoints import Checkpoint

SPEC = {
    "agent": {"kind": "dqn", "hidden": (8,), "batch_size": np.int64(8)},
    "buffer": {"capacity": 100, "view": "frame_stack"},
    "env": {"normalize": True},
    "train": {"steps": 60, "warmup_steps": 20, "checkpoint_every": 25},
    "eval": {"episodes": 2, "every": 20},
}


def cartpole():
    return gym.make("CartPole-v1")


class Listener(Callback):
    def __init__(self, stop_at=None):
        self.lines, self.evaluations, self.checkpoints, self.stop_at = [], [], [], stop_at

    def on_log(self, line):
        self.lines.append(line)

    def on_eval(self, step, result):
        self.evaluations.append(step)
        return step == self.stop_at

    def on_checkpoint(self, step, path):
        self.checkpoints.append((step, Checkpoint(path).manifest["step"]))


def test_callbacks_hear_everything_and_can_pause_a_run_that_then_resumes_exactly():
    listener = Listener()
    train(SPEC, cartpole, [listener], out="whole")
    assert listener.lines == list(
        map(json.loads, Path("whole/metrics.jsonl").read_text().splitlines())
    )
    assert listener.evaluations == [20, 40, 60]
    assert listener.checkpoints == [(step, step) for step in (0, 25, 50, 60)]
    paused = train(SPEC, cartpole, [Listener(stop_at=40)], out="run")
    assert (paused["steps"], paused["finished"]) == (40, False)
    with pytest.raises(InputError, match="env_fn again"):
        train("run")
    train("run", cartpole)
    assert_same_run("whole", "run")


def test_a_loaded_policy_plays_the_episodes_that_eval_scores():
    train(SPEC, cartpole, out="run")
    policy, env, returns = load_policy("run"), cartpole(), []
    for episode in range(5):
        obs, _ = env.reset(seed=episode_seed(0, Purpose.TEST, 0, episode))
        policy.reset()
        returns.append(0)
        ended = False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            returns[-1], ended = returns[-1] + reward, terminated or truncated
    assert returns == evaluate("run", cartpole, episodes=5)["returns"]
    with pytest.raises(ValueError, match="shape"):
        policy([1.0])


def test_a_policy_needs_none_of_the_runs_env_code():
    register = "gymnasium.register('Mine-v0', toy_envs.Drift, max_episode_steps=5)"
    write("mine.py", f"import gymnasium, toy_envs\n{register}")
    train_by_command(env={"id": "Mine-v0", "import": "mine.py"}).ok()
    Path("mine.py").unlink()
    env = gym.make(gym.registry.pop("Mine-v0"))
    assert env.action_space.contains(load_policy("run")(env.reset(seed=0)[0]))


def test_init_from_starts_with_a_checkpoints_weights():
    train_by_command(out="first").ok()
    train_by_command("train.init_from=first", "seed=1", "agent.lr=0").ok()
    first, second = (
        Checkpoint(Path(run)).weights()["actor.mlp.0.weight"] for run in ("first", "run")
    )
    np.testing.assert_array_equal(first, second)
    message = train_by_command("train.init_from=first", "agent.hidden=9", out="other").error()
    assert "train.init_from" in message and not Path("other").exists()


def test_tensorboard_gets_each_point_once_across_a_resume():
    import tensorboard.backend.event_processing.event_accumulator as reader

    train_by_command("log.tensorboard=true", options=["--stop-after", 30]).ok()
    rlbuf("train", "--resume", "run").ok()
    events = reader.EventAccumulator("run/tensorboard").Reload().Scalars("buffer/rows")
    assert [(event.step, event.value) for event in events] == [(20, 20), (40, 40), (60, 60)]


def test_inspect_describes_and_verifies_a_run_and_its_checkpoints():
    train_by_command().ok()
    run = rlbuf("inspect", "run", "--json", "--check").json()
    assert (run["kind"], run["rows"], run["checkpoint"]["resumable"]) == ("run", 60, True)
    assert "weights only" in rlbuf("inspect", "run/best").ok().out
    assert "Episode 0" in rlbuf("inspect", "run", "--episode", 0).ok().out
    next(Path("run/checkpoint").glob("rows-*")).write_bytes(b"")
    assert "is damaged" in rlbuf("inspect", "run/checkpoint").error()


def test_plots_show_users_text_as_it_is():
    name = r"_$\frac$"
    train_by_command("buffer.sampler=prioritized", out=name).ok()
    rlbuf("plot", name, "--out", "curves.svg").ok()
    rlbuf("inspect", name, "--plot", "report.svg").ok()
    assert "loss/critic" in Path("curves.svg").read_text()
    assert "Priorities" in Path("report.svg").read_text()
    assert ".png" in rlbuf("plot", name, "--out", "spec.yaml").error()


def test_another_librarys_file_trains():
    obs = np.random.default_rng(0).normal(size=(50, 2, 4))
    np.savez("theirs.npz", x=obs, actions=(obs[..., :1] > 0).astype(int), rewards=np.ones((50, 2)))
    write("spec.yaml", "env: CartPole-v1\ndata: {path: theirs.npz, map: {obs: x}}\nagent: bc\n")
    reply = rlbuf("train", "spec.yaml", "--out", "run", *sets("train.updates=100")).ok()
    assert "2 rows have no next observation" in reply.err
    assert [load_policy("run")([sign, 0, 0, 0]) for sign in (-2.0, 2.0)] == [0, 1]


def test_only_true_pauses_a_run_and_misused_arguments_are_refused():
    class Tracker(Callback):
        def on_log(self, line):
            return {"handle": 1}

    assert train(SPEC, cartpole, [Tracker()], out="run", changes="seed=1")["finished"]
    with pytest.raises(InputError, match="has no on_log"):
        train(SPEC, cartpole, [print])
    with pytest.raises(InputError, match="resumed in its place"):
        train("run", cartpole, out="elsewhere")
