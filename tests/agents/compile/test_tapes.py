"""A replayed update is torch's update."""

import copy

import numpy as np
import pytest
import torch
from agent_tools import make, random_buffer
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_equal

from rlbuf.agents import BC, DDPG, DQN, PPO, SAC, TD3, TD7, DDPGWorker
from rlbuf.agents.base import why_torch
from rlbuf.agents.compile import using_threads
from rlbuf.buffers import Buffer

CHOICES = spaces.MultiDiscrete([3, 3, 2])
MIXED = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(4)])
TAPED = [
    (DDPG, {}),
    (DDPG, {"loss": "huber", "action_penalty": 0.1, "bc_weight": 0.5, "max_grad_norm": 0.1}),
    (TD3, {"critics": 3, "activation": "tanh"}),
    (SAC, {}),
    (SAC, {"tune_entropy": False, "hidden": []}),
    (DQN, {"target_every": 2, "tau": 0.5}),
    (DQN, {"dueling": True, "double": False, "loss": "huber", "actions": CHOICES}),
    (PPO, {"lr": 0.01, "clip": 0.05, "clip_final": 0.01, "lr_final": 0}),
    (PPO, {"actions": CHOICES, "entropy": 0.1, "entropy_final": 0.0}),
    (PPO, {"actions": MIXED, "entropy": 0.1}),
    (DDPGWorker, {}),
    (BC, {}),
    (BC, {"actions": CHOICES}),
    (PPO, {"policy": "beta", "entropy": 0.1}),
    (PPO, {"target_kl": 1e-3, "lr": 0.01}),
    (SAC, {"layer_norm": True, "weight_decay": 0.1}),
    (DQN, {"quantiles": 5, "dueling": True, "actions": CHOICES}),
    (TD7, {"hidden": [16, 8], "target_every": 2, "bc_weight": 0.1}),
    (TD7, {"hidden": [8], "target_every": 2, "activation": "relu", "layer_norm": True}),
]


def history(agent, updates=6):
    teacher = make(BC, actions=agent.actions.space, seed=9) if agent.kind == "bc" else agent
    buffer, reports = random_buffer(teacher), []
    for update in range(updates):
        agent.advance(update / updates)
        batch = buffer.sample(32 if update % 3 else 7)
        batch.weight[::2] = 0.3
        reports.append(agent.learn(batch))
    return reports


@pytest.mark.parametrize(("kind", "settings"), TAPED)
def test_a_tape_gives_torchs_losses_errors_and_weights(kind, settings):
    taped, plain = make(kind, **settings), make(kind, fast=False, **settings)
    for ours, theirs in zip(history(taped), history(plain), strict=True):
        torch.testing.assert_close(
            [loss.reshape(()) for loss in ours.losses.values()],
            [loss.detach().reshape(()) for loss in theirs.losses.values()], atol=2e-4, rtol=2e-4,
        )  # fmt: skip
        assert ours.stop == theirs.stop
        torch.testing.assert_close(ours.errors, theirs.errors, atol=2e-4, rtol=2e-4)
    for name, weights in plain.weights().items():
        assert_allclose(taped.weights()[name], weights, atol=1e-4, err_msg=name)
    assert why_torch(taped, has_learned=True) is None and not taped.tapes.in_torch


@pytest.mark.parametrize(("kind", "settings"), TAPED[2::3])
def test_when_a_tape_is_made_changes_no_bit(kind, settings):
    once, always = make(kind, **settings), make(kind, **settings)
    learn = always.learn

    def learn_afresh(batch):
        always._tapes.forget()
        return learn(batch)

    always.learn = learn_afresh
    history(once, 3), history(always, 3)
    assert_equal(once.weights(), always.weights())


def test_a_copy_of_an_agent_learns_its_own_weights():
    agent = make(DDPG)
    history(agent)
    before, twin = agent.weights(), copy.deepcopy(agent)
    history(twin)
    assert_equal(agent.weights(), before)
    history(agent)
    assert_equal(agent.weights(), twin.weights())


def test_moved_weights_new_settings_and_other_dtypes_are_noticed():
    taped, plain = make(DDPG), make(DDPG, fast=False)
    batch = random_buffer(make(DDPG)).sample(8)
    batch.reward = np.ones(8, np.int64)
    for agent in (taped, plain):
        agent.learn(batch)
        agent.actor.mlp.weights.data = agent.actor.mlp.weights.data * 2
        agent.learn(batch)
        agent.settings = agent.settings.model_copy(update={"tau": 1.0})
        agent.learn(batch)
    for name, weights in plain.weights().items():
        assert_allclose(taped.weights()[name], weights, atol=1e-4, err_msg=name)


def test_a_subclass_runs_its_own_python_at_every_update():
    class Counting(DDPG):
        calls = 0

        def targets(self, batch):
            self.calls += 1
            return super().targets(batch)

    agent = make(Counting)
    history(agent)
    assert agent.calls == 6


def test_an_action_outside_the_choices_is_refused_before_any_change():
    agent = make(DQN)
    agent.learn(batch := random_buffer(agent).sample(4))
    before = agent.weights()
    batch.action[2] = 3
    with pytest.raises(IndexError, match="outside"):
        agent.learn(batch)
    assert_equal(agent.weights(), before)


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_change_no_bit(threads):
    def weights():
        images = spaces.Box(0, 255, (3, 20, 20), np.uint8)
        sac, dqn = make(SAC, hidden=[128, 192]), make(DQN, images, hidden=[64], max_grad_norm=0.1)
        frames = np.random.default_rng(0).integers(256, size=(33, 3, 20, 20), dtype=np.uint8)
        seen, rows = Buffer(32, seed=0), random_buffer(sac)
        seen.extend(frames[:-1], np.arange(32) % 3, np.ones(32), frames[1:])
        for _ in range(4):
            sac.learn(rows.sample(200)), dqn.learn(seen.sample(32))
        return sac.weights(), dqn.weights()

    alone = weights()
    with using_threads(threads):
        assert_equal(weights(), alone)
