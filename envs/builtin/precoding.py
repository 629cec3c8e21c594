"""Downlink precoding: a base station with many antennas serves several users at once."""

import gymnasium as gym
import numpy as np

from rlbuf.core.data import Array

from . import settings
from .array_env import ArrayVectorEnv, Baseline
from .rounds import RoundsEnv

MAX_MAGNITUDE = 10.0  # the bound of the space; a unit-power channel passes it with chance e^-100
LEAST_RATE = 1e-6  # keeps the log of a starved user's rate finite


def to_complex(obs: Array) -> Array:
    """(rows, 2, antennas, users) magnitudes and phases to a complex (rows, antennas, users)."""
    values: Array = obs[:, 0] * (np.cos(obs[:, 1]) + 1j * np.sin(obs[:, 1]))
    return values


def to_action(precoder: Array) -> Array:
    amplitude = np.abs(precoder)
    amplitude /= np.maximum(amplitude.max((1, 2), keepdims=True), 1e-30)
    phase = np.angle(precoder) / (2 * np.pi) + 0.5
    return np.stack([amplitude, phase], 1).astype(np.float32).clip(0, 1)


def rates(channel: Array, action: Array, snr: float) -> Array:
    """Each user's log2(1 + SINR), as (rows, users). The noise has power 1 / snr."""
    amplitude = action[:, 0].astype(np.float64)
    power = np.square(amplitude).sum((1, 2), keepdims=True)
    amplitude /= np.sqrt(np.where(power > 0, power, 1))
    phase = (2 * action[:, 1] - 1) * np.pi
    precoder = amplitude * np.cos(phase) + 1j * (amplitude * np.sin(phase))
    heard = channel.conj().swapaxes(1, 2) @ precoder  # [k, j]: stream j at user k
    received = np.square(heard.real) + np.square(heard.imag)
    wanted = received.diagonal(axis1=1, axis2=2)
    result: Array = np.log2(1 + wanted / (received.sum(2) - wanted + 1 / snr))
    return result


class Precoding(RoundsEnv):
    """The observation is the channel's magnitude and phase (radians), each (antennas, users).

    The action gives the precoder's amplitudes and phases in [0, 1], which stands for -pi to pi. It
    is scaled to unit total power. The channel is drawn again at every step.
    """

    summary = "Aim a base station's antennas at its users."

    def __init__(
        self,
        antennas: int = 32,
        users: int = 4,
        snr_db: float = 10.0,
        channel: str = "rayleigh",
        k_factor: float | None = None,
        reward: str = "sum_rate",
        mismatch: float = 0.0,
        steps: int = 20,
        render_mode: None = None,
    ) -> None:
        self.antennas = settings.whole("antennas", antennas, 1, 4096)
        self.users = settings.whole("users", users, 1, 256)
        self.snr = 10 ** (settings.number("snr_db", snr_db, -100, 100) / 10)
        self.k_factor = 0.0
        if settings.one_of("channel", channel, ("rayleigh", "rician")) == "rician":
            self.k_factor = settings.number("k_factor", 3 if k_factor is None else k_factor, 0, 1e9)
        elif k_factor is not None:
            raise settings.refusal("k_factor", "applies only to channel: rician")
        self.fair = settings.one_of("reward", reward, ("sum_rate", "fairness")) == "fairness"
        self.mismatch = settings.number("mismatch", mismatch, 0, 1)
        self.rounds = settings.whole("steps", steps, 1, 10_000)

        shape = (2, self.antennas, self.users)
        ends = np.array([(0, -np.pi), (MAX_MAGNITUDE, np.pi)], np.float32)[..., None, None]
        self.observation_space = gym.spaces.Box(*np.tile(ends, shape[1:]))
        self.action_space = gym.spaces.Box(0, 1, shape, np.float32)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """(count, 1 or 2, antennas, users): the true channel first, and the observed one last."""

        def scattered() -> Array:
            parts = rng.standard_normal((count, self.antennas, 2 * self.users), np.float32)
            gains: Array = (parts * 0.5**0.5).view(np.complex64)
            return gains

        channel = scattered()
        if self.k_factor:
            # A line of antennas half a wavelength apart. Users keep their bearings for an episode.
            sines = np.sin(rng.uniform(-np.pi / 2, np.pi / 2, self.users))
            direct = np.exp(1j * np.pi * np.arange(self.antennas)[:, None] * sines)
            channel = (self.k_factor**0.5 * direct + channel) / (self.k_factor + 1) ** 0.5
        if not self.mismatch:
            return channel[:, None].astype(np.complex64)
        observed = (1 - self.mismatch) ** 0.5 * channel + self.mismatch**0.5 * scattered()
        return np.stack([channel, observed], 1).astype(np.complex64)

    def observe(self, situations: Array) -> Array:
        observed = situations[:, -1]
        return np.stack([np.minimum(np.abs(observed), MAX_MAGNITUDE), np.angle(observed)], 1)

    def pay(self, situations: Array, actions: Array) -> Array:
        each = rates(situations[:, 0], actions, self.snr)
        total: Array = (np.log(np.maximum(each, LEAST_RATE)) if self.fair else each).sum(1)
        return total[:, None]

    def baselines(self) -> dict[str, Baseline]:
        """They know what the agent knows: the observed channel."""

        def regularized(obs: Array, rng: np.random.Generator) -> Array:
            """Peel et al. (2005). What the estimate misses of the channel counts as more noise."""
            seen = to_complex(obs).astype(complex)
            noise = (1 / self.snr + self.mismatch) / max(1 - self.mismatch, 1e-9)
            gram = seen.conj().swapaxes(1, 2) @ seen + self.users * noise * np.eye(self.users)
            return to_action(seen @ np.linalg.inv(gram))

        return {
            "random": lambda obs, rng: rng.random(obs.shape, np.float32),
            "maximum_ratio": lambda obs, rng: to_action(to_complex(obs)),
            "zero_forcing": lambda obs, rng: to_action(
                np.linalg.pinv(to_complex(obs).astype(complex).conj().swapaxes(1, 2))
            ),
            "regularized_zero_forcing": regularized,
        }


class VectorPrecoding(ArrayVectorEnv):
    single = Precoding
