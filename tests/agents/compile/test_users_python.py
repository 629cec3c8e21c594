"""Users' Python that did not ask to be compiled runs at every call, and gives torch's weights."""

import random
import types

import numpy as np
import pytest
import torch
from agent_tools import make, random_buffer
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_equal
from torch import nn
from torch.utils.checkpoint import checkpoint

from rlbuf.agents import DDPG, DQN, PPO, SAC, TD3, TD7, Encoder, Policy, compiled
from rlbuf.agents.base import why_torch
from rlbuf.agents.networks.network import infer
from rlbuf.buffers import Buffer
from rlbuf.training import register

WIDTH = 6


class Schedule:
    def __init__(self):
        self.value = 1.0


class Reversed(torch.autograd.Function):
    """Its gradient depends on a helper."""

    @staticmethod
    def forward(context, x, helper):
        context.helper = helper
        return x.clone()

    @staticmethod
    def backward(context, grad):
        return grad * (context.helper.value - 0.6), None


def running_mean(own, x):
    own.mean.data = 0.8 * own.mean.data + 0.2 * x.detach().mean(0)
    return x - own.mean


def polyak(own, x):
    own.slow.weight.data = 0.5 * own.slow.weight.data + 0.5 * own.inner.weight.data
    return own.inner(x) + own.slow(x)


def clipped_weights(own, x):
    own.inner.weight.data = own.inner.weight.data.clamp(-0.2, 0.2)
    return x + own.inner.weight.sum(0)


def counting(own, x):
    own.calls += 1
    return own.late(x) if own.calls % 7 > 3 else x


def remembering(own, x):
    before, own.last = own.last, x.detach()
    return x + before.mean()


def hashed(dtype):
    return lambda own, x: x + own.table(((x[:, 0] > 0).to(dtype) + 20_000_001) % 7)


STEADY = {  # which keep the rule of `@compiled`
    "linspace": lambda own, x: x * torch.linspace(x.detach().min(), x.detach().max(), WIDTH),
    "int32": hashed(torch.int32),
    "int64": hashed(torch.int64),
    "checkpoint": lambda own, x: checkpoint(lambda y: own.drop(y * y), x, use_reentrant=False),
    "dropout": lambda own, x: own.drop(x),
    "batch norm": lambda own, x: own.norm(x.tanh() + x * x),
    "doubles": lambda own, x: (x.double() * own.double_scale).float(),
    "not contiguous": lambda own, x: x @ own.turned,
    "list of tensors": lambda own, x: x * torch.tensor([x.detach().max(), *[1.0] * 5]),
    "item": lambda own, x: x / (1 + x.abs().max().item()),
    "noise": lambda own, x: x + 0.1 * torch.randn_like(x),
    "rebinding a buffer": running_mean,
    "rebinding a frozen weight": polyak,
    "rebinding a weight": clipped_weights,
}
RESTLESS = {
    "helper": lambda own, x: x * own.helper.value,
    "function": lambda own, x: Reversed.apply(x, own.helper),
    "python's random": lambda own, x: x * (1 + random.random()),
    "counting": counting,
    "remembering": remembering,
}
HABITS = STEADY | RESTLESS


def encoder_with(habits, helper, asks=False):
    class Own(Encoder):
        def __init__(self, space):
            super().__init__()
            self.first, self.size = nn.Linear(3, WIDTH), WIDTH
            self.calls, self.last = 0, torch.ones(1)
            self.inner, self.slow, self.late = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
            self.slow.requires_grad_(False)
            self.table, self.drop = nn.Embedding(7, WIDTH), nn.Dropout(0.3)
            self.norm = nn.BatchNorm1d(WIDTH)
            self.register_buffer("mean", torch.zeros(WIDTH))
            if "not contiguous" in habits:
                self.turned = nn.Parameter(torch.randn(WIDTH, WIDTH).T / 3)
            if "doubles" in habits:
                self.double_scale = nn.Parameter(torch.ones(WIDTH, dtype=torch.float64))

        @property
        def helper(self):
            return helper

        def forward(self, obs):
            x = self.first(obs).tanh()
            for habit in habits:
                x = HABITS[habit](self, x).tanh()
            return x

    register("habits")(compiled(Own) if asks else Own)
    return "habits"


def trained(kind, fast, between=lambda agent, update: None, updates=8, **settings):
    torch.manual_seed(0), random.seed(0)
    agent = make(kind, fast=fast, **{"hidden": [8], "lr": 0.003} | settings)
    buffer = random_buffer(agent)
    for update in range(updates):
        between(agent, update)
        agent.learn(buffer.sample(16))
    return agent


def as_in_torch(kind, *between, **settings):
    """Returns why it was not compiled."""
    ours, theirs = (trained(kind, fast, *between, **settings) for fast in (True, False))
    for name, weights in theirs.weights().items():
        assert_allclose(ours.weights()[name], weights, atol=1e-4, err_msg=name)
    return why_torch(ours)


