"""Exploration noise that decays to a floor."""

import numpy as np

from rlbuf.core.data import Array, State, kernel
from rlbuf.core.data.calls import Calls, needs

from .distributions import Chooser

OU_PULL = 0.15


@kernel
def perturb(codes: Array, sigma: float, noise: Array) -> None:
    """The noise becomes codes, which stay in [-1, 1]."""
    for row in range(noise.shape[0]):
        for k in range(noise.shape[1]):
            value = codes[row, k] + np.float32(sigma) * noise[row, k]
            noise[row, k] = -1 if value < -1 else 1 if value > 1 else value


@kernel
def _shrink(sigmas: Array, factor: float, floor: float) -> None:
    sigmas[0], sigmas[1] = max(sigmas[0] * factor, floor), sigmas[0]


def log_density(gaps: Array, log_std: Array) -> Array:
    """Of each row, under independent Gaussians with a mean of 0."""
    logs: Array = (-0.5 * (gaps / np.exp(log_std)) ** 2 - log_std - np.log(2 * np.pi) / 2).sum(1)
    return logs


class Noise(Chooser):
    """Gaussian, or an Ornstein-Uhlenbeck process for each env with the same long-run deviation."""

    def __init__(self, kind: str, sigma: float, decay: float, floor: float) -> None:
        self.kind, self.decay = kind, decay
        self.sigma, self.floor = sigma, min(floor, sigma)
        self._last_sigma = sigma
        self._drift: Array = np.zeros((0, 0), np.float32)

    def draw(self, codes: Array, rng: np.random.Generator) -> Array:
        """Each row is an env."""
        noise: Array = rng.standard_normal(codes.shape, np.float32)
        if self.kind == "ou":
            if self._drift.shape != codes.shape:
                self._drift = np.zeros(codes.shape, np.float32)
            kept = 1 - OU_PULL
            noise = self._drift = kept * self._drift + (1 - kept**2) ** 0.5 * noise
            noise = noise.copy()
        perturb(codes, float(self.sigma), noise)
        self._last_sigma = self.sigma
        self.shrink(len(codes))
        return noise

    def bind(self, calls: Calls, outputs: Array, rng: np.random.Generator) -> Array:
        needs(self.kind != "ou")
        self.sigma, rule = float(self.sigma), (self.decay, self.floor)
        codes, sigmas = (
            calls.draw(rng, np.zeros_like(outputs)),
            calls.cells(self, "sigma", "_last_sigma"),
        )
        calls.while_true(lambda: (self.decay, self.floor) == rule)
        calls.add(perturb, outputs, sigmas[0, ...], codes)
        calls.add(_shrink, sigmas, float(self.decay ** len(codes)), float(self.floor))
        return codes

    def log_chances(self, outputs: Array, codes: Array) -> Array | None:
        """The log-density of the latest noise. None, unless it is independent and above 0."""
        if self.kind == "ou" or not self._last_sigma:
            return None
        return log_density(codes - outputs, np.log(self._last_sigma))

    def shrink(self, steps: int) -> None:
        self.sigma = max(self.sigma * self.decay**steps, self.floor)

    def restart(self, ended: Array) -> None:
        """Forget the drift of the envs whose episodes ended."""
        if len(self._drift) == len(ended):
            self._drift[ended] = 0

    def state(self) -> State:
        return {"sigma": self.sigma, "drift": self._drift}

    def restore(self, state: State) -> None:
        self.sigma, self._drift = state["sigma"], state["drift"]
