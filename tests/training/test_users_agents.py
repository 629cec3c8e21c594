"""Agents as people write them: torch's own optimisers and layers, kept in any container."""

import collections
import random
import threading
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from agent_tools import act, explore, make, random_buffer
from command_line import assert_same_run, rlbuf, toy, train
from torch import nn

from rlbuf.agents import BC, DDPG, DQN, PPO, SAC, TD3, Agent, DDPGWorker, Report, Target
from rlbuf.buffers import Sampler
from rlbuf.training import load_policy, register
from rlbuf.training.saved import migrations

ENV = toy("Drift", action="choice")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def plain(inputs, outputs):
    layers = [nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5)]
    return nn.Sequential(*layers, nn.Linear(8, outputs))


class Hoarder(Agent):
    def build(self):
        self.nets = {"q": [plain(2, 3).to(self.device) for _ in range(2)]}
        self.scales = [torch.ones((), device=self.device, requires_grad=True)]
        weights = [*self.scales, *(w for net in self.nets["q"] for w in net.parameters())]
        self.adam = torch.optim.AdamW(weights, 0.01)
        self.schedules = (torch.optim.lr_scheduler.MultiStepLR(self.adam, [3, 15], 0.5),)
        self.recent, self.counts = collections.deque(maxlen=3), collections.defaultdict(int)
        self.dice = [np.random.default_rng(1), random.Random(1), torch.Generator().manual_seed(1)]
        self.last = self.mean = None

    def values(self, obs):
        return self.scales[0] * sum(net(obs) for net in self.nets["q"])

    def choose(self, obs, explore):
        return self.values(torch.tensor(obs, device=self.device)).argmax(1)[:, None].cpu().numpy()

    def learn(self, batch):
        batch = self.tensors(batch)
        noise = (
            self.dice[0].random() + self.dice[1].random() + torch.rand((), generator=self.dice[2])
        )
        self.counts[len(self.recent)] += 1
        shift = noise + sum(self.recent) + self.counts[3] + (self.last or 0) + (self.mean or 0)
        errors = self.values(batch.obs).gather(1, batch.action.long())[:, 0] - batch.reward
        loss = (errors - shift / 100).square().mean()
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()
        self.schedules[0].step()
        self.recent.append(loss.detach())
        self.last, self.mean = loss.detach(), np.float32(loss.item()) / 3
        return Report({"q": loss}, errors)


@pytest.mark.parametrize("device", DEVICES)
def test_an_agent_resumes_bit_for_bit_whatever_it_keeps(device):
    register("hoarder")(Hoarder)
    where = f"train.device={device}"
    assert "cannot hold" not in train(where, agent="hoarder", env=ENV, out="unbroken").ok().err
    train(where, agent="hoarder", env=ENV, options=["--stop-after", 41]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "unbroken")
    agent = load_policy("run").agent
    assert agent.scales[0] != 1 and agent.nets["q"][1][1].num_batches_tracked == 20


def test_what_cannot_be_saved_is_reported_before_the_first_step():
    @register("locked")
    class Locked(DQN):
        def build(self):
            super().build()
            self.things = {"lock": threading.Lock()}

        def observe(self, steps):
            raise RuntimeError("the first step")

    @register("listing")
    @dataclass
    class Listing(Sampler):
        def start(self):
            self.seen = []

    reply = train("buffer.sampler=listing", agent="locked", env=ENV)
    assert "the first step" in reply.error(1)
    assert "agent's things['lock'] (a lock)" in reply.err and "sampler's seen (a list)" in reply.err


def test_weights_that_a_release_did_not_save_are_said_to_be_missing():
    agent = make(Hoarder, actions=make(DQN).actions.space)
    with pytest.warns(UserWarning, match="no weights for .*nets, scales"):
        agent.load_weights(migrations.upgraded_weights({}, {"rlbuf": "0.1.0"}, agent.weights()))
    assert migrations.upgraded_weights({}, {"rlbuf": "0.2.0"}, agent.weights()) == {}


def with_plain_networks(kind):
    class Own(kind):
        def network(self, outputs, extra_inputs=0, hidden=None):
            return plain(self.observations.size + extra_inputs, outputs).to(self.device)

    return Own


def with_replaced_network(kind):
    class Own(kind):
        def build(self):
            super().build()
            name = "q" if kind is DQN else "actor"
            setattr(self, name, plain(3, getattr(self, name).mlp.sizes[-1]))

    return Own


