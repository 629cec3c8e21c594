"""From a network's outputs to action codes. Only a draw is in numpy, whose generator makes it."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.core.data import Array, kernel
from rlbuf.core.data.calls import Calls, Unbound, needs
from rlbuf.core.errors import SpaceError

from ..compile.native import floats
from ..devices import as_tensors
from ..spaces.actions import Actions
from .masks import masked

_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


class Chooser:
    """This one takes the outputs themselves as the codes, and never explores."""

    is_stochastic = False
    """Whether its draws are what was learned, and not just a way to explore."""
    follows_normals = False
    """Whether it has `sample`."""

    def allowing(self, outputs: Tensor, mask: Tensor) -> Tensor:
        """Outputs by which nothing that the mask forbids is chosen."""
        problem = "to obey an action mask, act() must return softmax() or epsilon_greedy()"
        raise SpaceError(problem, ("env", "action_mask"))

    def mode(self, outputs: Tensor) -> Tensor:
        """The deterministic action."""
        return outputs

    def sample(self, outputs: Tensor, normals: Tensor) -> Tensor:
        """`draw` in torch, for exports: from a standard normal value for each column of a code."""
        raise NotImplementedError

    def score(self, outputs: Tensor, codes: Tensor) -> Tensor:
        """Each row's log-probability."""
        raise NotImplementedError("only softmax() and squashed_gaussian() have a log_prob")

    def probs(self, outputs: Tensor) -> Tensor:
        """The chance of each of the outputs' columns."""
        raise NotImplementedError("only softmax() and epsilon_greedy() have probs")

    def entropy(self, outputs: Tensor) -> Tensor:
        """Each row's entropy."""
        raise NotImplementedError("only softmax() has an entropy")

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        return outputs

    def bind(self, calls: Calls, outputs: Array, rng: np.random.Generator) -> Array:
        """`draw`, on the outputs in this array. Gives that of the codes."""
        raise Unbound

    def log_chances(self, outputs: Array, codes: Array) -> Array | None:
        """Of drawing these codes, or None if unknown."""
        return None


