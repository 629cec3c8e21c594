"""Taking and storing steps in blocks changes nothing but the speed."""

import pytest
from command_line import assert_same_run, toy, train

from rlbuf.buffers import Buffer
from rlbuf.training.run import run, stretches
from rlbuf.training.saved.directory import BUFFER_AT_FAILURE
from rlbuf.training.schedules import base

PENDULUM = {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 45}}
ROLLOUTS = ["agent.rollout_steps=70", "train.steps=400", "log.every=150"]


@pytest.mark.parametrize(
    ("agent", "env", "settings"),
    [
        ("ppo", PENDULUM, [*ROLLOUTS, "env.num_envs=2", "env.normalize=true"]),
        ("ppo", PENDULUM, [*ROLLOUTS, "agent.memory=gru"]),
        ("ppo", {"id": "Taxi-v4", "action_mask": True}, ROLLOUTS),
        ("dqn", None, ["train.update_every=7", "buffer.sampler=pser"]),
        ("ddpg", None, ["train.updates_per_step=0.13", "agent.noise_kind=ou"]),
    ],
)
@pytest.mark.slow
def test_a_run_is_the_same_step_by_step(agent, env, settings, monkeypatch):
    train(*settings, agent=agent, env=env, out="long").ok()
    for module in run, stretches:
        monkeypatch.setattr(module, "SECONDS", 1e-4)
    train(*settings, agent=agent, env=env, out="short").ok()
    monkeypatch.setattr(base, "_ORDERLESS", ())
    train(*settings, agent=agent, env=env, out="single").ok()
    assert_same_run("long", "single")
    assert_same_run("short", "single")


@pytest.mark.parametrize("fault", ["raises", "nan_obs", "nan_reward", "wrong_shape"])
def test_an_error_inside_a_block_names_its_step_and_keeps_the_rows_before(fault):
    reply = train(agent="ppo", env=toy("Faulty", fault=fault, at=4))
    assert "at step 3:" in reply.error(1)
    assert len(Buffer.load(f"run/{BUFFER_AT_FAILURE}")) == 3
