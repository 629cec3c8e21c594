"""A market in which workers name their price for a task, and a manager hires the best value."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlbuf.core.data import Array, Nested, State

from . import settings
from .array_env import ArrayVectorEnv, Baseline
from .rounds import RoundsEnv

PRESETS: dict[str, dict[str, object]] = {
    "market": {"tasks": 20, "skills": 3, "payoff": [0.4, 2.0], "rivals": None},
    "duel": {"tasks": 1, "skills": 0, "payoff": [0.2, 1.0], "rivals": 1},
}
LEARNER = {"abilities": 0.7, "cost": 0.05}
_COVERED, _ROUNDING = 1e-9, 1 + 1e-6
_SEARCH_TASKS, _SEARCH_PRICES = 20_000, 101


def settle(payoff: Array, needs: Array, abilities: Array, prices: Array, order: Array) -> Array:
    """Who is hired for a task that goes ahead, as (tasks, workers) booleans.

    The manager keeps hiring whoever covers the most of what is still needed for the price; `order`
    breaks ties, highest first. A task is dropped if it stays uncovered or costs more than it pays.
    """
    tasks, needs = np.arange(len(payoff)), needs.astype(np.float64)
    hired = np.zeros(prices.shape, bool)
    for _ in range(len(abilities)):
        value = np.minimum(abilities, needs[:, None]).sum(2)
        useful = (value > _COVERED) & ~hired
        worth = np.where(useful, value / np.maximum(prices, 1e-30), -1)
        best = np.where(worth == worth.max(1, keepdims=True), order, -1).argmax(1)
        hires = useful[tasks, best]
        if not hires.any():
            break
        hired[tasks, best] |= hires
        needs = np.maximum(needs - hires[:, None] * abilities[best], 0)
    goes_ahead = (needs.sum(1) <= _COVERED) & ((prices * hired).sum(1) <= payoff * _ROUNDING)
    result: Array = hired & goes_ahead[:, None]
    return result


class TaskMarket(RoundsEnv):
    """The observation is a task's payoff and its need of each skill; the action is a price.

    With no skills, any one worker can do a task. `learners` is a count or a list of
    `{abilities, cost}`. A rival may also have a `price`, or a `share` of the payoff to ask for:
    one number, or [least, most] to draw from. It never asks for less than its cost.
    """

    summary = "Name your price for a task, against rivals."

    def __init__(
        self,
        preset: str = "market",
        tasks: int | None = None,
        skills: int | None = None,
        payoff: Sequence[float] | None = None,
        learners: int | Sequence[Mapping[str, object]] | None = None,
        rivals: int | Sequence[Mapping[str, object]] | None = None,
        render_mode: None = None,
    ) -> None:
        given = {"tasks": tasks, "skills": skills, "payoff": payoff, "rivals": rivals}
        defaults = PRESETS[settings.one_of("preset", preset, PRESETS)]
        chosen = defaults | {name: value for name, value in given.items() if value is not None}
        self.rounds = settings.whole("tasks", chosen["tasks"], 1, 100_000)
        self.skills = settings.whole("skills", chosen["skills"], 0, 1000)
        self.payoff = settings.interval("payoff", chosen["payoff"], 0, 1e6)
        if chosen["rivals"] is None:  # one specialist for each skill
            experts = (0.2 + 0.8 * np.eye(self.skills)).tolist()
            chosen["rivals"] = [{"abilities": row, "share": [0.1, 0.4]} for row in experts] or 1

        usual = LEARNER if preset == "market" else {}
        own = self._workers("learners", 1 if learners is None else learners, 1, tuple(LEARNER))
        others = self._workers("rivals", chosen["rivals"], 0, (*LEARNER, "price", "share"))
        self.seats, workers = len(own), {at: usual | own[at] for at in own} | others
        self.abilities = np.array([self._abilities(*worker) for worker in workers.items()])
        costs = [settings.number(f"{at}.cost", w.get("cost", 0), 0, 1) for at, w in workers.items()]
        self.costs = np.array(costs)
        self._asks = np.array([_ask(*rival) for rival in others.items()]).reshape(-1, 2)
        self._asks_share = np.array(["price" not in rival for rival in others.values()], bool)

        high = np.array([self.payoff[1] or 1] + [1] * self.skills, np.float32)
        task, price = gym.spaces.Box(0 * high, high), gym.spaces.Box(0, 1, (1,), np.float32)
        self.observation_space, self.action_space = (
            space if self.seats == 1 else gym.spaces.Tuple([space] * self.seats)
            for space in (task, price)
        )

    def _workers(self, name: str, value: Any, least: int, keys: Sequence[str]) -> dict[str, State]:
        """Each under the name that its errors go by."""
        if not isinstance(value, list | tuple):
            value = [{}] * settings.whole(name, value, least, 100)
        if not least <= len(value) <= 100 or not all(isinstance(w, Mapping) for w in value):
            raise settings.refusal(name, f"must be a count, or a list of {least} to 100 mappings")
        workers = {f"{name}[{index}]": dict(worker) for index, worker in enumerate(value)}
        for at, worker in workers.items():
            for key in worker:
                settings.one_of(f"{at}'s keys", key, keys)
            if not self.skills and "abilities" in worker:
                raise settings.refusal(f"{at}.abilities", "needs skills above 0")
        return workers

    def _abilities(self, at: str, worker: State) -> Array:
        able = worker.get("abilities", 1) if self.skills else 1
        return settings.numbers(f"{at}.abilities", able, self.skills or 1, 0, 1e6)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Uniform numbers: for the payoff, each need, each rival's ask and each tie-break."""
        return rng.random((count, 1 + self.skills + len(self._asks) + len(self.costs)))

    def _tasks(self, situations: Array) -> Array:
        tasks = situations[:, : 1 + self.skills].astype(np.float32)
        tasks[:, 0] = self.payoff[0] + (self.payoff[1] - self.payoff[0]) * situations[:, 0]
        return tasks

    def observe(self, situations: Array) -> Nested:
        seen = tuple(self._tasks(situations) for _ in range(self.seats))
        return seen if self.seats > 1 else seen[0]

    def pay(self, situations: Array, actions: Nested) -> Array:
        tasks, seats = self._tasks(situations), self.seats
        draws, order = np.split(situations[:, 1 + self.skills :], [len(self._asks)], axis=1)
        asks = self._asks[:, 0] + (self._asks[:, 1] - self._asks[:, 0]) * draws
        asks = np.clip(np.where(self._asks_share, asks * tasks[:, :1], asks), self.costs[seats:], 1)
        # All in the actions' precision, so that equal prices are a tie.
        offers = np.concatenate([*(actions if seats > 1 else [actions]), asks], 1, dtype=np.float32)
        prices = offers.astype(np.float64)
        needs = tasks[:, 1:] if self.skills else np.ones((len(tasks), 1))
        hired = settle(tasks[:, 0], needs, self.abilities, prices, order)
        return np.where(hired, prices - self.costs, 0.0)[:, :seats]

    @functools.cached_property
    def best_constant_price(self) -> float:
        """Found by trying each hundredth on tasks of its own, which no episode shares."""
        situations = self.draw(np.random.default_rng([0, 1, 2]), _SEARCH_TASKS)
        prices = np.linspace(0, 1, _SEARCH_PRICES)
        earned = [self.pay(situations, np.full((_SEARCH_TASKS, 1), x)).sum() for x in prices]
        return float(prices[np.argmax(earned)])

    def baselines(self) -> dict[str, Baseline]:
        if self.seats > 1:
            return {"random": lambda obs, rng: tuple(_random(seen, rng) for seen in obs)}
        policies: dict[str, Baseline] = {
            "random": _random,
            "best_constant": lambda obs, rng: np.full(
                (len(obs), 1), self.best_constant_price, np.float32
            ),
        }
        # A share s of the payoff is then hired with chance 1 - s, and s (1 - s) peaks at a half.
        is_duel = self._asks.tolist() == [[0, 1]] and self._asks_share.all() and not self.skills
        if is_duel and not self.costs.any() and self.payoff[1] <= 1:
            policies["best_demand"] = lambda obs, rng: obs / 2
        return policies


def _ask(at: str, rival: State) -> Array:
    if "price" in rival and "share" in rival:
        raise settings.refusal(at, "takes a price or a share, not both")
    key = "price" if "price" in rival else "share"
    return settings.interval(f"{at}.{key}", rival.get(key, [0, 1]), 0, 1)


def _random(obs: Array, rng: np.random.Generator) -> Array:
    return rng.random((len(obs), 1), np.float32)


class VectorTaskMarket(ArrayVectorEnv):
    single = TaskMarket
