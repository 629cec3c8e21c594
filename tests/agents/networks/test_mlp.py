import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from rlbuf.agents.networks.mlp import MLP
from rlbuf.agents.networks.network import Network
from rlbuf.agents.networks.optim import Adam, Target


def reference(mlp):
    """The same network from torch's own layers, in float64."""
    layers = []
    for index in range(len(mlp.sizes) - 1):
        linear = torch.nn.Linear(*mlp.sizes[index : index + 2])
        linear.load_state_dict({n: mlp.state_dict()[f"{index}.{n}"] for n in ("weight", "bias")})
        layers += [linear, torch.nn.ReLU() if mlp.activation == "relu" else torch.nn.Tanh()]
    return torch.nn.Sequential(*layers[:-1]).double()


@pytest.mark.parametrize("seed", range(20))
def test_acting_gives_what_torchs_own_layers_do_for_any_count_of_rows(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    sizes = rng.choice([1, 2, 4, 7, 15, 16, 17, 63, 64, 65, 128], rng.integers(2, 6))
    network = Network([], MLP(sizes, ("relu", "tanh")[seed % 2]))
    inputs = torch.randn(300, sizes[0])
    outputs = network.infer(inputs.numpy())
    assert_close(torch.from_numpy(outputs), reference(network.mlp)(inputs.double()).float())
    for rows in (1, 7):
        np.testing.assert_array_equal(network.infer(inputs[:rows].numpy()), outputs[:rows])


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_nan_comes_through_so_that_it_can_be_caught(activation):
    network = Network([], MLP([2, 64, 64, 1], activation))
    assert np.isnan(network.infer(np.tile([1.0, np.nan], (32, 1)))).all()


def test_acting_follows_weights_that_move_and_layers_that_are_replaced():
    network, inputs = Network([], MLP([3, 8, 2])), torch.randn(4, 3)
    for change in (
        lambda: None,
        lambda: setattr(network.mlp.weights, "data", network.mlp.weights.data * 2),
        lambda: setattr(network, "mlp", MLP([3, 2])),
    ):
        change()
        assert_close(torch.from_numpy(network.infer(inputs.numpy())), network(inputs).detach())


def test_a_state_dict_loads_into_another_network():
    source, other = MLP([3, 8, 2]), MLP([3, 8, 2])
    other.load_state_dict(source.state_dict())
    assert torch.equal(other.weights, source.weights)
    with pytest.raises(RuntimeError, match="0.weight"):
        MLP([4, 8, 2]).load_state_dict(source.state_dict())


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("max_grad_norm", [None, 0.05])
def test_adam_takes_the_steps_of_torchs_own(fast, max_grad_norm):
    torch.manual_seed(0)
    ours = torch.nn.Sequential(MLP([3, 9, 4], "tanh"), torch.nn.Linear(4, 1))
    theirs = copy.deepcopy(ours)
    adam = Adam(ours.parameters(), 0.01, max_grad_norm, eps=1e-5, fast=fast)
    torch_adam = torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-5)
    for inputs in torch.randn(30, 8, 3):
        adam.minimize(ours(inputs).square().mean())
        torch_adam.zero_grad()
        theirs(inputs).square().mean().backward()
        if max_grad_norm:
            torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_grad_norm)
        torch_adam.step()
    assert_close(list(ours.parameters()), list(theirs.parameters()))


def test_a_target_follows_its_source_by_tau():
    source = MLP([2, 3, 1])
    source.weights.data.fill_(1)
    target = Target(source)
    source.weights.data.fill_(3)
    target.follow(0.25)
    assert (target.network.weights == 1.5).all()
    assert not target(torch.ones(1, 2)).requires_grad
