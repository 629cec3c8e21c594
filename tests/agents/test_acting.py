"""All that follows from an agent's one `act`."""

import copy

import numpy as np
import pytest
import torch
from agent_tools import TORQUE, act, explore, make, set_constant
from command_line import assert_same_run, rlbuf, sets, toy, train
from gymnasium import spaces
from torch import nn
from workplace import workplace  # noqa: F401

from rlbuf.agents import (
    TD7,
    Agent,
    Policy,
    Report,
    compiled,
    epsilon_greedy,
    noisy,
    softmax,
    squashed_gaussian,
)
from rlbuf.agents.compile import BrokenRule
from rlbuf.buffers import Buffer
from rlbuf.training import load_policy, register

OBS = np.zeros((4000, 3), np.float32)
THREE = spaces.Discrete(3)


def acting(rule, outputs=3, mark=compiled):
    """An agent whose `act` is `rule(agent, outputs)`, and that learns nothing."""

    class Own(Agent):
        def build(self):
            self.net = self.network(outputs)

        def act(self, obs):
            return rule(self, self.net(obs))

        def learn(self, batch):
            return Report({})

    Own.act = mark(Own.act)
    return Own


def drawn(agent, obs=OBS, mask=None):
    policy = Policy(agent)
    policy.gives_propensities = True
    _, actions, extras = policy((), obs, mask, "explore")
    return actions, extras["propensity"]


@pytest.mark.parametrize("mark", [compiled, lambda method: method])
@pytest.mark.parametrize(
    ("rule", "chances", "samples"),
    [
        (lambda agent, x: softmax(x), [1 / 4, 3 / 4, 0], True),
        (lambda agent, x: epsilon_greedy(x, 0.2), [0.1, 0.9, 0], False),
    ],
)
def test_choices_are_drawn_at_their_stated_chances_under_a_mask(rule, chances, samples, mark):
    agent = make(acting(rule, mark=mark), actions=THREE)
    set_constant(agent.net, np.log([1, 3, 9]))
    mask = np.tile([True, True, False], (len(OBS), 1))
    actions, stated = drawn(agent, mask=mask)
    assert np.bincount(actions, minlength=3) / len(OBS) == pytest.approx(chances, abs=0.02)
    assert stated == pytest.approx(np.take(chances, actions))
    assert (Policy(agent)((), OBS, mask, "greedy")[1] == 1).all() and act(agent, OBS[:1]) == 2
    assert (agent.inference.obstacle is None) == (mark is compiled)
    assert Policy(agent).is_stochastic == samples


@pytest.mark.parametrize(
    "rule", [lambda agent, x: noisy(x, 0.2), lambda agent, x: squashed_gaussian(x, x - 1)]
)
def test_the_densities_of_amounts_integrate_to_the_area_of_a_square(rule):
    agent = make(acting(rule, 2))
    set_constant(agent.net, 0.1)
    actions, densities = drawn(agent)
    assert np.mean((abs(actions) < 0.2).all(1) / densities) == pytest.approx(0.16, rel=0.1)


def test_a_squashed_gaussian_scores_as_it_draws():
    agent = make(acting(lambda agent, x: squashed_gaussian(x, x - 1), 2))
    actions, densities = drawn(agent, OBS[:50])
    scores = agent.act(torch.zeros(50, 3)).log_prob(torch.tensor(actions))
    assert scores.detach().exp().numpy() == pytest.approx(densities, rel=1e-3)


def test_td7_acts_from_a_tape_as_it_would_in_torch_and_knows_its_chances():
    fast, slow = (make(TD7, hidden=[8], fast=fast) for fast in (True, False))
    obs = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    (actions, densities), (expected, _) = drawn(fast, obs), drawn(slow, obs)
    assert fast.inference.obstacle is None and actions == pytest.approx(expected, abs=1e-5)
    noise = torch.distributions.Normal(torch.tensor(act(fast, obs)), 0.1)
    assert densities == pytest.approx(noise.log_prob(torch.tensor(actions)).sum(1).exp(), rel=1e-3)


