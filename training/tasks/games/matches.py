"""A policy against rivals, from each side in turn."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from rlbuf.agents.players import Players
from rlbuf.core.data.turns import return_key
from rlbuf.envs.collect.episodes import Episode, Player
from rlbuf.envs.collect.playing import Sampling

from ..problem import Score

Rival: TypeAlias = Callable[[Players, np.random.Generator], Players]
"""From the policy that it is to meet, and a generator: the players, ready to act."""
Playing: TypeAlias = Callable[[Player, Sequence[int]], list[Episode]]
_RATES = ("win_rate", "draw_rate", "loss_rate")
OF_A_MATCH = (*_RATES, "intervals", "edge")
at_random: Rival = Players.at_random


def return_of(episode: Episode, side: Sequence[str]) -> float:
    return float(sum(episode.info[return_key(name)] for name in side) / len(side))


def mean_returns(episodes: Sequence[Episode], names: Sequence[str]) -> dict[str, float]:
    return {name: float(np.mean([return_of(own, [name]) for own in episodes])) for name in names}


def _interval(share: float, count: int) -> list[float]:
    """Wilson's, at 95%. It holds at shares of 0 and 1 too."""
    pull = 1.96**2 / count
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return [min(max((share + pull / 2 + sign * half) / (1 + pull), 0), 1) for sign in (-1, 1)]


def match(
    playing: Playing, policy: Player, rivals: Sequence[Rival], seeds: Sequence[int],
    rng: np.random.Generator,
) -> tuple[list[Episode], Score, dict[str, list[float]]]:  # fmt: skip
    """The games, with its own side's returns; their figures; and those game by game.

    Its *edge* in a game is its side's return less that of the best other side.
    """
    ours = policy.policy if isinstance(policy, Sampling) else policy
    assert isinstance(ours, Players)
    ours, sides = ours.in_mode("greedy" if ours is policy else "sample"), ours.lineup.sides
    episodes, edges, players = list[Episode](), list[float](), dict[str, list[Episode]]()
    pairings = list(itertools.product(rivals, sides))
    for at, (rival, side) in enumerate(pairings[: len(seeds)]):
        others = [own for own in sides if own is not side]
        seats = ours.moving([side]) + rival(ours, rng).moving([[*itertools.chain(*others)]])
        for episode in playing(Players(ours.lineup, seats), seeds[at :: len(pairings)]):
            episode.total_reward = return_of(episode, side)
            edges.append(episode.total_reward - max(return_of(episode, own) for own in others))
            episodes.append(episode)
            for name in side:
                players.setdefault(name, []).append(episode)
    signs = np.sign(np.round(edges, 9))
    rates = {
        name: float(np.mean(signs == sign)) for name, sign in zip(_RATES, (1, 0, -1), strict=True)
    }
    score: Score = {**rates, "edge": float(np.mean(edges))}
    score["intervals"] = {name: _interval(rate, len(edges)) for name, rate in rates.items()}
    score["players"] = {name: mean_returns(own, [name])[name] for name, own in players.items()}
    return episodes, score, {"edge": edges, "win_rate": (signs > 0).astype(float).tolist()}
