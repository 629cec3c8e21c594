"""Changing a run as it goes: by settings as it is resumed, or from a callback."""

from pathlib import Path

import pytest
from command_line import assert_same_run, metrics, rlbuf, rows, sets, tiny_spec, train
from workplace import write

import rlbuf.training as api
from rlbuf.training import Callback, RunError
from rlbuf.training.saved.checkpoints import Checkpoint

PAUSE = ["--stop-after", 30]


def resume(*changes, run="run", options=()):
    return rlbuf("train", "--resume", run, "--json", "--trust", *sets(*changes), *options)


def weights(run="run"):
    return Checkpoint(Path(run)).weights()


@pytest.mark.parametrize(
    ("agent", "change"),
    [
        *(("ddpg", f"agent.{x}") for x in ("lr=0.1", "gamma=0.5", "batch_size=3", "noise=0.9")),
        *(("ddpg", x) for x in ("buffer.n_step=3", "buffer.sampler=prioritized")),
        *(("ddpg", x) for x in ("train.updates_per_step=2", "env.kwargs.offset=3")),
        ("ddpg", "env.wrappers={kind: TimeLimit, max_episode_steps: 2}"),
        ("sac", "agent.entropy=0.01"),
        ("dqn", "agent.epsilon=0"),
        *(("ppo", f"agent.{x}") for x in ("std=0.1", "gamma=0.5", "epochs=1", "novelty=0")),
    ],
)
def test_a_change_takes_effect_is_recorded_and_resumes_exactly(agent, change):
    for out in ("plain", "run", "broken"):
        train(agent=agent, out=out, options=PAUSE).ok()
    resume(run="plain").ok()
    resume(change).ok()
    resume(change, run="broken", options=["--stop-after", 45]).ok()
    resume(run="broken").ok()
    assert_same_run("run", "broken")
    differs = any((own != weights("plain")[name]).any() for name, own in weights().items())
    assert differs or "novelty" in change  # which had faded
    (line,) = [line for line in metrics() if "changes" in line]
    assert line["step"] == 30 and next(iter(line["changes"])).startswith(change.partition("=")[0])
    shown = rlbuf("inspect", "run", "--json").json()["checkpoint"]["changes"]
    assert shown == [{"step": 30, "settings": line["changes"]}]


def test_a_rate_of_zero_stops_learning_and_the_same_value_is_no_change():
    train(options=PAUSE).ok()
    before = weights()["actor.mlp.0.weight"]
    resume("agent.lr=0", "agent.hidden=[8]", "agent.gamma=0.99").ok()
    assert (weights()["actor.mlp.0.weight"] == before).all()
    assert [line["changes"] for line in metrics() if "changes" in line] == [{"agent.lr": 0}]


@pytest.mark.parametrize(
    "change",
    ["agent.hidden=[9]", "agent.activation=tanh", "agent=sac", "env.num_envs=2", "seed=4"],
)
def test_a_change_of_shape_is_refused_with_nothing_lost(change):
    train(options=PAUSE).ok()
    before = Checkpoint(Path("run")).manifest
    assert "cannot change" in resume(change).error()
    assert "action space" in resume("env.kwargs.action=scalar").error()
    assert Checkpoint(Path("run")).manifest == before


def test_the_best_weights_compete_anew_in_another_env():
    train("eval.every=10", "agent.lr=0", options=PAUSE).ok()
    result = resume("env.kwargs.pay={0: -100}").json()
    assert result["best_step"] == 60  # though every score is now far below the earlier ones
    assert result["eval"]["mean_return"] < -500
    assert rlbuf("eval", "run", "--json").json()["returns"] == result["eval"]["returns"]
    assert rows()["truncated"][29] or rows()["terminated"][29]  # no return spans the two envs


def test_a_change_that_fails_at_once_is_not_kept():
    train().ok()
    before = metrics(), Path("run/spec.yaml").read_text(), rlbuf("eval", "run", "--json").json()
    assert "earlier settings" in resume("env.kwargs.pay={0: x}", "train.steps=90").error(1)
    after = metrics(), Path("run/spec.yaml").read_text(), rlbuf("eval", "run", "--json").json()
    assert after == before
    assert resume("eval.episodes=5").json()["eval"]["episodes"] == 5


def test_another_file_is_a_change_and_the_same_one_elsewhere_is_none():
    easy, copy, hard = (write(n, x).absolute() for n, x in [("a", "1"), ("b", "1"), ("c", "2")])
    train(f"env.reset_options.level={easy}", options=PAUSE).ok()
    resume(f"env.reset_options.level={copy}", options=["--stop-after", 40]).ok()
    resume(f"env.reset_options.level={hard}").ok()
    assert [line["step"] for line in metrics() if "changes" in line] == [40]


class Curriculum(Callback):
    def on_start(self, run):
        self.run = run

    def on_episode(self, step, episode):
        assert episode["length"] >= 5 and episode["return"] < 0
        self.run.envs.set_attr("offset", self.run.envs.get_attr("offset")[0] + 10)
        self.run.agent.actor_optimizer.lr *= 0.5
        if not self.run.spec.env.workers:
            self.run.envs[1].unwrapped.pay[0] -= 1
        if step > 20:
            self.run.set("agent.tau=0.5")
            self.run.agent.gamma = 0.5


@pytest.mark.filterwarnings("error:.*could not be restored")
@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_what_a_callback_changes_survives_a_resume(workers):
    changes = ["env.num_envs=2", f"env.workers={workers}", "train.steps=120", "env.import=toy_envs"]
    api.train(tiny_spec(), callbacks=[Curriculum()], out="whole", changes=changes)
    assert rows("whole")["obs"][-1].min() > 60
    assert Checkpoint(Path("whole")).source().get("agent", "gamma") == 0.5
    api.train(tiny_spec(), callbacks=[Curriculum()], out="run", changes=changes, stop_after=50)
    api.train("run", callbacks=[Curriculum()], trust=True, stop_after=86)
    api.train("run", callbacks=[Curriculum()], trust=True)
    assert_same_run("run", "whole")
    resume("train.steps=140").ok()  # with no callback
    assert rows()["obs"][-1].min() > 60
    resume("train.steps=160", "env.kwargs.offset=-50").ok()
    assert rows()["obs"][-1].max() < -30


def test_a_callback_keeps_its_own_state_and_reaches_the_first_episode():
    class Counter(Callback):
        count = 0

        def on_start(self, run):
            run.envs[0].unwrapped.offset = 100

        def on_episode(self, step, episode):
            self.count += 1

        def state(self):
            return {"count": self.count}

        def restore(self, state):
            self.count = state["count"]

    api.train(tiny_spec(), callbacks=[Counter()], out="run", stop_after=30)
    api.train("run", callbacks=[counter := Counter()])
    assert counter.count == sum("episode/return" in line for line in metrics())
    assert rows()["obs"].min() > 50


def test_a_change_that_could_have_no_effect_is_an_error():
    class Heavier(Callback):
        def on_start(self, run):
            run.envs[0].unwrapped.g = 20

    with pytest.raises(RunError, match="run.set"):
        api.train(tiny_spec(env="rlbuf/Pendulum-v1"), callbacks=[Heavier()], out="run")