class Distribution(Chooser, nn.Module):
    """Turns `inputs` network outputs into `size` columns of a code. It may have weights."""

    is_stochastic = True
    per_column = 1

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.inputs = size, size * self.per_column

    def allowing(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return masked(outputs, mask)

    @torch.no_grad()
    def log_chances(self, outputs: Array, codes: Array) -> Array:
        """`score`, for arrays."""
        device = next(self.parameters(), torch.empty(0)).device
        return self.score(*as_tensors((outputs, codes), device)).cpu().numpy()


@kernel
def _pick(logits: Array, uniforms: Array, codes: Array) -> None:
    """The largest of each choice's logits, under Gumbel's noise."""
    count = logits.shape[1] // codes.shape[1]
    for row in range(len(codes)):
        for choice in range(codes.shape[1]):
            best, most = 0, -math.inf
            for at in range(count):
                place = choice * count + at
                score = logits[row, place] - math.log(-math.log(1 - uniforms[row, place]))
                best, most = (at, score) if score > most else (best, most)
            codes[row, choice] = best


class Categorical(Distribution):
    """`size` independent choices, each among `count`."""

    follows_normals = True

    def __init__(self, count: int, size: int = 1) -> None:
        super().__init__(size)
        self.count, self.inputs = count, count * size

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        codes = np.empty((len(outputs), self.size), np.float32)
        _pick(np.ascontiguousarray(outputs), rng.random(outputs.shape), codes)
        return codes

    def bind(self, calls: Calls, outputs: Array, rng: np.random.Generator) -> Array:
        codes = np.zeros((len(outputs), self.size), np.float32)
        calls.add(_pick, outputs, calls.draw(rng, np.zeros(outputs.shape)), codes)
        return codes

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.reshape(-1, self.size, self.count).argmax(2).float()

    def sample(self, outputs: Tensor, normals: Tensor) -> Tensor:
        sums = outputs.reshape(-1, self.size, self.count).softmax(2).cumsum(2)
        share = ((1 + torch.erf(normals / math.sqrt(2))) / 2).clamp(1e-6, 1 - 1e-6)
        return (sums < share[:, :, None] * sums[:, :, -1:]).float().sum(2)

    def _log_chances(self, outputs: Tensor) -> Tensor:
        # With the choices first, torch's softmax vectorises across the batch.
        return outputs.reshape(-1, self.count).T.log_softmax(0)

    def score(self, outputs: Tensor, codes: Tensor) -> Tensor:
        chosen = self._log_chances(outputs).gather(0, codes.long().reshape(1, -1))
        return chosen.view(-1) if self.size == 1 else chosen.view(-1, self.size).sum(1)

    def probs(self, outputs: Tensor) -> Tensor:
        return outputs.reshape(-1, self.count).softmax(1).view(-1, self.inputs)

    def entropy(self, outputs: Tensor) -> Tensor:
        logs = self._log_chances(outputs)
        return -(logs.exp() * logs).sum(0).view(-1, self.size).sum(1)


@kernel
def _spread(means: Array, log_std: int, noise: Array) -> None:
    for column in range(min(means.shape[1], noise.shape[1])):
        std = math.exp(floats(log_std)[column])
        for row in range(len(noise)):
            noise[row, column] = means[row, column] + std * noise[row, column]


class Gaussian(Distribution):
    """The network gives the means; the deviations are parameters of their own."""

    follows_normals = True

    def __init__(self, size: int, std: float) -> None:
        super().__init__(size)
        self.log_std = nn.Parameter(torch.full((size,), math.log(std), dtype=torch.float32))

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        codes = rng.standard_normal((len(outputs), self.size), np.float32)
        log_std: Tensor = self._parameters["log_std"]  # type: ignore[assignment]
        log_std = log_std if log_std.is_cpu else log_std.cpu()
        _spread(outputs, log_std.data_ptr(), codes)
        return codes

    def bind(self, calls: Calls, outputs: Array, rng: np.random.Generator) -> Array:
        needs(type(self) is Gaussian)
        codes, address = calls.draw(rng, np.zeros_like(outputs)), self.log_std.data_ptr()
        calls.while_true(lambda: self.log_std.data_ptr() == address)
        calls.add(_spread, outputs, address, codes)
        return codes

    def sample(self, outputs: Tensor, normals: Tensor) -> Tensor:
        return self.mode(outputs) + self.log_std.exp() * normals

    def score(self, outputs: Tensor, codes: Tensor) -> Tensor:
        log_std = self.log_std
        distance = ((codes - outputs) / log_std.exp()).square().sum(1)
        return -0.5 * distance - (log_std.sum() + self.size * _LOG_ROOT_TAU)

    def entropy(self, outputs: Tensor) -> Tensor:
        return (self.log_std.sum() + self.size * (_LOG_ROOT_TAU + 0.5)).expand(len(outputs))


class TanhGaussian(Gaussian):
    """Its means are squashed into the bounds, as a deterministic actor's outputs are."""

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        return super().draw(np.tanh(outputs), rng)

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.tanh()

    def score(self, outputs: Tensor, codes: Tensor) -> Tensor:
        return super().score(outputs.tanh(), codes)


class Beta(Distribution):
    """Beta distributions stretched over [-1, 1]. Both shapes are above 1, so each has one peak."""

    per_column = 2
    EDGE = 1 - 1e-6
    MAX_LOG_SHAPE = 7.0  # beyond this, float32 cannot tell the log-gamma terms apart

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        shapes = 1 + np.exp(np.minimum(outputs, self.MAX_LOG_SHAPE))
        shares = rng.beta(shapes[:, : self.size], shapes[:, self.size :])
        codes: Array = np.clip(2 * shares - 1, -self.EDGE, self.EDGE).astype(np.float32)
        return codes

    def mode(self, outputs: Tensor) -> Tensor:
        a, b = (1 + outputs.clamp(max=self.MAX_LOG_SHAPE).exp()).chunk(2, 1)
        return ((a - b) / (a + b)).clamp(-self.EDGE, self.EDGE)

    def _shapes(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        a, b = (1 + outputs.clamp(max=self.MAX_LOG_SHAPE).exp()).chunk(2, 1)
        return a, b, a.lgamma() + b.lgamma() - (a + b).lgamma() + math.log(2)

    def score(self, outputs: Tensor, codes: Tensor) -> Tensor:
        a, b, log_norm = self._shapes(outputs)
        low, high = ((1 + codes) / 2).log(), ((1 - codes) / 2).log()
        return ((a - 1) * low + (b - 1) * high - log_norm).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        a, b, log_norm = self._shapes(outputs)
        spread = (a + b - 2) * (a + b).digamma() - (a - 1) * a.digamma() - (b - 1) * b.digamma()
        return (log_norm + spread).sum(1)


class VonMises(Distribution):
    """Angles, for which -1 and 1 are the same point. The network gives a vector for each.

    The vector's direction is the mean and its length the concentration. A policy can therefore turn
    through the seam smoothly, where a Beta or a Gaussian would have to learn a jump.
    """

    per_column = 2
    GAIN = 4.0  # so that outputs of a usual size are sharp to a fraction of a radian

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        x, y = outputs[:, : self.size], outputs[:, self.size :]
        angles = rng.vonmises(np.arctan2(y, x), self.GAIN * np.sqrt(x * x + y * y))
        codes: Array = (angles / np.pi).astype(np.float32)
        return codes

    def mode(self, outputs: Tensor) -> Tensor:
        return torch.atan2(outputs[:, self.size :], outputs[:, : self.size]) / math.pi

    def _vectors(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x, y = (self.GAIN * outputs).chunk(2, 1)
        length = (x * x + y * y + 1e-12).sqrt()
        return x, y, length, (2 * torch.special.i0e(length)).log() + length

    def score(self, outputs: Tensor, codes: Tensor) -> Tensor:
        x, y, _, log_norm = self._vectors(outputs)
        angles = codes * math.pi
        return (x * angles.cos() + y * angles.sin() - log_norm).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        _, _, length, log_norm = self._vectors(outputs)
        alignment: Tensor = torch.special.i1e(length) / torch.special.i0e(length)
        return (log_norm - length * alignment).sum(1)


class Product(Distribution):
    """Independent distributions side by side."""

    def __init__(self, parts: Sequence[Distribution]) -> None:
        super().__init__(0)
        self.parts = nn.ModuleList(parts)
        self.follows_normals = all(part.follows_normals for part in parts)
        self._spans = []
        for part in parts:
            inputs, size = self.inputs + part.inputs, self.size + part.size
            self._spans.append((part, slice(self.inputs, inputs), slice(self.size, size)))
            self.inputs, self.size = inputs, size

    def draw(self, outputs: Array, rng: np.random.Generator) -> Array:
        return np.concatenate([part.draw(outputs[:, i], rng) for part, i, _ in self._spans], 1)

    def mode(self, outputs: Tensor) -> Tensor:
        return torch.cat([part.mode(outputs[:, i]) for part, i, _ in self._spans], 1)

    def sample(self, outputs: Tensor, normals: Tensor) -> Tensor:
        return torch.cat([p.sample(outputs[:, i], normals[:, c]) for p, i, c in self._spans], 1)

    def score(self, outputs: Tensor, codes: Tensor) -> Tensor:
        scores = [part.score(outputs[:, i], codes[:, c]) for part, i, c in self._spans]
        return torch.stack(scores).sum(0)

    def probs(self, outputs: Tensor) -> Tensor:
        return torch.cat([part.probs(outputs[:, i]) for part, i, _ in self._spans], 1)

    def entropy(self, outputs: Tensor) -> Tensor:
        return torch.stack([part.entropy(outputs[:, i]) for part, i, _ in self._spans]).sum(0)


def _joined(parts: Sequence[Distribution], choices: Sequence[int]) -> Distribution:
    """The continuous parts, and then these choices."""
    parts = [*parts, *(Categorical(n, len(list(run))) for n, run in itertools.groupby(choices))]
    return parts[0] if len(parts) == 1 else Product(parts)


@functools.cache
def categorical(choices: tuple[int, ...]) -> Distribution:
    return _joined([], choices)


def _mark_angles(actions: Actions, angles: Sequence[int]) -> list[bool]:
    """Whether each continuous column is an angle."""
    if not angles:
        return [False] * actions.continuous
    shape = actions.space.shape or (1,)
    if actions.choices or actions.space.shape is None or max(angles) >= shape[0]:
        raise SpaceError(
            f"angles must be indices along the first axis of a Box of continuous actions, "
            f"but it is {list(angles)} and the action space is {actions.space}"
        )
    actions.require_bounds("an angle")
    return [column // math.prod(shape[1:]) in angles for column in range(actions.continuous)]


def distribution_for(
    actions: Actions, continuous: str, std: float, angles: Sequence[int] = ()
) -> Distribution:
    if continuous != "gaussian":
        actions.require_bounds(f"a {continuous.replace('beta', 'Beta')} policy")
    gaussian = TanhGaussian if continuous == "tanh" else Gaussian
    runs = [(key, len(list(run))) for key, run in itertools.groupby(_mark_angles(actions, angles))]
    amounts = Beta if continuous == "beta" else functools.partial(gaussian, std=std)
    parts = [VonMises(size) if is_angle else amounts(size) for is_angle, size in runs]
    return _joined(parts, actions.choices)
