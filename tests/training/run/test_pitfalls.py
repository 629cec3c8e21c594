"""Things that would otherwise give a wrong result in silence."""

from pathlib import Path

import pytest
import toy_envs
from command_line import rlbuf, train

BITS = {"id": "rlbuf/BitFlip-v0", "kwargs": {"bits": 3}}
CLIP = "env.wrappers=[{kind: ClipReward, min_reward: -0.1}]"


def test_an_edit_to_a_runs_spec_is_not_ignored_in_silence():
    train().ok()
    assert "only a record" not in rlbuf("train", "--resume", "run").err
    spec = Path("run/spec.yaml")
    spec.write_text(spec.read_text().replace("steps: 60", "steps: 90"))
    assert "only a record" in rlbuf("train", "--resume", "run").err


def test_a_reward_wrapper_is_refused_with_hindsight():
    message = train(CLIP, "buffer.view=hindsight", agent="dqn", env=BITS, out="other").error()
    assert "ClipReward" in message


def test_a_goal_reward_that_needs_info_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(toy_envs.Goal, "compute_reward", lambda self, a, b, info: info[0]["cost"])
    message = train("buffer.view=hindsight", env="toy/Goal-v0").error()
    assert "empty infos" in message and not Path("run").exists()


@pytest.mark.parametrize(
    ("key", "typed", "meant"), [("sampler", "per", "prioritized"), ("view", "her", "hindsight")]
)
def test_an_acronym_suggests_what_it_stands_for(key, typed, meant):
    assert f"Did you mean '{meant}'" in train(f"buffer.{key}={typed}").error()