def with_replaced_layers(kind):
    class Own(kind):
        def build(self):
            super().build()
            network = self.q if kind is DQN else self.actor
            network.mlp = plain(3, network.mlp.sizes[-1]).to(self.device)

    return Own


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "subclass", [with_plain_networks, with_replaced_network, with_replaced_layers]
)
@pytest.mark.parametrize("kind", [DDPG, TD3, SAC, DQN, PPO, DDPGWorker, BC])
def test_any_module_learns_in_a_built_in_agent_and_acts_the_same_twice(kind, subclass, device):
    agent = make(subclass(kind), device=device, **({"target_every": 1} if kind is DQN else {}))
    buffer, start = random_buffer(agent), agent.weights()
    for _ in range(4):
        agent.learn(buffer.sample(32))
    learned, obs = agent.weights(), np.ones((1, 3), np.float32)
    assert [
        name
        for name in start
        if np.array_equal(start[name], learned[name]) and name.endswith("4.weight")
    ] == []
    assert any(name.endswith("4.weight") for name in start)

    assert len({act(agent, obs).tobytes() for _ in range(20)}) == 1
    explore(agent, obs)
    layers = {n: w for n, w in agent.weights().items() if not n.startswith("normalizer")}
    assert all(np.array_equal(array, learned[name]) for name, array in layers.items())


def test_a_target_follows_running_statistics_and_has_none_of_its_own():
    source = plain(3, 1)
    source.register_buffer("mask", torch.tensor([-torch.inf]))
    target, inputs = Target(source), torch.randn(16, 3) + 5
    source(inputs)
    assert torch.equal(target(inputs), target(inputs))
    target.follow(0.25)
    torch.testing.assert_close(target.network[1].running_mean, source[1].running_mean / 4)
    target.follow(1.0)
    torch.testing.assert_close(target.network.state_dict(), source.state_dict())


def test_layers_that_are_frozen_stay_as_they_are():
    class Frozen(DQN):
        def network(self, outputs):
            return nn.Sequential(nn.Linear(3, 4).requires_grad_(False), nn.Linear(4, outputs))

    agent = make(Frozen)
    start = agent.weights()
    agent.learn(random_buffer(agent).sample(8))
    same = [np.array_equal(start[n], agent.weights()[n]) for n in ("q.0.weight", "q.1.weight")]
    assert same == [True, False]


def aliased(self):
    self.net = plain(3, 3)
    self.q = self.net


def wrapped(self):
    self.base = self.q
    self.q = nn.Sequential(self.base, nn.Linear(3, 3))


@pytest.mark.parametrize("replace", [aliased, wrapped])
def test_a_network_learns_however_it_takes_its_place(replace):
    class Own(DQN):
        def build(self):
            super().build()
            replace(self)

    agent = make(Own)
    start = agent.q[-1].weight.clone()
    agent.learn(random_buffer(agent).sample(8))
    assert not torch.equal(agent.q[-1].weight, start) and agent.target_q.is_copy_of(agent.q)


def test_a_network_that_no_optimiser_holds_is_reported():
    @register("forgetful")
    class Forgetful(DQN):
        def build(self):
            super().build()
            self.spare = nn.Linear(1, 1)

    assert "spare is in none of its optimisers" in train(agent="forgetful", env=ENV).ok().err


def test_what_is_learned_outside_torch_or_in_a_deque_is_evaluated():
    @register("table")
    class Table(Agent):
        class Policy:  # a name that is the author's to use
            pass

        def build(self):
            self.counts, self.nets = np.zeros(3), collections.deque([nn.Linear(1, 1)])

        def choose(self, obs, explore):
            return np.full((len(obs), 1), self.counts.argmax())

        def learn(self, batch):
            self.counts[2] += 1
            self.nets[0].bias.detach().fill_(7)
            return Report({})

    train(agent="table", env=ENV).ok()
    for policy in map(load_policy, ("run", "run/best")):
        assert policy([0, 0]) == 2 and policy.agent.nets[0].bias == 7


def test_what_an_agent_makes_during_training_costs_no_checkpoint():
    @register("late")
    class Late(DQN):
        def build(self):
            super().build()
            self.pool, self.extra, self.seen = [], None, torch.zeros(0)

        def learn(self, batch):
            self.pool.append(nn.Linear(1, 1))
            self.extra = self.extra or torch.optim.AdamW(self.q.parameters())
            self.seen = torch.cat([self.seen, torch.ones(1)])
            return super().learn(batch)

    train(agent="late", env=ENV, options=["--stop-after", 40]).ok()
    assert "not in build()" in rlbuf("train", "--resume", "run").ok().err
    with pytest.warns(UserWarning, match="not in build"):
        assert len(load_policy("run").agent.seen) == 20
