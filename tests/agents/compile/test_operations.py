"""Each operation, and its gradient, beside its slow twin: torch itself."""

import functools
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rlbuf.agents.compile import Tapes, asked


def both_ways(function, *calls, weights=(), **tolerance):
    """Recorded on the first call's arrays. Returns the operations that were left to torch."""

    def with_grads(_, *inputs):
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        out = function(*inputs)
        found = [out.detach().float()]
        if out.requires_grad:
            signal = torch.linspace(-1, 2, out.numel()).view(out.shape)
            wanted = [x for x in (*inputs, *weights) if x.requires_grad]
            found += torch.autograd.grad(out, wanted, signal, allow_unused=True)
        return found

    tapes, recorded = Tapes(), functools.partial(asked, with_grads)
    for arrays in calls:
        torch.manual_seed(0)
        ours = tapes.run(recorded, None, arrays)
        assert tapes.obstacle is None
        torch.manual_seed(0)
        theirs = with_grads(None, *map(torch.from_numpy, arrays))
        torch.testing.assert_close(ours, theirs, **{"atol": 2e-4, "rtol": 2e-4} | tolerance)
    return tapes.in_torch


def draws(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [[rng.standard_normal(shape, np.float32) for shape in shapes] for _ in range(2)]


def in_place(a, b):
    c = a * 2
    before = c.sum(0)
    c[:, 1:3] += b[:, :2]
    c[0] = 1
    total = torch.tensor(1.0)
    total += c.t().sum()
    return c.relu_().mul(total) + before + c.detach().clone().clamp_(0, 1)


NATIVE = {
    "broadcasts": lambda a, b: (a * b[0] - b[:, :1]) / (2 + a.mean().abs()) + a[:, None] * b[None],
    "transposes": lambda a, b: (a.T.exp() * b.T).T.contiguous().view(-1)[::3],
    "powers": lambda a, b: a**3 + (b.abs() + 1).sqrt().log() + (a * a + 1).rsqrt() + 1 / b.exp(),
    "elu in place": lambda a, b: F.elu(a * b, inplace=True),
    "activations": lambda a, b: F.elu(a) + F.silu(b) * F.leaky_relu(a, 0.2) + b.sigmoid().tanh(),
    "softmax": lambda a, b: a.softmax(0) + b.log_softmax(1) + F.softplus(a, 2),
    "extremes": lambda a, b: a.max(1).values * b.min(1)[0] + a.amax(1) + b.logsumexp(1),
    "spreads": lambda a, b: (a - a.mean(0)) / a.std() + b.var(1, keepdim=True),
    "losses": lambda a, b: F.mse_loss(a, b) + F.huber_loss(a, b, "none") + F.smooth_l1_loss(a, b),
    "gamma": lambda a, b: (a.abs() + 0.1).lgamma() + (b.abs() * 9 + 0.5).digamma(),
    "masks": lambda a, b: torch.where((a > 0) & ~(b > 1) | (a < -1), a, b).masked_fill(b <= 0, 3),
    "joins": lambda a, b: torch.stack([*a.chunk(2, 1), b[:, : a.shape[1] // 2]], 2).flatten(1),
    "twice": lambda a, b: torch.cat([c := (a + b).flatten(), c, (a @ b.T).flatten()]) * c.sum(),
    "picks": lambda a, b: a.gather(1, b.argmax(1, True)) + a.index_select(0, b.argmin(0))[0],
    "products": lambda a, b: ((a @ b.T).relu() @ a + b).T @ (b.T @ a).relu().T.matmul(a.T).T,
    "one_row": lambda a, b: F.linear(a[:1], (a.T @ b), bias := b[0].exp()) * bias,
    "in_place": in_place,
}  # fmt: skip


@pytest.mark.parametrize("shape", [(5, 4), (21, 34)])
@pytest.mark.parametrize("name", NATIVE)
def test_operations_and_their_gradients_are_torchs(name, shape):
    assert not both_ways(NATIVE[name], *draws(shape, shape), atol=2e-4 * shape[0] ** 2)


@pytest.mark.parametrize("seed", range(25))
def test_linear_layers_of_any_size(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    rows, *sizes = rng.choice([1, 2, 4, 7, 16, 17, 64, 64, 128, 128, 300, 576], 4).tolist()
    bend = (nn.ReLU, nn.ReLU, nn.Tanh)[seed % 3]
    layers = nn.Sequential(nn.Linear(*sizes[:2]), bend(), nn.Linear(*sizes[1:]), bend())
    assert not both_ways(layers, *draws((rows, sizes[0])), weights=list(layers.parameters()))


@pytest.mark.parametrize("seed", range(12))
def test_convolutions_of_any_form(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)

    def convolution(inputs, outputs):
        form = (tuple(rng.integers(*ends, 2).tolist()) for ends in ((1, 4), (1, 3), (0, 2)))
        return nn.Conv2d(inputs, outputs, *form, bias=seed % 4 > 0)

    a, b, c = rng.choice([1, 3, 16, 64], 3).tolist()
    layers = nn.Sequential(convolution(a, b), nn.ReLU(seed % 2), convolution(b, c), nn.Flatten())
    assert not both_ways(
        layers, *draws((3, a, 11, 9)), weights=list(layers.parameters()), atol=2e-3
    )


@pytest.mark.parametrize("layer", [nn.GRU, nn.LSTM])
def test_recurrent_layers_with_layer_norm_and_embeddings(layer):
    parts = nn.ModuleList([nn.Embedding(7, 5, padding_idx=2), layer(5, 20), nn.LayerNorm(20)])
    calls = [[np.random.default_rng(seed).integers(7, size=(4, 3))] for seed in range(2)]
    assert not both_ways(
        lambda ids: parts[2](parts[1](parts[0](ids))[0]), *calls, weights=list(parts.parameters())
    )


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda a, b: F.gelu(a @ b.T).tanh(), "gelu"),
        (lambda a, b: a[torch.arange(6), b.argmax(1)] * 2, "index"),
        (lambda a, b: F.dropout(a * b, 0.5) + torch.randn_like(a), "bernoulli"),
        (lambda a, b: a.sort(1).values * (b.argmax(0) * 3 % 2), "sort"),
    ],
)
def test_what_the_compiler_lacks_runs_in_torch_inside_it(function, name):
    assert name in both_ways(function, *draws((6, 4), (6, 4)))


SPECIAL = [0.0, -1.0, 1.0, 0.5, 30.0, -200.0, 200.0, np.nan]


@pytest.mark.parametrize(
    "function",
    [
        torch.minimum,
        torch.maximum,
        lambda a, b: a.clamp(-1, 1) * b.abs(),
        lambda a, b: F.softplus(a, beta=2) - b.tanh(),
        lambda a, b: a.exp() + b.sigmoid(),
        lambda a, b: F.huber_loss(a, b, "none"),
        lambda a, b: torch.stack([a, b], 1).argmax(1),
        lambda a, b: torch.stack([a, b]).log_softmax(0)[1],
        lambda a, b: torch.stack([a / 0, b]).logsumexp(0),
        lambda a, b: torch.where(a >= b, a, 2 - b),
        torch.logical_and,
        torch.logical_or,
    ],
)
def test_operations_agree_on_ties_extremes_and_nan(function):
    pairs = np.array(list(itertools.product(SPECIAL, repeat=2)), np.float32).T.copy()
    both_ways(lambda a, b: function(a, b).detach(), list(pairs), equal_nan=True)


@pytest.mark.parametrize(("function", "limit"), [(torch.tanh, 12), (torch.exp, 85)])
def test_tanh_and_exp_are_accurate_everywhere(function, limit):
    values = np.append(np.linspace(-limit, limit, 5001), [1e30, -np.inf, 1e-20]).astype("f")
    both_ways(lambda x: function(x).detach(), [values], atol=0, rtol=1e-6)


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
@pytest.mark.slow
def test_the_tiles_are_right_for_narrower_registers_too(features, tmp_path):
    from llvmlite import binding

    if features and not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor has no AVX2")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    env = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "linear or convolutions"]
    assert subprocess.run(command, env=env, check=False).returncode == 0