def encoder_as_in_torch(kind, habits, asks=False, **settings):
    helper = Schedule()

    def between(agent, update):
        helper.value = 0.2 if update == 5 else 1.0  # between two of the runs that check it

    return as_in_torch(kind, between, encoder=encoder_with(habits, helper, asks), **settings)


@pytest.mark.parametrize("habit", HABITS)
def test_an_encoder_runs_at_every_call_and_the_rest_is_compiled(habit):
    assert encoder_as_in_torch(DQN, [habit], target_every=3, weight_decay=0.5) is None


IN_TORCH = {"checkpoint": "generator", "list of tensors": "reads", "item": "reads"}


@pytest.mark.parametrize("habit", [*STEADY, "helper", "function"])
def test_an_encoder_that_asks_is_compiled_or_says_why_not(habit):
    reason = encoder_as_in_torch(DQN, [habit], asks=True)
    cause = "assigns" if habit.startswith("rebinding") else IN_TORCH.get(habit)
    assert cause in reason if cause else reason is None


@pytest.mark.parametrize("seed", range(35))
@pytest.mark.slow
def test_random_encoders_learn_as_in_torch(seed):
    rng, asks = random.Random(seed), seed % 3 == 0
    habits = rng.sample(sorted(STEADY if asks else HABITS), 3)
    kind = [DQN, SAC, PPO, TD3, TD7][seed % 5]
    settings = {"weight_decay": rng.choice([0, 0.3]), "max_grad_norm": rng.choice([None, 0.1])}
    reason = encoder_as_in_torch(kind, habits, asks, updates=7, **settings)
    assert asks or reason is None


@pytest.mark.parametrize("asks", [False, True])
def test_an_encoder_may_change_its_input_and_hash_large_ids(asks):
    class Hashing(Encoder):
        def __init__(self, space):
            super().__init__()
            self.table, self.size = nn.Embedding(7, 4), 4

        def forward(self, ids):
            return self.table(ids.add_(20_000_001) % 7)

    register("hashing")(compiled(Hashing) if asks else Hashing)
    weights, ids = [], np.arange(16) % 5
    for fast in (True, False):
        agent = make(DQN, spaces.Discrete(5), fast=fast, encoder="hashing")
        (buffer := Buffer(16, seed=0)).extend(ids, ids % 3, ids * 1.0, np.roll(ids, -1))
        for _ in range(3):
            agent.learn(buffer.sample(8))
        weights.append(agent.weights()["q.encoders.0.table.weight"])
    assert_allclose(*weights, atol=1e-4)


@pytest.mark.parametrize("asks", [False, True])
def test_a_large_table_that_is_rebound_at_every_call_is_never_read_once_freed(asks):
    class Large(Encoder):
        def __init__(self, space):
            super().__init__()
            self.size = 3
            self.table = torch.ones(3)

        def forward(self, obs):
            return obs * self.table[-3:]

    def between(agent, update):
        for encoder in (agent.q.encoders[0], agent.target_q.network.encoders[0]):
            encoder.table.data = torch.empty(10_000_000)
            encoder.table[-3:] = update

    register("large")(compiled(Large) if asks else Large)
    assert as_in_torch(DQN, between, encoder="large", updates=3) is None


def test_when_a_tape_with_an_encoder_is_made_changes_no_bit():
    encoder = encoder_with(["counting", "dropout", "rebinding a buffer"], None)
    once = trained(SAC, True, updates=3, encoder=encoder)
    always = trained(SAC, True, lambda agent, _: agent._tapes.forget(), 3, encoder=encoder)
    assert_equal(once.weights(), always.weights())


# The other ways in


def scaled(helper):
    class Scaled(nn.Tanh):
        def forward(self, x):
            return super().forward(x) * helper.value

    return Scaled()


def patched(owner, name, helper):
    usual = getattr(owner, name)
    setattr(owner, name, lambda *arguments: usual(*arguments) * helper.value)


WAYS_IN = {
    "a forward hook": lambda agent, helper: agent.actor.register_forward_hook(
        lambda layer, inputs, outputs: outputs * helper.value
    ),
    "a hook on a weight": lambda agent, helper: agent.actor.mlp.weights.register_hook(
        lambda grad: grad * (helper.value - 1.5)
    ),
    "a stock layer's subclass": lambda agent, helper: setattr(
        agent.actor, "mlp", nn.Sequential(agent.actor.mlp, scaled(helper))
    ),
    "a patched layer": lambda agent, helper: patched(agent.actor.mlp, "forward", helper),
    "a patched agent": lambda agent, helper: patched(agent, "targets", helper),
}


@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("way", WAYS_IN)
def test_python_that_gets_in_at_any_time_runs_in_learning_and_in_acting(way, start):
    helper, obs, acted = Schedule(), np.ones((2, 3), np.float32), []

    def between(agent, update):
        helper.value = 1 + update / 4
        if update == start:
            WAYS_IN[way](agent, helper)
        acted.append(infer(agent.actor, obs))

    reason = as_in_torch(DDPG, between)
    assert "hook" in reason or "which is not @compiled" in reason
    assert_allclose(acted[:8], acted[8:], atol=1e-4)