@pytest.mark.filterwarnings("ignore:The agent acts in torch")
def test_a_function_or_a_tensor_keeps_exploration_up_to_date():
    for std in (lambda agent: lambda: float(agent.std), lambda agent: agent.std * 1):
        agent = make(acting(lambda agent, x: noisy(x * 0, std(agent)), 2))  # noqa: B023
        agent.std = torch.ones(())
        for wanted in np.linspace(0.2, 0.1, 20):
            agent.std.fill_(wanted)
            assert explore(agent, OBS[:256])[0].std() == pytest.approx(wanted, rel=0.15)


def test_compiled_acting_follows_what_changes_and_names_what_keeps_changing():
    agent = make(acting(lambda agent, x: x.tanh() * agent.gain, 2))
    agent.gain = 1.0
    set_constant(agent.net, 9)
    assert act(agent, OBS[:1]) == pytest.approx(1)
    agent.gain, twin = 0.5, copy.deepcopy(agent)
    agent.net = nn.Sequential(agent.net, nn.Hardtanh(-0.1, 0.1))
    assert act(agent, OBS[:1]) == pytest.approx(0.5 * np.tanh(0.1))
    assert act(twin, OBS[:1]) == pytest.approx(1)

    def keep_changing():
        for agent.gain in np.linspace(0, 1, 20):
            assert act(agent, OBS[:1]) == pytest.approx(agent.gain * np.tanh(0.1))

    with pytest.raises(BrokenRule, match=r"reads Own\.gain, which keeps changing"):
        keep_changing()


@pytest.mark.parametrize("source", [lambda agent: agent.rng, lambda agent: np.random])
def test_a_draw_in_compiled_acting_is_never_frozen(source):
    agent = make(acting(lambda agent, x: x * source(agent).random(), 2), actions=TORQUE)
    with pytest.raises(BrokenRule):
        act(agent, OBS[:1])


@pytest.mark.usefixtures("workplace")
def test_bare_codes_are_refused_under_a_mask_before_anything_is_written():
    register("bare")(acting(lambda agent, x: x.argmax(1, keepdim=True), 4))
    assert "must return softmax()" in train(agent="bare", env=toy("Cue")).error()


@pytest.mark.slow
@pytest.mark.usefixtures("workplace")
def test_a_newcomers_agent_has_masks_memory_propensities_resume_and_export():
    @register("newcomer")
    class Newcomer(Agent):
        def build(self):
            self.q = self.network(sum(self.actions.choices))
            self.adam = self.optimizer(self.q)

        @compiled
        def act(self, obs):
            return softmax(self.q(obs), self.actions.choices)

        @compiled
        def learn(self, batch):
            loss = -(self.act_on(batch).log_prob(batch.action) * batch.reward).mean()
            self.adam.minimize(loss - self.act_after(batch).entropy().mean())
            return Report({"policy": loss})

    changes = ["buffer.propensities=true", "train.backend=compiled"]
    changes += ["agent.memory={size: 8, length: 4, burn_in: 2}"]
    run = {"agent": "newcomer", "env": toy("Cue", actions=2)}  # which refuses a forbidden action
    assert "in torch" not in train(*changes, **run).ok().err
    train(*changes, **run, out="paused", options=["--stop-after", 35]).ok()
    rlbuf("train", "--resume", "paused").ok()
    assert_same_run("run", "paused")
    assert Buffer.load("run/buffer.npz").steps().extras["propensity"][:20] == pytest.approx(1 / 9)
    assert "deterministic" not in rlbuf("eval", "run", *sets("eval.stochastic=true")).ok().err

    rlbuf("export", "run", "--out", "policy.onnx").ok()
    obs, mask = np.float32([[1, 0, 0]]), np.int8([[0, 0, 1, 0, 1, 0, 0, 0]])
    inputs = {"obs": obs, "action_mask": mask, "memory": np.zeros((1, 8), np.float32)}
    import onnxruntime  # only now, as the lowest torch is tested without it

    exported = onnxruntime.InferenceSession("policy.onnx").run(None, inputs)[0]
    assert exported.tolist() == load_policy("run").batch(obs, mask).tolist() == [[4, 2]]
