"""A compiled stretch gives the bits of steps that are taken one at a time."""

import numpy as np
import pytest
from command_line import assert_same_run, rlbuf, sets
from workplace import write

from rlbuf.core.data.calls import Unbound
from rlbuf.envs.collect import playing
from rlbuf.envs.collect.stretch import Stretch
from rlbuf.training.schedules.base import Rollouts
from rlbuf.training.tasks.env import EnvTask

pytestmark = pytest.mark.usefixtures("workplace")

MAZE = """
    import numpy as np
    from gymnasium import spaces
    from rlbuf.envs import CompiledEnv

    def start(rng, size):
        return rng.integers(0, size), rng.normal()

    def step(state, action, rng, info, prizes):
        state[0] = (state[0] + action + (rng.random() < 0.2)) % len(prizes)
        info["cost"], info["is_success"] = action, state[0] == 0
        return prizes[int(state[0])] + state[1], state[0] == 0

    def allowed(state):
        return state[0] % 2 == 0, True, state[0] > 2

    def make(masked=True):
        return CompiledEnv(
            start, step, {"place": lambda state: state[0], "luck": lambda state: state[1]},
            observation_space=spaces.Dict(place=spaces.Discrete(9), luck=spaces.Box(-9, 9, (1,))),
            action_space=spaces.Discrete(3), parameters={"size": 9, "prizes": np.arange(9.0)},
            max_steps=7, mask=allowed if masked else None, info=["cost", "is_success"],
        )
"""
PPO = "agent={kind: ppo, rollout_steps: 32, batch_size: 32, lr_final: 0, clip_final: 0, epochs: 2}"
OWN = "env.entry_point=maze.py:make", "log.info=[cost, 'sum(cost)', 'mean(cost)']"
RUNS = {
    "ppo": ("env=rlbuf/CartPole-v1", "env.num_envs=3", PPO),
    "ppo, normalised": ("env=rlbuf/Pendulum-v1", "env.normalize=true", "env.num_envs=2", PPO),
    "ppo, in Python": ("env=Pendulum-v1", "env.num_envs=2", PPO),
    "ppo, masked": (*OWN, "env.num_envs=3", PPO),
    "sac": ("env=rlbuf/Pendulum-v1", "agent={kind: sac, lr_final: 0}", "env.normalize=true"),
    "sac, in Python": ("env=Pendulum-v1", "agent=sac", "buffer.capacity=150"),
    "td3": ("env=rlbuf/Pendulum-v1", "agent=td3", "env.num_envs=2", "buffer.n_step=3"),
    "ddpg": ("env=rlbuf/MountainCarContinuous-v0", "agent=ddpg", "train.updates_per_step=0.3"),
    "dqn": ("env=rlbuf/CartPole-v1", "agent={kind: dqn, target_every: 50}",
            "buffer.sampler=prioritized", "buffer.capacity=200"),
    "dqn, in Python": ("env=Acrobot-v1", "agent=dqn", "train.update_every=4", "env.num_envs=3"),
    "dqn, on a dict": (*OWN, "env.kwargs.masked=false", "agent=dqn"),
}  # fmt: skip


def train(changes, out, *options):
    write("maze.py", MAZE)
    warmup = "" if PPO in changes else ", warmup_steps: 30"
    scoring = "eval: {every: 250, episodes: 3, max_steps: 60}"
    write("spec.yaml", f"train: {{steps: 600{warmup}}}\nlog: {{every: 100}}\n{scoring}")
    rlbuf("train", "spec.yaml", "--out", out, *sets(*changes, "agent.hidden=[16]"), *options).ok()


def unbound(*arguments):
    raise Unbound


@pytest.mark.parametrize("name", RUNS)
def test_stretches_change_no_bit_and_resume_exactly(name, monkeypatch):
    taken, take = [], Stretch.take

    def counted(*arguments):
        for rows, episodes in take(*arguments):
            taken.append(len(rows))
            yield rows, episodes

    monkeypatch.setattr(Stretch, "take", counted)
    train(RUNS[name], "run", "--stop-after", 333)
    rlbuf("train", "--resume", "run", "--trust").ok()
    assert np.sum(taken) > 400
    monkeypatch.setattr(EnvTask, "stretch", unbound)
    monkeypatch.setattr(Rollouts, "bind", unbound)
    monkeypatch.setattr(playing, "_play_compiled", unbound)
    train(RUNS[name], "plain")
    assert_same_run("plain", "run")