def test_a_stock_layers_setting_may_change_and_if_it_keeps_changing_a_resumed_agent_knows():
    class Own(DQN):
        def build(self):
            super().build()
            self.q = nn.Sequential(nn.Linear(3, 8), nn.LeakyReLU(), nn.Linear(8, 3))

    def now_and_then(agent, update):
        agent.q[1].negative_slope = update // 5 / 2

    def always(agent, update):
        agent.q[1].negative_slope = update / 20

    assert as_in_torch(Own, now_and_then) is None
    assert as_in_torch(Own, always, updates=14) == "LeakyReLU.negative_slope keeps changing"
    (resumed := make(Own, hidden=[8])).restore(trained(Own, True, always, 14).state())
    assert "keeps changing" in why_torch(resumed)


def test_a_subclass_may_move_its_target_by_rebinding():
    class Own(DQN):
        def learn(self, batch):
            for old, new in zip(self.target_q.parameters(), self.q.parameters(), strict=True):
                old.data = 0.5 * old.data + 0.5 * new.data
            return super().learn(batch)

    assert "keep being replaced" in as_in_torch(compiled(Own), updates=40, lr=1e-3)


LEVELS = {"now": 1.0}
level = 1.0


class Slotted:
    __slots__ = ("value",)


@pytest.mark.parametrize("home", ["object", "slot", "class", "closure", "dict", "global"])
def test_code_that_asked_follows_a_number_wherever_it_is_kept(home, monkeypatch):
    near = 1.0

    @compiled
    class Own(DDPG):
        shared = 1.0

        def build(self):
            super().build()
            self.helpers = types.SimpleNamespace(inner=Schedule(), slotted=Slotted())
            self.helpers.slotted.value = 1.0

        def targets(self, batch):
            factor = self.helpers.inner.value * self.helpers.slotted.value * Own.shared
            return super().targets(batch) * (factor * near * LEVELS["now"] * level)

    def between(agent, update):
        nonlocal near
        value = -3.0 if update == 6 else 1.0  # between two of the runs that check it
        near = value if home == "closure" else 1.0
        agent.helpers.inner.value = value if home == "object" else 1.0
        agent.helpers.slotted.value = value if home == "slot" else 1.0
        Own.shared = value if home == "class" else 1.0
        monkeypatch.setitem(LEVELS, "now", value if home == "dict" else 1.0)
        monkeypatch.setitem(globals(), "level", value if home == "global" else 1.0)

    assert as_in_torch(Own, between) is None


def test_an_encoder_that_asked_is_refused_if_its_helper_keeps_changing():
    helper = Schedule()
    encoder = encoder_with(["helper"], helper, asks=True)
    with pytest.raises(ValueError, match="reads Schedule.value, which keeps changing"):
        trained(DQN, True, lambda _, at: setattr(helper, "value", at), 20, encoder=encoder)


def test_a_subclass_of_an_encoder_that_asked_has_not_asked():
    @compiled
    class Parent(Encoder):
        size = 3

        def forward(self, obs):
            return obs * self.factor()

    @register("child")
    class Child(Parent):
        def factor(self):
            return 1 + random.random()

    assert as_in_torch(DQN, encoder="child") is None


def test_with_a_torch_whose_private_parts_differ_all_runs_in_torch(monkeypatch):
    monkeypatch.delattr(torch._C, "_set_mkldnn_enabled")
    assert "_set_mkldnn_enabled" in as_in_torch(DQN)


def test_a_recurrent_layers_dropout_is_off_when_acting_greedily():
    @register("deep_gru")
    class Deep(Encoder):
        def __init__(self, space):
            super().__init__()
            self.gru, self.size = nn.GRU(1, 8, 2, batch_first=True, dropout=0.5), 8

        def forward(self, obs):
            return self.gru(obs[..., None])[0][:, -1]

    agent, obs = make(DDPG, encoder="deep_gru"), np.ones((4, 3), np.float32)
    first, second = (Policy(agent)((), obs, None, "greedy")[1] for _ in "12")
    assert_equal(first, second)


@pytest.mark.parametrize("fast", [True, False])
def test_weight_decay_leaves_alone_what_has_no_gradient(fast):
    encoder = encoder_with([], None)
    settings = {"encoder": encoder, "weight_decay": 10, "entropy": 0.05, "tune_entropy": False}
    before, after = (trained(SAC, fast, updates=n, **settings).weights() for n in (0, 5))
    for name in ("log_weight", "actor.encoders.0.late.weight", "actor.encoders.0.slow.weight"):
        assert_equal(after[name], before[name], name)


def test_a_subclasss_settings_may_change_any_default():
    class Own(DQN):
        class Settings(DQN.Settings):
            layer_norm: bool = True
            weight_decay: float = 0.5

    ours, asked = trained(Own, True), trained(DQN, True, layer_norm=True, weight_decay=0.5)
    assert_equal(ours.weights(), asked.weights())
