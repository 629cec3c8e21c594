"""The task market as a PettingZoo env. Importing this takes the `pettingzoo` extra."""

from typing import Any, ClassVar

from pettingzoo import ParallelEnv

from rlbuf.core.data import Nested, State

from ..builtin.task_market import TaskMarket


class Market(ParallelEnv):  # type: ignore[misc]
    """Its players are the learners of a `TaskMarket` with these arguments."""

    metadata: ClassVar = {"name": "task_market_v0", "render_modes": []}
    render_mode = None

    def __init__(self, learners: Any = 2, **settings: Any) -> None:
        self._market = market = TaskMarket(learners=learners, **settings)
        self.possible_agents = [f"learner_{seat}" for seat in range(market.seats)]
        self.agents: list[str] = []
        self.observation_spaces = self._each(market.observation_space)
        self.action_spaces = self._each(market.action_space)

    def _each(self, parts: Nested) -> State:
        names = self.possible_agents
        return dict(zip(names, parts if len(names) > 1 else [parts], strict=True))

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: object = None) -> tuple[State, State]:
        self.agents = self.possible_agents[:]
        return self._each(self._market.reset(seed=seed)[0]), {name: {} for name in self.agents}

    def step(self, actions: State) -> tuple[State, ...]:
        names = self.possible_agents
        prices = tuple(actions[name] for name in names)
        obs, total, *ends, info = self._market.step(prices if len(names) > 1 else prices[0])
        self.agents = [] if any(ends) else self.agents
        rewards = self._each(info["rewards"].tolist() if len(names) > 1 else total)
        flags = (dict.fromkeys(names, end) for end in ends)
        return self._each(obs), rewards, *flags, {name: {} for name in names}


parallel_env = Market
