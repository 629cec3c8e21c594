"""Tasks and schedules of the user's own, with the slips that their authors make."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from command_line import assert_same_run, rlbuf, sets, train
from gymnasium.spaces import Box
from workplace import write

from rlbuf.buffers import Buffer, Steps
from rlbuf.training import Problem, Schedule, Section, Task, load_policy, register
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.schedules.base import Rollouts
from rlbuf.training.spec.parts import parts


@pytest.fixture
def spec():
    @register("mine")
    class Mine(Task):
        class Settings(Section):
            rows: int = 20
            width: int = 1
            reach: float = 1
            figure: str = "score"

        metrics = ("score",)

        def open(self, saved):
            own = Problem(
                Box(-1, 1, (1,)),
                Box(-1, 1, (1,)),
                facts={"data": {"fingerprint": self.settings.rows}},
            )
            return saved if saved and self.settings.rows == 20 else own

        def rows(self):
            count = self.settings.rows
            obs, flags = np.zeros((count, self.settings.width)), np.ones(count, bool)
            return Steps(
                obs, np.full((count, 1), self.settings.reach), np.ones(count), obs, flags, ~flags, 0
            )

        def score(self, policy, purpose):
            return {self.settings.figure: policy((), np.zeros((1, 1)), None, "greedy")[1].mean()}

    return write(
        "own.yaml", "{data: {kind: mine}, agent: {kind: bc, hidden: [4]}, train: {updates: 20}}"
    )


def test_a_task_resumes_scores_and_is_tied_to_its_data(spec):
    rlbuf("train", spec, "--out", "run", "--stop-after", 10).ok()
    result = rlbuf("train", "--resume", "run", "--json").json()
    scored = rlbuf("eval", "run", "--json").json()
    assert (scored["step"], scored["score"]) == (20, result["eval"]["score"])
    assert "not what" in rlbuf("eval", "run", *sets("data.rows=2")).error()
    assert "do not apply" in rlbuf("eval", "run", "--seed", 3).error()


def test_a_tasks_slips_are_named(spec):
    assert "shapes" in rlbuf("train", spec, *sets("data.width=2")).error()
    assert "20 rows have actions outside" in rlbuf("train", spec, *sets("data.reach=9")).ok().err
    assert "`metrics`" in rlbuf("train", spec, *sets("data.figure=other")).error(1)


def test_what_a_task_settles_is_checked_used_and_saved_and_nothing_else_changes_a_spec(spec):
    settled = {"agent.gamma": np.float32(0.5), "data.reach": 0}

    @register("settling")
    class Settling(parts("task")["mine"]):
        def open(self, saved):
            run = self.spec
            for owner, name in [(run, "seed"), (run.eval, "every"), (self.settings, "rows")]:
                with pytest.raises((AttributeError, ValueError), match=r"frozen|cannot assign"):
                    setattr(owner, name, 1)
            own = {name: value for name, value in settled.items() if not run.gives(name)}
            return replace(super().open(saved), settled=own)

    def trained(*changes):
        return rlbuf(
            "train", spec, *sets("data.kind=settling", *changes), "--out", "run", "--overwrite"
        )

    trained().ok()
    assert Checkpoint(Path("run")).source().get("agent", "gamma") == 0.5
    assert not Buffer.load("run/buffer.npz").steps().action.any()
    trained("agent.gamma=0.75").ok()
    assert Buffer.load("run/buffer.npz").gamma == 0.75
    settled["agent.gamma"] = 2
    assert "agent.gamma must be at most 1" in trained().error()


def test_a_schedules_attributes_survive_a_pause():
    @register("slowing")
    class Slowing(Schedule):
        due = 20

        def batches(self, start, stop):
            if stop >= self.due:
                self.due += stop // 10
                yield self.sample()

    assert (
        "updates_per_step has no effect" in train("train.schedule=slowing", out="unbroken").ok().err
    )
    train("train.schedule=slowing", options=["--stop-after", 31]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "unbroken")


def test_a_schedule_must_suit_the_agent_and_is_not_needed_to_act():
    register("own_rollouts")(type("Own", (Rollouts,), {}))
    assert "learns by rollouts" in train("train.schedule=replay", agent="ppo").error()
    assert "only learns from a file" in train("train.schedule=replay", agent="bc").error()
    train("train.schedule=own_rollouts", agent="ppo").ok()
    assert load_policy("run")([0, 0]).shape == (2,)
