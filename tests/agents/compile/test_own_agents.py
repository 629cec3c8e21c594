"""Users' agents under `@compiled`: the same learning, and an error where the rule is broken."""

import collections
import copy
import math

import numpy as np
import pytest
import torch
from agent_tools import make, random_buffer
from gymnasium import spaces
from numpy.testing import assert_allclose

from rlbuf.agents import DQN, Agent, Report, compiled
from rlbuf.agents.base import why_torch


def agent_with(scale, fast=True):
    """Its loss is multiplied by `scale(agent)`."""

    class Own(Agent):
        def build(self):
            self.q = self.network(3)
            self.adam = self.optimizer(self.q)
            self.count, self.seen, self.level = 0, [], torch.ones(())
            self.table, self.norm = {"rate": [1.0]}, torch.nn.BatchNorm1d(1)

        def choose(self, obs, explore):
            return self.q.infer(obs).argmax(1)[:, None]

        @compiled
        def learn(self, batch):
            batch = self.tensors(batch)
            errors = self.q(batch.obs).gather(1, batch.action.long())[:, 0] - batch.reward
            loss = (errors * scale(self)).square().mean()
            self.adam.minimize(loss)
            return Report({"q": loss}, errors)

    return make(Own, actions=spaces.Discrete(3), fast=fast)


def learn(agent, between=lambda agent, update: None, updates=12):
    buffer = random_buffer(agent)
    for update in range(updates):
        agent.advance(update / updates)
        between(agent, update)
        agent.learn(buffer.sample(8))
    return agent


def assert_learns_as_in_torch(scale, *between):
    ours, theirs = (learn(agent_with(scale, fast), *between) for fast in (True, False))
    for name, weights in theirs.weights().items():
        assert_allclose(ours.weights()[name], weights, atol=1e-5, err_msg=name)
    return why_torch(ours, has_learned=True)


@pytest.mark.parametrize(
    "scale",
    [
        lambda agent: agent.settings.gamma + agent.count,
        lambda agent: agent.normal(8),
        lambda agent: agent.norm(agent.normal(8, 1))[:, 0],
        lambda agent: agent.level.mul_(0.5).clone(),
        lambda agent: torch.from_numpy(np.arange(8, dtype=np.float32)),
    ],
)
def test_an_update_that_keeps_the_rule_is_compiled(scale):
    assert assert_learns_as_in_torch(scale) is None


@pytest.mark.parametrize(
    ("scale", "reason"),
    [
        (
            lambda agent: agent.rng.random() + agent.level.add_(1).item(),
            "value in Python (<lambda>",
        ),
        (lambda agent: agent.level.add_(1).tolist(), "value in Python"),
        (lambda agent: setattr(agent.level, "data", agent.level * 0.9) or agent.level, "data"),
    ],
)
def test_what_cannot_be_replayed_runs_in_torch_once_for_each_call_and_says_why(scale, reason):
    assert reason in assert_learns_as_in_torch(scale)


@pytest.mark.parametrize(
    "change",
    [
        lambda agent: agent.table["rate"].insert(0, 5.0),
        lambda agent: setattr(agent, "adam", agent.optimizer(agent.q, lr=0.1)),
        lambda agent: agent.adam.start(),
        lambda agent: setattr(agent, "q", copy.deepcopy(agent.q)),
        lambda agent: setattr(agent.q, "mlp", torch.nn.Sequential(agent.q.mlp, torch.nn.Tanh())),
    ],
)
def test_a_change_between_calls_takes_effect_at_once(change):
    def between(agent, update):
        if update == 9:
            change(agent)

    assert assert_learns_as_in_torch(lambda agent: agent.table["rate"][0], between) is None


@pytest.mark.parametrize("fast", [True, False])
def test_arguments_come_as_tensors_and_may_be_changed_in_place(fast):
    Pair = collections.namedtuple("Pair", "total step")

    class Own(Agent):
        def build(self):
            pass

        @compiled
        def add(self, pair):
            return Pair(pair.total.add_(pair.step.exp()).sum(), None)

    agent, total = make(Own, fast=fast), torch.zeros(2)
    sums = [agent.add(Pair(total, math.log(step))).total.item() for step in (1, 2, 3)]
    assert_allclose([*sums, *total], [2, 6, 12, 6, 6], rtol=1e-6)


outside = iter(range(10**6))


@pytest.mark.parametrize(
    ("scale", "fault"),
    [
        (lambda agent: agent.progress + 1, "reads Own.progress"),
        (lambda agent: agent.adam.steps > 1000, "steps"),
        (lambda agent: setattr(agent, "count", agent.count + 1) or 1, "changes Own.count"),
        (lambda agent: setattr(agent, "level", agent.level * 0.9) or 1, "changes Own.level"),
        (lambda agent: agent.seen.append(1) or 1, "changes Own.seen"),
        (lambda agent: agent.table["rate"].reverse() or agent.table.update(rate=[2]) or 1, "table"),
        (lambda agent: agent.rng.random(), "changes Own.rng"),
        (lambda agent: next(outside), "in call 2"),
        (lambda agent: torch.tensor(float(next(outside))), "in call 2"),
        (lambda agent: torch.from_numpy(np.full(8, next(outside), np.float32)), "in call 2"),
    ],
)
def test_a_broken_rule_is_an_error_that_names_it(scale, fault):
    with pytest.raises(ValueError, match=f"@compiled.*{fault}"):
        learn(agent_with(scale))


def test_a_subclass_of_ours_with_stock_layers_need_not_ask():
    class Own(DQN):
        def build(self):
            super().build()
            self.q = torch.nn.Sequential(
                torch.nn.Linear(3, 8), torch.nn.ELU(), torch.nn.Linear(8, 3)
            )

    ours, theirs = (learn(make(Own, fast=fast)) for fast in (True, False))
    assert why_torch(ours, has_learned=True) is None
    assert_allclose(ours.weights()["q.0.weight"], theirs.weights()["q.0.weight"], atol=1e-5)
