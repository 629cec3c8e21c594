"""Small PettingZoo envs whose every value can be worked out by hand."""

from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec


class Game:
    metadata: ClassVar = {"name": "toy"}
    render_mode = None

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.taken


class Matching(Game, AECEnv):
    """a picks, and then b, who sees that. Both are paid once b has moved."""

    possible_agents, seen, taken = ("a", "b"), Discrete(3), Discrete(2)

    def __init__(self, forbids=False):
        self.info = {"action_mask": np.int8([1, 0])} if forbids else {}

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.pick = ["a", "b"], "a", 2
        self.rewards, self._cumulative_rewards = ({"a": 0, "b": 0} for _ in range(2))
        self.terminations, self.truncations = ({"a": False, "b": False} for _ in range(2))
        self.infos = dict.fromkeys("ab", self.info)

    def observe(self, agent):
        return self.pick

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        if self.agent_selection == "a":
            self.pick, self.agent_selection = action, "b"
            return None
        lost = {"a": 1 if self.pick else 0.5, "b": 0}
        self.rewards = {"a": -1, "b": 1} if action == self.pick else lost
        self._accumulate_rewards()
        self.terminations, self.agent_selection = {"a": True, "b": True}, "a"
        return None


class Leaving(Game, ParallelEnv):
    """Each is paid 1 a step, and sees the count of steps. p0 ends after 2, and p1 after 5."""

    possible_agents, seen, taken = ("p0", "p1", "p2"), Box(0, 99, (1,)), Discrete(2)

    def __init__(self, limit=8, joins=0):
        """p2 `joins` after so many steps."""
        self.limit, self.joins = limit, joins

    def _each(self, value):
        return {name: value(name) if callable(value) else value for name in self.agents}

    def reset(self, seed=None, options=None):
        self.count, self.agents = 0, ["p0", "p1", *["p2"] * (not self.joins)]
        return self._each(np.float32([0])), self._each({})

    def step(self, actions):
        assert list(actions) == self.agents
        self.count += 1
        self.agents = self.agents + ["p2"] * (self.count == self.joins)
        ended = self._each(lambda name: self.count == {"p0": 2, "p1": 5}.get(name))
        cut, paid = self._each(self.count == self.limit), self._each(lambda n: int(n in actions))
        result = self._each(np.float32([self.count])), paid, ended, cut, self._each({})
        self.agents = [name for name in self.agents if not (ended[name] or cut[name])]
        return result


def leaving_in_turns(limit=8):
    return parallel_to_aec(Leaving(limit))


class Hands(Game, ParallelEnv):
    """Rock, paper, scissors."""

    possible_agents, seen, taken = ("a", "b"), Discrete(1), Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, self.start), {name: {} for name in self.agents}

    start = 0

    def pay(self, first, second):
        paid = (first - second + 1) % 3 - 1
        return paid, -paid

    def step(self, actions):
        names, self.agents = self.agents, []
        paid = dict(zip(names, self.pay(*actions.values()), strict=True))
        ends = dict.fromkeys(names, True), dict.fromkeys(names, False)
        return dict.fromkeys(names, self.start), paid, *ends, {name: {} for name in names}


def hands_in_turns():
    return parallel_to_aec(Hands())


class Unlike(Hands):
    possible_agents, seen, start = ("chooser", "mover"), Box(0, 1, (1,)), np.float32([0.5])

    def action_space(self, agent):
        return self.taken if agent == "chooser" else Box(-1, 1, (2,))

    def pay(self, choice, move):
        return choice, move.sum()


class Abrupt(Matching):
    def step(self, action):
        super().step(action)
        if self.terminations["a"]:
            self.agents = []
            self.infos = {n: {"won": x > 0, "is_success": x > 0} for n, x in self.rewards.items()}


class OneFlag(Hands):
    def step(self, actions):
        obs, rewards, _, _, infos = super().step(actions)
        return obs, rewards, True, False, infos


class TwoHands(Hands):
    taken = MultiDiscrete([3, 2])

    def reset(self, seed=None, options=None):
        obs, infos = super().reset()
        return obs, {name: {"legal": (np.int8([0, 1, 1]), np.int8([1, 1]))} for name in infos}

    def pay(self, first, second):
        assert first[0] and second[0]
        return super().pay(first[0], second[0])


class Teams(Game, ParallelEnv):
    """Red and blue pull for 20 steps. Blue's `cost` is drawn once a game, and paid at each step."""

    possible_agents, seen, taken = ("r0", "r1", "b0", "b1"), Discrete(1), Discrete(3)

    def __init__(self, noise=0, cost=0, leaves=False, pays=()):
        self.noise, self.cost, self.leaves, self.pays = noise, cost, leaves, pays

    def reset(self, seed=None, options=None):
        self.agents, self.count, self.rng = (
            list(self.possible_agents),
            0,
            np.random.default_rng(seed),
        )
        self.own = self.cost * self.rng.random()
        return dict.fromkeys(self.agents, 0), {name: {} for name in self.agents}

    def step(self, actions):
        self.count += 1
        pull = np.sign(actions["r0"] - actions["b0"]) / 2
        paid = {name: pull if name[0] == "r" else -pull - self.own for name in self.possible_agents}
        paid = {name: x + self.noise * self.rng.normal() for name, x in paid.items()}
        ended = {name: self.count == 20 or (self.leaves and name == "r1") for name in actions}
        self.agents = [name for name in self.agents if not ended[name]]
        return dict.fromkeys(actions, 0), paid | dict.fromkeys(self.pays, 1), ended, {}, {}
