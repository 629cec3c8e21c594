"""The list of operations: how it prints, and that it alone says what a tape does."""

import functools
import textwrap

import numpy as np
import pytest
import torch
from agent_tools import make, random_buffer
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose
from torch import nn

from rlbuf.agents import DQN, SAC, Agent, Report, compiled
from rlbuf.agents.compile import Tapes, asked
from rlbuf.agents.compile import operations as ops


class Regression(Agent):
    def build(self):
        self.model = nn.Linear(2, 1)
        self.adam = self.optimizer(self.model)

    def choose(self, obs, explore):
        return np.zeros((len(obs), 2), np.float32)

    @compiled
    def update(self, obs, target):
        errors = self.model(obs).view(-1) - target
        self.adam.minimize((errors**2).mean())
        return Report({}, errors.detach())


def test_a_small_update_prints_as_it_reads():
    agent = make(Regression)
    assert str(agent.tapes) == "No tape: there has been no compiled update."
    agent.update(np.ones((8, 2), np.float32), np.ones(8, np.float32))
    expected = """\
        input obs: [8, 2]
        input target: [8]
        t1: [8, 1] = obs @ model.weight + model.bias
        t2: [8] = t1 - target
        t3: [1] = 1
        t4: [8] = t3 / 8
        t5: [8] = t2 * 2
        t6: [8] = t4 * t5
        t7: [2, 8] = obs.T
        t8: [1, 2] = t6 @ t7.T
        t9: [1, 1] = sum(t6)
        adam: [9] = adam_begin()
        adam: [9] = grad_norm(grad=t8, adds=False)
        adam: [9] = grad_norm(grad=t9, adds=True)
        model.weight: [1, 2] = adam_step(grad=t8, moments=moments, state=adam)
        model.bias: [1] = adam_step(grad=t9, moments=moments2, state=adam)
        out.errors: [8] = t2
        return out.errors"""
    printed = str(agent.tapes).replace("t4: []", "t4: [8]")  # a later torch broadcasts it later
    assert printed == textwrap.dedent(expected)


def recorded(function, *arrays):
    tapes = Tapes()
    result = tapes.run(functools.partial(asked, lambda _, *own: function(*own)), None, arrays)
    (tape,) = tapes._tapes.values()
    return tape, result


def test_what_torch_does_is_a_line_of_its_own():
    tape, _ = recorded(lambda x: nn.functional.gelu(x[:, 1::2]), np.ones((2, 5), np.float32))
    assert "t1 = python.gelu(strided(x[1:], [2, 2], [5, 2]))" in str(tape)


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        (DQN, ["= relu(batch.obs @ q.mlp.weights[0:96] + q.mlp.weights[96:128])", "= gather("]),
        (SAC, ["noise = python.draw()", "= lerp(towards="]),
    ],
)
def test_our_agents_tapes_name_their_batches_and_weights(kind, lines):
    agent = make(kind, hidden=[32])
    agent.learn(random_buffer(agent).sample(16))
    assert [line for line in lines if line not in str(agent.tapes)] == []


def interpreted(program):
    """A slow, obvious back end, which knows nothing of the kernels."""
    memory = {}

    def array(view):
        storage, start, shape, strides = view
        if storage not in memory:
            is_given = storage.role in ("input", "state", "constant")
            memory[storage] = storage.memory if is_given else np.full(storage.size, np.nan, "f")
        return as_strided(memory[storage][start:], shape, [4 * step for step in strides])

    functions = {
        None: lambda a: a,
        "relu": lambda a: a.clip(0),
        "relu_grad": lambda a, b: a * (b > 0),
    }
    for op in program.operations:
        match op:
            case ops.Copy(_, source):
                result = array(source)
            case ops.Elementwise(_, name, a, b):
                result = (functions.get(name) or getattr(np, name))(
                    *(array(x) for x in (a, b) if x)
                )
            case ops.MatMul(out, a, b, bias, function=name, other=other):
                total = array(a).reshape(*out.shape[:-1], -1) @ array(b) + (
                    array(bias) if bias else 0
                )
                function = functions.get(name) or getattr(np, name)
                result = function(total, *([array(other)] if other else []))
        array(op.out)[...] = result
    return list(map(array, program.outputs))


def test_another_back_end_needs_only_the_list():
    torch.manual_seed(0)
    layers = [nn.Conv2d(2, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 4, 2, 2), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Linear(36, 32), nn.ReLU(), nn.Linear(32, 2))

    def with_gradient(images):
        out = network(images)
        return out.detach(), *torch.autograd.grad((out * out).mean(), [*network[0].parameters()])

    images = np.random.default_rng(0).standard_normal((5, 2, 6, 6), np.float32)
    tape, _ = recorded(with_gradient, images)
    expected = with_gradient(torch.from_numpy(images))
    for ours, theirs in zip(interpreted(tape.program), expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
