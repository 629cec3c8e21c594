"""Random programs, over every type and layout, give what torch gives."""

import functools
import random

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from rlbuf.agents.compile import Tapes, asked

TYPES = [torch.float32] * 4 + [torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool]
NUMBERS = [0, 1, 2, 3, -1, 0.5, 7, 300, 2**24 + 1, 20_000_001]
LAYOUTS = [
    lambda a, n: a.mT,
    lambda a, n: a[..., ::2],
    lambda a, n: a[:0],
    lambda a, n: a[1],
    lambda a, n: a[..., -1:],
    lambda a, n: a[None].expand(3, *a.shape),
    lambda a, n: a.flatten(),
    lambda a, n: a.flatten()[0],
    lambda a, n: a.diagonal(),
    lambda a, n: a.unfold(-1, 2, 1),
    lambda a, n: a.contiguous(),
    lambda a, n: a.flip(0),
]
UNARY = [
    *LAYOUTS,
    lambda a, n: a + n,
    lambda a, n: a * n,
    lambda a, n: n - a,
    lambda a, n: (a + n) % 7,
    lambda a, n: a // 3,
    lambda a, n: a / (n or 1),
    lambda a, n: a == n,
    lambda a, n: a < n,
    lambda a, n: a >= n,
    lambda a, n: ~a,
    lambda a, n: a & n,
    lambda a, n: a.clamp(max=n),
    lambda a, n: a.masked_fill(a > 0, n),
    lambda a, n: torch.where(a > 0, a, n),
    lambda a, n: torch.full_like(a, n),
    lambda a, n: a.new_ones(2) + a.sum(),
    lambda a, n: a.clone().add_(n),
    lambda a, n: a.clone().mT.fill_(n) + a.mT,
    lambda a, n: torch.linspace(a.min(), a.max(), 4),
    lambda a, n: torch.arange(n, n + 4),
    lambda a, n: torch.tensor([n, 1, 2, 3]),
    lambda a, n: a.sum(),
    lambda a, n: a.sum(0),
    lambda a, n: a.mean(-1, keepdim=True),
    lambda a, n: a.var(-1),
    lambda a, n: a.amax(0),
    lambda a, n: a.max(-1).values,
    lambda a, n: a.argmin(-1),
    lambda a, n: a.argmax(),
    lambda a, n: a.cumsum(0),
    lambda a, n: a.softmax(-1),
    lambda a, n: a.logsumexp(0),
    lambda a, n: a.abs(),
    lambda a, n: a.sign(),
    lambda a, n: a.relu(),
    lambda a, n: a.tanh(),
    lambda a, n: a**2,
    lambda a, n: F.layer_norm(a, a.shape[-1:]),
    lambda a, n: F.pad(a, (1, 0)),
    lambda a, n: F.dropout(a, 0.5),
]
BINARY = [
    torch.add, torch.sub, torch.mul, torch.maximum, torch.matmul, torch.eq, torch.lt,
    torch.logical_and, torch.bitwise_or, F.mse_loss,
    lambda a, b: torch.cat([a, b], -1),
    lambda a, b: torch.stack([a, b]),
    lambda a, b: torch.where(b > 0, a, b),
    lambda a, b: a.clone().copy_(b),
    lambda a, b: a.clone().mul_(b),
    lambda a, b: a.gather(-1, b.argmax(-1, keepdim=True)),
    lambda a, b: a.index_select(0, b.long().flatten() % 2),
    lambda a, b: a.scatter_add(0, b.argmax(0, keepdim=True), a[:1]),
    lambda a, b: (c := a.clone(), d := c * 1, c[0].copy_(b[0]), c + d)[-1],
]  # fmt: skip


def run(steps, a, b, ids):
    weights = [a.detach().requires_grad_(), b.detach().requires_grad_()]
    values = [*weights, ids]
    for function, places, numbers in steps:
        values.append(function(*(values[at] for at in places), *numbers))
    found = [x.detach().float() if x.is_floating_point() else (x % 999).float() for x in values[3:]]
    if losses := [x.sum().float() for x in values[3:] if x.requires_grad]:
        found += torch.autograd.grad(sum(losses), weights, allow_unused=True)
    return found


def random_steps(rng, arguments, count=10):
    """Only those that torch accepts, and whose results rounding does not decide."""
    steps = []
    while len(steps) < count:
        places = [rng.randrange(3 + len(steps)), rng.randrange(3 + len(steps))]
        step = rng.choice(
            [
                (rng.choice(BINARY), places, []),
                (rng.choice(UNARY), places[:1], [rng.choice(NUMBERS)]),
                (rng.choice(UNARY), places[:1], [rng.choice(NUMBERS)]),
                (torch.Tensor.to, places[:1], [rng.choice(TYPES)]),
            ]
        )
        try:
            found = run([*steps, step], *map(torch.from_numpy, arguments))[len(steps)]
        except (RuntimeError, IndexError, TypeError, ValueError):
            continue
        if found.isfinite().all() and (found.abs() < 1000).all():
            steps.append(step)
    return steps


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(25))
def test_a_random_program_gives_torchs_values_and_gradients(seed):
    rng = np.random.default_rng(seed)
    calls = [
        [*rng.standard_normal((2, 4, 4), np.float32) * 2, rng.integers(0, 9, (4, 4))] for _ in "12"
    ]
    torch.manual_seed(seed)
    steps, tapes = random_steps(random.Random(seed), calls[0]), Tapes()
    recorded = functools.partial(asked, lambda _, *arguments: run(steps, *arguments))
    for arguments in calls:
        torch.manual_seed(seed)
        ours = tapes.run(recorded, None, arguments)
        torch.manual_seed(seed)
        theirs = run(steps, *map(torch.from_numpy, arguments))
        if ours is NotImplemented:
            assert "reads a tensor's value" in tapes.obstacle
        else:
            torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-3, equal_nan=True)
