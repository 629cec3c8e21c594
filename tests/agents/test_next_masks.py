"""A user's update that says nothing of masks never bootstraps from a forbidden action."""

import copy

import numpy as np
import pytest
import torch
from command_line import assert_same_run, rlbuf, toy, train
from gymnasium import spaces
from torch import nn
from workplace import workplace  # noqa: F401

from rlbuf.agents import Agent, Context, Report, Target, compiled, epsilon_greedy, softmax
from rlbuf.buffers import Buffer, Window
from rlbuf.core.errors import SpaceError
from rlbuf.training import register

SPACE = spaces.Dict(observation=spaces.Box(-1, 1, (2,)), action_mask=spaces.MultiBinary(3))
VALUES = [1.0, 10.0, -50.0]  # of which the mask forbids the second


def constant(network):
    with torch.no_grad():
        for weights in network.parameters():
            weights.zero_()
        bias = [w for name, w in network.state_dict().items() if name.endswith("bias")][-1]
        bias[:3] = torch.tensor(VALUES)[: len(bias)]
    return network


def expected(agent, batch):
    values = agent.target(batch.next_obs)
    return (values.softmax(1) * values).sum(1)


NEXT_VALUES = {
    "max": lambda agent, batch: agent.target(batch.next_obs).max(1).values,
    "online": lambda agent, batch: agent.q(batch.next_obs).amax(1).detach(),
    "logsumexp": lambda agent, batch: agent.target(batch.next_obs).logsumexp(1),
    "softmax": expected,
    "double": lambda agent, batch: (
        agent.target(batch.next_obs).gather(1, agent.q(batch.next_obs).argmax(1, True)).view(-1)
    ),
    "probs": lambda agent, batch: (
        agent.act_after(batch).probs().detach() * agent.target(batch.next_obs)
    ).sum(1),
}


class Plain(Agent):
    next_value = NEXT_VALUES["max"]

    def build(self):
        self.q = constant(self.network(sum(self.actions.choices)))
        self.target, self.adam = Target(self.q), self.optimizer(self.q)

    def act(self, obs):
        return epsilon_greedy(self.q(obs), 0.0)

    @compiled
    def learn(self, batch):
        targets = batch.reward + batch.discount * self.next_value(batch)
        loss = (self.q(batch.obs)[:, 0] - targets).square().mean()
        self.adam.minimize(loss)
        return Report({"q": loss}, targets)


class Tempered(Plain):
    def act(self, obs):
        return softmax(self.q(obs) / 0.05)


class OwnModules(Plain):
    def build(self):
        self.q = constant(nn.Sequential(nn.Linear(2, 3)))
        self.target = copy.deepcopy(self.q).requires_grad_(False)
        self.adam = self.optimizer(self.q)


class Duelling(Plain):
    def build(self):
        self.q = constant(self.network(4))
        self.target, self.adam = Target(self.q), self.optimizer(self.q)

    def act(self, obs):
        gains = self.q(obs)[:, :3]
        return epsilon_greedy(gains - gains.mean(1, keepdim=True), 0.1)


class Critic(Tempered):
    width = 3

    def build(self):
        self.q, self.critic = self.network(3), constant(self.network(self.width))
        self.target, self.adam = Target(self.critic), self.optimizer(self.q, self.critic)


def variant(kind, **attributes):
    return type(kind.__name__, (kind,), attributes)


def make(kind, fast=True, actions=None, **settings):
    context = Context(SPACE, actions or spaces.Discrete(3), fast=fast, has_masks=True)
    return kind({"lr": 0, **settings}, context)


def targets_of(agent, view=None):
    buffer = Buffer(4, gamma=0.9, view=view)
    obs = {"observation": np.zeros(2, np.float32), "action_mask": np.array([1, 0, 1], np.int8)}
    buffer.add(obs, 0, 0.0, obs)
    reports = [agent.learn(buffer.sample(2)) for _ in range(7)]
    agent.inference.next_masks.check(reports[0].losses)
    return np.concatenate([report.errors.detach() for report in reports])


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("rule", NEXT_VALUES)
@pytest.mark.parametrize("kind", [Plain, Tempered, OwnModules])
def test_a_target_leaves_out_forbidden_actions(kind, rule, fast):
    agent = make(variant(kind, next_value=NEXT_VALUES[rule]), fast)
    np.testing.assert_allclose(targets_of(agent), 0.9, rtol=1e-5)
    assert not fast or agent.tapes.obstacle is None


