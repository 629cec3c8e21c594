"""A market in which workers name their price for a task, and a manager hires the best value."""

import functools
from collections.abc import Mapping, Sequence
from typing import TypedDict

import gymnasium as gym
import numpy as np

from rlbuf.core.data import Array, Nested
from rlbuf.core.errors import EnvError

from . import settings
from .array_env import ArrayVectorEnv, Baseline
from .rounds import RoundsEnv

PRESETS: dict[str, dict[str, object]] = {
    "market": {
        "tasks": 20,
        "skills": 3,
        "payoff": [0.4, 2.0],
        "learners": 1,
        "rivals": None,
    },
    "duel": {"tasks": 1, "skills": 0, "payoff": [0.2, 1.0], "learners": 1, "rivals": [{}]},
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


class _Worker(TypedDict):
    abilities: Array
    cost: float
    ask: Array
    is_share: bool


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
        given: dict[str, object] = {"tasks": tasks, "skills": skills, "payoff": payoff}
        given |= {"learners": learners, "rivals": rivals}
        defaults = PRESETS[settings.one_of("preset", preset, PRESETS)]
        chosen = defaults | {name: value for name, value in given.items() if value is not None}
        self.rounds = settings.whole("tasks", chosen["tasks"], 1, 100_000)
        self.skills = settings.whole("skills", chosen["skills"], 0, 1000)
        self.payoff = settings.interval("payoff", chosen["payoff"], 0, 1e6)
        if chosen["rivals"] is None:  # one specialist for each skill
            experts = (0.2 + 0.8 * np.eye(self.skills)).tolist()
            chosen["rivals"] = [{"abilities": row, "share": [0.1, 0.4]} for row in experts] or 1

        usual = LEARNER if preset == "market" else {}
        with settings.parts_of("learners"):
            own = self._workers("learners", chosen["learners"], 1, usual)
        with settings.parts_of("rivals"):
            others = self._workers("rivals", chosen["rivals"], 0, {})
        self.seats = len(own)
        self.abilities = np.array([worker["abilities"] for worker in own + others])
        self.costs = np.array([worker["cost"] for worker in own + others])
        self._asks = np.array([worker["ask"] for worker in others]).reshape(-1, 2)
        self._asks_share = np.array([worker["is_share"] for worker in others], bool)

        high = np.array([self.payoff[1] or 1] + [1] * self.skills, np.float32)
        task, price = gym.spaces.Box(0 * high, high), gym.spaces.Box(0, 1, (1,), np.float32)
        self.observation_space, self.action_space = (
            space if self.seats == 1 else gym.spaces.Tuple([space] * self.seats)
            for space in (task, price)
        )

    def _workers(
        self, name: str, value: object, least: int, usual: Mapping[str, object]
    ) -> list[_Worker]:
        listed: Sequence[Mapping[str, object]]
        if isinstance(value, list | tuple):
            listed = value
        else:
            listed = [{}] * settings.whole(name, value, least, 100)
        if not least <= len(listed) <= 100 or not all(isinstance(w, Mapping) for w in listed):
            raise EnvError(f"{name} must be a count, or a list of {least} to 100 mappings")
        keys = (
            ("abilities", "cost", "price", "share") if name == "rivals" else ("abilities", "cost")
        )
        workers: list[_Worker] = []
        for index, given in enumerate(listed):
            at, worker = f"{name}[{index}]", {**usual, **given}
            for key in worker:
                settings.one_of(f"a key of {at}", key, keys)
            if "price" in worker and "share" in worker:
                raise EnvError(f"{at} takes a price or a share, not both")
            if not self.skills and "abilities" in given:
                raise EnvError(f"{at}.abilities needs skills above 0")
            able = worker.get("abilities", 1) if self.skills else 1
            ask = "price" if "price" in worker else "share"
            workers.append({
                "abilities": settings.numbers(f"{at}.abilities", able, self.skills or 1, 0, 1e6),
                "cost": settings.number(f"{at}.cost", worker.get("cost", 0), 0, 1),
                "ask": settings.interval(f"{at}.{ask}", worker.get(ask, [0, 1]), 0, 1),
                "is_share": ask == "share",
            })  # fmt: skip
        return workers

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
        return float(max(
            np.linspace(0, 1, _SEARCH_PRICES),
            key=lambda price: self.pay(situations, np.full((_SEARCH_TASKS, 1), price)).sum(),
        ))  # fmt: skip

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


def _random(obs: Array, rng: np.random.Generator) -> Array:
    return rng.random((len(obs), 1), np.float32)


class VectorTaskMarket(ArrayVectorEnv):
    single = TaskMarket
