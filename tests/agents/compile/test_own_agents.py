"""Users' agents under `@compiled`: the same learning, and an error where the rule is broken."""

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


def learn(agent, updates=6):
    buffer = random_buffer(agent)
    for update in range(updates):
        agent.advance(update / updates)
        agent.learn(buffer.sample(8))
    return agent


def assert_learns_as_in_torch(scale):
    ours, theirs = learn(agent_with(scale)), learn(agent_with(scale, fast=False))
    for name, weights in theirs.weights().items():
        assert_allclose(ours.weights()[name], weights, atol=1e-5, err_msg=name)
    return why_torch(ours, has_learned=True)


@pytest.mark.parametrize(
    "scale",
    [
        lambda agent: agent.settings.gamma + agent.count,
        lambda agent: agent.normal(8),
        lambda agent: agent.level.mul_(0.5).clone(),
        lambda agent: torch.from_numpy(np.arange(8, dtype=np.float32)),
    ],
)
def test_an_update_that_keeps_the_rule_is_compiled(scale):
    assert assert_learns_as_in_torch(scale) is None


def test_an_update_that_reads_a_tensor_runs_in_torch_once_for_each_call_and_says_why():
    assert "reads a tensor" in assert_learns_as_in_torch(lambda agent: agent.level.add_(1).item())


outside = iter(range(10**6))


@pytest.mark.parametrize(
    ("scale", "fault"),
    [
        (lambda agent: agent.progress + 1, "reads Own.progress"),
        (lambda agent: agent.adam.steps > 1000, "steps"),
        (lambda agent: setattr(agent, "count", agent.count + 1) or 1, "changes Own.count"),
        (lambda agent: setattr(agent, "level", agent.level * 0.9) or 1, "changes Own.level"),
        (lambda agent: agent.seen.append(1) or 1, "changes Own.seen"),
        (lambda agent: agent.rng.random(), "changes Own.rng"),
        (lambda agent: next(outside), "in call 2"),
        (lambda agent: torch.tensor(float(next(outside))), "in call 2"),
        (lambda agent: torch.from_numpy(np.full(8, next(outside), np.float32)), "in call 2"),
    ],
)
def test_a_broken_rule_is_an_error_that_names_it(scale, fault):
    with pytest.raises(ValueError, match=f"@compiled.*{fault}"):
        learn(agent_with(scale))


def test_a_subclass_of_ours_is_compiled_only_when_it_asks():
    class Own(DQN):
        def build(self):
            super().build()
            self.q = torch.nn.Sequential(
                torch.nn.Linear(3, 8), torch.nn.ELU(), torch.nn.Linear(8, 3)
            )

    plain = learn(make(Own))
    asked = learn(make(compiled(Own)))
    assert "@compiled" in why_torch(plain) and why_torch(asked, has_learned=True) is None
    assert_allclose(asked.weights()["q.0.weight"], plain.weights()["q.0.weight"], atol=1e-5)
