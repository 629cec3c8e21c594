import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from rlbuf.agents.nn.mlp import MLP
from rlbuf.agents.nn.optim import Adam, Target


def reference(mlp):
    """The same network from torch's own layers, in float64."""
    layers = []
    for index in range(len(mlp.sizes) - 1):
        linear = torch.nn.Linear(*mlp.sizes[index : index + 2])
        linear.load_state_dict({n: mlp.state_dict()[f"{index}.{n}"] for n in ("weight", "bias")})
        layers += [linear, torch.nn.ReLU() if mlp.activation == "relu" else torch.nn.Tanh()]
    return torch.nn.Sequential(*layers[:-1]).double()


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("seed", range(60))
def test_outputs_and_gradients_equal_torchs_own_layers(seed, fast):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    sizes = rng.choice([1, 2, 4, 7, 15, 16, 17, 63, 64, 65, 130], rng.integers(2, 6))
    mlp = MLP(sizes, ("relu", "tanh")[seed % 2], fast)
    twin = reference(mlp)
    inputs = torch.randn(int(rng.choice([1, 5, 6, 7, 8, 9, 50])), sizes[0], requires_grad=True)
    outputs, expected = mlp(inputs), twin(inputs.double())
    assert_close(outputs, expected.float())
    assert_close(torch.from_numpy(mlp.infer(inputs.detach().numpy())), expected.float())

    signal = torch.randn_like(outputs)
    input_grads, weight_grads = torch.autograd.grad(outputs, (inputs, mlp.weights), signal)
    wanted, *per_layer = torch.autograd.grad(
        expected, (inputs, *twin.parameters()), signal.double()
    )
    assert_close(input_grads, wanted)
    flat = torch.cat([grad.t().reshape(-1) for grad in per_layer])
    assert_close(weight_grads, flat.float(), atol=5e-5, rtol=1e-5)


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
@pytest.mark.slow
def test_the_tiles_are_right_for_narrower_registers_too(features, tmp_path):
    from llvmlite import binding

    if features and not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor has no AVX2")
    script = """
import torch
from rlbuf.agents.compile import mlp_kernels as kernels
from rlbuf.agents.nn import mlp
fast = mlp.MLP([1, 32, 37, 70, 16, 1], "tanh")
inputs = torch.randn(13, 1, requires_grad=True)
results = []
for fast.fast in (True, False):
    outputs = fast(inputs)
    results.append((outputs, *torch.autograd.grad(outputs.sum(), (inputs, fast.weights))))
torch.testing.assert_close(*results)
print(kernels.LANES)
"""
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    env = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    lanes = subprocess.check_output([sys.executable, "-c", script], env=env, cwd=tmp_path)
    assert int(lanes) == (8 if features else 4)


def test_tanh_is_accurate_and_bounded_everywhere():
    mlp = MLP([1, 1, 1], "tanh")
    mlp.weights.data[:] = torch.tensor([1.0, 0, 1, 0])
    inputs = np.concatenate([np.linspace(-12, 12, 5001), [1e30, -np.inf, 1e-20]])[:, None]
    outputs = mlp.infer(inputs)
    np.testing.assert_allclose(outputs, np.tanh(inputs), atol=1e-6)
    assert np.abs(outputs).max() <= 1


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_nan_comes_through_so_that_it_can_be_caught(activation):
    assert MLP([2, 8, 1], activation)(torch.tensor([[1.0, torch.nan]])).isnan().all()


@pytest.mark.parametrize("fast", [True, False])
def test_a_frozen_pass_has_gradients_for_its_inputs_alone(fast):
    mlp, inputs = MLP([3, 8, 1], fast=fast), torch.randn(4, 3, requires_grad=True)
    (expected,) = torch.autograd.grad(mlp(inputs).sum(), inputs)
    mlp(inputs, frozen=True).sum().backward()
    assert mlp.weights.grad is None
    assert_close(inputs.grad, expected)


def test_two_passes_in_one_graph_keep_their_own_activations():
    mlp = MLP([3, 8, 3])
    plain = copy.deepcopy(mlp)
    plain.fast = False
    inputs = torch.randn(3, 5).T  # not contiguous
    for network in (mlp, plain):
        network(network(inputs)).square().sum().backward()
    assert_close(mlp.weights.grad, plain.weights.grad)


def test_inputs_that_the_kernel_cannot_take_go_to_torch():
    mlp = MLP([3, 8, 2])
    sequences = torch.randn(4, 5, 3)
    assert_close(mlp(sequences), mlp(sequences.view(20, 3)).view(4, 5, 2))
    with pytest.raises(RuntimeError):
        mlp(torch.randn(4, 2))
    with pytest.raises(ValueError, match=r"\(rows, 3\)"):
        mlp.infer(np.zeros((4, 2)))


def test_a_second_derivative_is_refused_rather_than_wrong():
    mlp, inputs = MLP([3, 8, 1]), torch.randn(4, 3, requires_grad=True)
    with pytest.raises(RuntimeError, match="train.backend"):
        torch.autograd.grad(mlp(inputs).sum(), inputs, create_graph=True)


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