def test_it_does_so_with_a_memory_and_a_new_network():
    agent = make(Plain, memory={"size": 4, "length": 2, "burn_in": 0})
    agent.q = constant(agent.network(3))
    np.testing.assert_allclose(targets_of(agent, Window(2, 0)), 0.9, rtol=1e-5)


def remade(agent, batch):
    return agent.target(batch.next_obs * 1).amax(1)


@pytest.mark.parametrize("kind", [Duelling, Critic, variant(Plain, next_value=remade)])
def test_values_of_unknown_meaning_need_the_mask(kind):
    with pytest.raises(SpaceError, match="act_after"):
        targets_of(make(kind))

    def masked(agent, batch):
        allowed = batch.extras["next_action_mask"] > 0
        return torch.where(allowed, agent.target(batch.next_obs * 1)[:, :3], -1e9).amax(1)

    np.testing.assert_allclose(targets_of(make(variant(kind, next_value=masked))), 0.9, rtol=1e-5)


def test_a_mean_over_lowered_outputs_is_refused():
    kind = variant(Plain, next_value=lambda agent, batch: agent.target(batch.next_obs).mean(1))
    with pytest.raises(SpaceError, match="averages over actions"):
        targets_of(make(kind))


def test_several_choices_are_lowered_behind_convolutions():
    class Joint(Plain):
        def build(self):
            self.q = self.network(6)
            self.target, self.adam = Target(self.q), self.optimizer(self.q)

        def act(self, obs):
            return epsilon_greedy(self.q(obs), 0.1, self.actions.choices)

    image = spaces.Box(0, 255, (16, 16), np.uint8)
    space = spaces.Dict(observation=image, action_mask=spaces.MultiBinary(5))
    agent = Joint({}, Context(space, spaces.MultiDiscrete([2, 3]), has_masks=True))
    buffer, obs = Buffer(1), {"observation": image.sample(), "action_mask": [0, 1, 1, 0, 1]}
    buffer.add(obs, [1, 0], 0.0, obs)
    batch = agent.tensors(buffer.sample(1))
    assert (agent.target(batch.next_obs) > -1e20).tolist() == [[0, 0, 0, 1, 0, 1]]
    assert (agent.q(batch.obs) > -1e20).all()


def test_a_critic_of_states_needs_no_mask():
    np.testing.assert_allclose(targets_of(make(variant(Critic, width=1))), 0.9, rtol=1e-5)


def test_a_run_resumes_or_is_refused():
    env = toy("Cue") | {"action_mask": True}
    register("plain")(Plain)
    train(agent="plain", env=env, out="unbroken").ok()
    train(agent="plain", env=env, options=["--stop-after", 41]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "unbroken")
    register("remade")(variant(Plain, next_value=remade))
    assert "act_after" in train(agent="remade", env=env, out="refused").error(1)


@pytest.mark.parametrize("choices", [None, [2, 3]])
def test_several_choices_are_checked_at_the_start(choices):
    kind = variant(Plain, act=lambda agent, obs: epsilon_greedy(agent.q(obs), 0.1, choices))
    with pytest.raises(SpaceError, match="6 combinations" if choices else "choices=self"):
        kind({}, Context(SPACE["observation"], spaces.MultiDiscrete([2, 3])))


def test_a_choice_has_a_chance_for_each_column():
    outputs, mask = torch.tensor([[0.0, 9, 0, 1, 1]]), torch.tensor([[1.0, 0, 1, 1, 1]])
    found = softmax(outputs, [3, 2]).allowing(mask).probs()
    np.testing.assert_allclose(found, [[0.5, 0, 0.5, 0.5, 0.5]])
    found = epsilon_greedy(outputs, 0.4).allowing(mask).probs()
    np.testing.assert_allclose(found, [[0.1, 0, 0.1, 0.7, 0.1]], rtol=1e-6)
