import numpy as np
import pytest
import torch
from agent_tools import make, set_constant
from command_line import assert_same_run, metrics, rlbuf, toy, train
from gymnasium import spaces

from rlbuf.agents import PPO
from rlbuf.buffers import Buffer, Steps
from rlbuf.core.data.batch import rows_of
from rlbuf.core.data.extras import IMITATED
from rlbuf.training.schedules import self_imitation


def steps_of(table):
    """From rows of stream, observation, reward and an end: T terminates, and L is a time limit."""
    stream, obs, reward, end = map(np.array, zip(*table, strict=True))
    obs, action = np.float32(obs)[:, None], np.zeros(len(obs), int)
    extras = {"raw_action": np.float32(action)[:, None]}
    return Steps(obs, action, np.float32(reward), obs + 1, end == "T", end == "L", stream, extras)


def imitator(value=0.0, **settings):
    agent = make(
        PPO, spaces.Box(0, 99, (1,)), spaces.Discrete(2), gamma=0.5, scale_rewards=False,
        self_imitation=settings,
    )  # fmt: skip
    set_constant(agent.critic, value)
    return agent, self_imitation.Imitation(agent, Buffer(99, seed=0))


def after(memory, rollout):
    memory._rollout.clear()
    memory._rollout.extend(rollout)
    return memory.remember()


@pytest.mark.parametrize("seed", range(5))
def test_the_best_whole_episodes_are_kept_however_rollouts_split_them(seed):
    rng, table, episodes, running = np.random.default_rng(seed), [], [], [[], [], []]
    for step in range(30):
        for stream in range(3):
            end = rng.choice(["", "T", "L"], p=[0.7, 0.15, 0.15])
            table.append((stream, 100 * stream + step, rng.integers(3), end))
            running[stream].append(table[-1])
            if end:
                episodes.append(running[stream])
                running[stream] = []
    best = sorted(episodes, key=lambda rows: sum(row[2] for row in rows))[-4:]
    memory, steps = imitator(episodes=4)[1], steps_of(table)
    for part in np.split(np.arange(90), np.sort(rng.choice(89, 6, replace=False) + 1)):
        kept = after(memory, rows_of(steps, part))
    assert sorted(kept.obs[:, 0]) == sorted(row[1] for rows in best for row in rows)


def test_an_endless_episode_counts_as_truncated(monkeypatch):
    monkeypatch.setattr(self_imitation, "LONGEST", 3)
    kept = after(imitator()[1], steps_of([(0, 0, 1, ""), *((1, n, 1, "") for n in range(3))]))
    assert (kept.obs[:, 0].tolist(), kept.truncated.tolist()) == ([0, 1, 2], [0, 0, 1])


@pytest.mark.parametrize("pause", [13, 16, 19])
def test_an_episode_that_a_resume_cuts_is_not_imitated(pause, monkeypatch):
    seen, batches = [], self_imitation.Imitation.batches
    monkeypatch.setattr(
        self_imitation.Imitation,
        "batches",
        lambda own, *rest: seen.append(rest[0]) or batches(own, *rest),
    )
    changes = "agent={self_imitation: {episodes: 99}, rollout_steps: 16}", "train.steps=48"
    env = toy("Unseeded", max_episode_steps=5)
    train(*changes, agent="ppo", env=env, options=["--stop-after", pause]).ok()
    assert "could not be restored" in rlbuf("train", "--resume", "run").ok().err
    whole = pause // 5 + (48 - pause) // 5
    assert np.flatnonzero(seen[-1].truncated).tolist() == list(range(4, 5 * whole, 5))


def test_rows_are_drawn_where_the_return_beats_the_value_and_a_time_limit_bootstraps():
    agent, memory = imitator(value=4, updates=1)
    table = [(0, 0, 0, ""), (1, 10, 3, ""), (0, 1, 6, "T"), (1, 11, 3, "L")]
    (batch,) = memory.batches(after(memory, steps_of(table)), 64)
    assert dict(zip(batch.obs[:, 0], batch.extras[IMITATED], strict=True)) == {1: 6, 10: 5.5, 11: 5}
    before = agent.act(torch.tensor(batch.obs)).outputs.softmax(1)[:, 0]
    agent.learn(batch)
    assert (agent.act(torch.tensor(batch.obs)).outputs.softmax(1)[:, 0] > before).all()
    set_constant(agent.critic, 20)
    assert not list(memory.batches(after(memory, steps_of([(0, 2, 0, "")])), 64))


@pytest.mark.parametrize(
    ("env", "changes"),
    [
        (None, ["buffer.sampler=top_k", "env.normalize=true"]),
        (toy("Cue", wait=2), ["agent.memory=gru", "env.action_mask=true"]),
        (toy("Spaces", obs="image_and_more", action="mixed"), []),
    ],
)
@pytest.mark.slow
def test_it_stays_compiled_and_resumes_exactly(env, changes):
    changes = "agent.self_imitation=true", "env.num_envs=2", *changes
    assert (
        train(*changes, agent="ppo", env=env, out="whole").json()["backend"]["update"] == "compiled"
    )
    train(*changes, agent="ppo", env=env, options=["--stop-after", 27]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("whole", "run")
    assert any("loss/imitation" in line for line in metrics())
