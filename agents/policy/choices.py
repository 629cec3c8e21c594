"""What an agent's `act` returns: a network's outputs, and the rule that makes actions of them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from rlbuf.core.data import Array, kernel
from rlbuf.core.data.calls import Calls
from rlbuf.core.errors import SpaceError

from .distributions import Chooser, categorical
from .masks import FORBIDDEN, masked
from .noise import log_density, perturb

MIN_LOG_STD, MAX_LOG_STD = -20.0, 2.0
_FORBIDDEN = np.float32(FORBIDDEN)
Varying: TypeAlias = float | Callable[[], float]
"""A function is called at each draw, so what it reads may change under `@compiled`."""


class Choice(NamedTuple):
    """A distribution over action codes for each row."""

    chooser: Chooser
    outputs: Tensor

    def allowing(self, mask: Tensor | None) -> "Choice":
        chooser, outputs = self
        return self if mask is None else Choice(chooser, chooser.allowing(outputs, mask))

    def mode(self) -> Tensor:
        return self.chooser.mode(self.outputs)

    def log_prob(self, codes: Tensor) -> Tensor:
        return self.chooser.score(self.outputs, codes)

    def probs(self) -> Tensor:
        return self.chooser.probs(self.outputs)

    def entropy(self) -> Tensor:
        return self.chooser.entropy(self.outputs)


def choice_of(acted: Choice | Tensor, mask: Tensor | None) -> Choice:
    """Bare codes are a choice that never explores."""
    return (Choice(Chooser(), acted) if isinstance(acted, Tensor) else acted).allowing(mask)


def softmax(logits: Tensor, choices: Sequence[int] | None = None) -> Choice:
    """For several choices at once, their logits stand side by side."""
    return Choice(categorical(tuple(choices or logits.shape[1:])), logits)


def epsilon_greedy(
    values: Tensor, epsilon: Varying, choices: Sequence[int] | None = None
) -> Choice:
    """For several choices at once, there is a value for each combination."""
    if choices and values.shape[1] != math.prod(choices):
        problem = f"a value for each of the {math.prod(choices)} combinations of {list(choices)}"
        raise SpaceError(f"epsilon_greedy() needs {problem}, and not {values.shape[1]}")
    return Choice(EpsilonGreedy(choices or values.shape[1:], epsilon), values)


def noisy(codes: Tensor, std: Varying) -> Choice:
    """Explores by adding Gaussian noise."""
    return Choice(Noisy(std), codes)


def squashed_gaussian(mean: Tensor, log_std: Tensor) -> Choice:
    """The tanh of a Gaussian."""
    return Choice(Squashed(), torch.cat([mean, log_std.expand_as(mean)], 1))


def _live(value: Varying) -> Callable[[], float]:
    """A tensor is read at once: no recording can hold that, so none keeps a stale value."""
    return value if callable(value) else float(value).__float__


@functools.cache
def combinations(*choices: int) -> Array:
    """The codes of each combination of the choices, the last changing fastest."""
    return np.indices(choices, np.float32).reshape(len(choices), -1).T.copy()


def allowed_combinations(mask: Tensor | None, choices: Sequence[int]) -> Tensor | None:
    if mask is None or len(choices) == 1:
        return mask
    parts = torch.split(mask.float(), list(choices), 1)
    return functools.reduce(lambda a, b: (a[:, :, None] * b[:, None]).flatten(1), parts)


@kernel
def _explore(values: Array, chances: Array, epsilon: float, table: Array, codes: Array) -> None:
    for row in range(len(values)):
        best = options = 0
        for at in range(min(values.shape[1], len(table))):
            best = at if values[row, at] > values[row, best] else best
            options += values[row, at] != _FORBIDDEN
        if chances[row] < epsilon:  # and then chance / epsilon is uniform in its turn
            left = min(int(chances[row] / epsilon * options), options - 1)
            for at in range(min(values.shape[1], len(table))):
                best = at if left >= 0 else best
                left -= values[row, at] != _FORBIDDEN
        for choice in range(codes.shape[1]):
            codes[row, choice] = table[best, choice]


class EpsilonGreedy(Chooser):
    """Its outputs are a value for each of the `combinations`."""

    def __init__(self, choices: Sequence[int], epsilon: Varying) -> None:
        self._choices, self._codes = choices, combinations(*choices)
        self._epsilon = _live(epsilon)

    def allowing(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return masked(outputs, allowed_combinations(mask, self._choices))

    def mode(self, outputs: Tensor) -> Tensor:
        if len(self._choices) == 1:
            return outputs.argmax(1, keepdim=True).float()
        return torch.tensor(self._codes, device=outputs.device).index_select(0, outputs.argmax(1))

    def probs(self, outputs: Tensor) -> Tensor:
        epsilon, allowed = self._epsilon(), (outputs.detach() > FORBIDDEN).float()
        columns = torch.arange(outputs.shape[1], device=outputs.device)
        is_best = (columns == outputs.argmax(1, keepdim=True)).float()
        return epsilon * allowed / allowed.sum(1, keepdim=True) + (1 - epsilon) * is_best

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        codes = np.empty((len(outputs), len(self._choices)), np.float32)
        _explore(outputs, rng.random(len(outputs)), float(self._epsilon()), self._codes, codes)
        return codes

    def bind(self, calls: Calls, outputs: Array, rng: np.random.Generator) -> Array:
        codes = np.zeros((len(outputs), len(self._choices)), np.float32)
        chances, epsilon = calls.draw(rng, np.zeros(len(outputs))), calls.dial(self._epsilon)
        calls.add(_explore, outputs, chances, epsilon, self._codes, codes)
        return codes

    def log_chances(self, outputs: Array, codes: Array) -> Array:
        epsilon, options = self._epsilon(), (outputs != _FORBIDDEN).sum(1)
        is_best = (codes == self._codes[outputs.argmax(1)]).all(1)
        with np.errstate(all="ignore"):  # a chance may be 0, and a mask may allow nothing
            logs: Array = np.log(epsilon / options + (1 - epsilon) * is_best)
        return logs


class Noisy(Chooser):
    def __init__(self, std: Varying) -> None:
        self._std = _live(std)

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        codes = rng.standard_normal(outputs.shape, np.float32)
        perturb(outputs, float(self._std()), codes)
        return codes

    def log_chances(self, outputs: Array, codes: Array) -> Array | None:
        return log_density(codes - outputs, np.log(std)) if (std := self._std()) else None


@kernel
def _squash(outputs: Array, noise: Array) -> None:
    """The noise becomes actions."""
    rows, size = noise.shape
    for row in range(rows):
        for k in range(size):
            std = math.exp(np.minimum(outputs[row, size + k], np.float32(MAX_LOG_STD)))
            noise[row, k] = math.tanh(outputs[row, k] + std * noise[row, k])


class Squashed(Chooser):
    """Its outputs are a Gaussian's means, and then the logarithms of its deviations."""

    is_stochastic = follows_normals = True
    EDGE = 1 - 1e-7

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs[:, : outputs.shape[1] // 2].tanh()

    def sample(self, outputs: Tensor, normals: Tensor) -> Tensor:
        mean, log_std = outputs.chunk(2, 1)
        return (mean + log_std.clamp(max=MAX_LOG_STD).exp() * normals).tanh()

    def score(self, outputs: Tensor, codes: Tensor) -> Tensor:
        (mean, log_std), inside = outputs.chunk(2, 1), codes.clamp(-self.EDGE, self.EDGE)
        log_std, low, high = log_std.clamp(MIN_LOG_STD, MAX_LOG_STD), 1 + inside, 1 - inside
        gaps = ((low / high).log() / 2 - mean) / log_std.exp()
        return -(gaps.square() / 2 + log_std + (low * high * math.sqrt(math.tau)).log()).sum(1)

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        codes = rng.standard_normal((len(outputs), outputs.shape[1] // 2), np.float32)
        _squash(outputs, codes)
        return codes

    def bind(self, calls: Calls, outputs: Array, rng: np.random.Generator) -> Array:
        codes = calls.draw(rng, np.zeros((len(outputs), outputs.shape[1] // 2), np.float32))
        calls.add(_squash, outputs, codes)
        return codes

    def log_chances(self, outputs: Array, codes: Array) -> Array:
        """In float64, which holds the steep density near a bound."""
        return self.score(torch.tensor(outputs).double(), torch.tensor(codes).double()).numpy()
