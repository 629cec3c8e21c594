"""Compiled twins of gymnasium's classic control envs. A seed gives the original's first state.

The equations are those of Barto, Sutton and Anderson (1983) for the cart and pole, of Sutton and
Barto (1998) for the acrobot, and of Moore (1990) for the car.
"""

import math

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator

from rlbuf.core.data import Array

from ..compiled.env import CompiledEnv
from . import settings

Outcome = tuple[float, bool]
Four = tuple[float, float, float, float]
_TRACK, _LEAN = 2.4, math.radians(12)
_SPINS = 4 * math.pi, 9 * math.pi
_LEFT, _RIGHT, _FASTEST = -1.2, 0.6, 0.07


def _box(*high: float) -> Box:
    return Box(-np.array(high, "f"), np.array(high, "f"))


def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)


def _angle(value: float) -> float:
    return value - math.tau * math.floor(value / math.tau + 0.5)


def _near_rest(rng: Generator, spread: float) -> Four:
    a, b = -spread, spread
    return rng.uniform(a, b), rng.uniform(a, b), rng.uniform(a, b), rng.uniform(a, b)


def _itself(state: Array) -> Array:
    return state


def _push_cart(state: Array, action: int, sutton_barto_reward: bool) -> Outcome:
    """A cart of 1 kg, a pole of 0.1 kg and 1 m, and a push of 10 N for 0.02 s."""
    speed, angle, spin = state[1], state[2], state[3]
    sin, cos, share = math.sin(angle), math.cos(angle), 0.1 / 1.1
    push = (20 * action - 10) / 1.1 + 0.5 * share * spin * spin * sin
    turning = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - share * cos * cos))
    state[0] += 0.02 * speed
    state[1] += 0.02 * (push - 0.5 * share * turning * cos)
    state[2] += 0.02 * spin
    state[3] += 0.02 * turning
    fell = abs(state[0]) > _TRACK or abs(state[2]) > _LEAN
    return (0.0 - fell if sutton_barto_reward else 1.0), fell


class CartPole(CompiledEnv):
    summary = "A compiled twin of CartPole-v1."

    def __init__(self, sutton_barto_reward: bool = False, render_mode: None = None) -> None:
        super().__init__(
            _near_rest, _push_cart, _itself, action_space=Discrete(2),
            observation_space=_box(2 * _TRACK, np.inf, 2 * _LEAN, np.inf),
            parameters={"spread": 0.05, "sutton_barto_reward": sutton_barto_reward},
        )  # fmt: skip


def _any_swing(rng: Generator) -> tuple[float, float]:
    return rng.uniform(-math.pi, math.pi), rng.uniform(-1.0, 1.0)


def _swing(state: Array, action: Array, g: float) -> Outcome:
    angle, spin, torque = state[0], state[1], _within(action[0], 2.0)
    state[1] = _within(spin + 0.05 * (1.5 * g * math.sin(angle) + 3 * torque), 8.0)
    state[0] += 0.05 * state[1]
    return -(_angle(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2), False


def _see_pendulum(state: Array) -> tuple[float, float, float]:
    return math.cos(state[0]), math.sin(state[0]), state[1]


class Pendulum(CompiledEnv):
    summary = "A compiled twin of Pendulum-v1."

    def __init__(self, g: float = 10.0, render_mode: None = None) -> None:
        super().__init__(
            _any_swing, _swing, _see_pendulum, action_space=_box(2),
            observation_space=_box(1, 1, 8), parameters={"g": settings.number("g", g, -1e6, 1e6)},
        )  # fmt: skip


def _moved(state: Four, rates: Four, time: float) -> Four:
    (a, b, c, d), (e, f, g, h) = state, rates
    return a + time * e, b + time * f, c + time * g, d + time * h


def _link_rates(state: Four, torque: float) -> Four:
    """Two links of 1 kg and 1 m, each with its mass at the middle and a moment of inertia of 1."""
    upper, lower, upper_spin, lower_spin = state
    sin, cos = math.sin(lower), math.cos(lower)
    whole, coupling, sag = 3.5 + cos, 1.25 + cos / 2, 4.9 * math.sin(upper + lower)
    load = 14.7 * math.sin(upper) + sag - sin * lower_spin * (lower_spin / 2 + upper_spin)
    drive = torque + coupling / whole * load - sin * upper_spin**2 / 2 - sag
    bending = drive / (1.25 - coupling**2 / whole)
    return upper_spin, lower_spin, -(coupling * bending + load) / whole, bending


def _bend(state: Array, action: int) -> Outcome:
    """One step of Runge and Kutta's rule, over 0.2 s."""
    end = start = rates = state[0], state[1], state[2], state[3]
    for ahead, weight in (0.0, 1 / 6), (0.1, 1 / 3), (0.1, 1 / 3), (0.2, 1 / 6):
        rates = _link_rates(_moved(start, rates, ahead), action - 1.0)
        end = _moved(end, rates, 0.2 * weight)
    state[0], state[1] = _angle(end[0]), _angle(end[1])
    state[2], state[3] = _within(end[2], _SPINS[0]), _within(end[3], _SPINS[1])
    is_up = math.cos(state[0]) + math.cos(state[0] + state[1]) < -1
    return is_up - 1.0, is_up


def _see_links(state: Array) -> tuple[float, ...]:
    a, b = state[0], state[1]
    return math.cos(a), math.sin(a), math.cos(b), math.sin(b), state[2], state[3]


class Acrobot(CompiledEnv):
    summary = "A compiled twin of Acrobot-v1."

    def __init__(self, render_mode: None = None) -> None:
        super().__init__(
            _near_rest, _bend, _see_links, action_space=Discrete(3),
            observation_space=_box(1, 1, 1, 1, *_SPINS), parameters={"spread": 0.1},
        )  # fmt: skip


def _in_the_valley(rng: Generator) -> tuple[float, float]:
    return rng.uniform(-0.6, -0.4), 0.0


def _roll(state: Array, push: float, goal: float, goal_velocity: float) -> bool:
    speed = _within(state[1] + push - 0.0025 * math.cos(3 * state[0]), _FASTEST)
    state[0] = min(max(state[0] + speed, _LEFT), _RIGHT)
    state[1] = max(speed, 0.0) if state[0] == _LEFT else speed
    return bool(state[0] >= goal and state[1] >= goal_velocity)


def _drive(state: Array, action: int, goal_velocity: float) -> Outcome:
    return -1.0, _roll(state, 0.001 * (action - 1), 0.5, goal_velocity)


def _drive_gently(state: Array, action: Array, goal_velocity: float) -> Outcome:
    is_there = _roll(state, 0.0015 * _within(action[0], 1.0), 0.45, goal_velocity)
    return 100.0 * is_there - 0.1 * action[0] ** 2, is_there


class MountainCar(CompiledEnv):
    summary = "A compiled twin of MountainCar-v0."
    _is_continuous = False

    def __init__(self, goal_velocity: float = 0.0, render_mode: None = None) -> None:
        super().__init__(
            _in_the_valley, _drive_gently if self._is_continuous else _drive, _itself,
            action_space=_box(1) if self._is_continuous else Discrete(3),
            observation_space=Box(*np.array([[_LEFT, -_FASTEST], [_RIGHT, _FASTEST]], "f")),
            parameters={"goal_velocity": settings.number("goal_velocity", goal_velocity, -1, 1)},
        )  # fmt: skip


class MountainCarContinuous(MountainCar):
    summary = "A compiled twin of MountainCarContinuous-v0."
    _is_continuous = True
