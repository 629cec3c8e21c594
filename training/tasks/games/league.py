"""Self-play: some games are against earlier snapshots, so that learning does not go in circles."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlbuf.agents.players import ROLES, Players
from rlbuf.agents.team import Team
from rlbuf.core.data import Array, State, Steps
from rlbuf.core.data.turns import return_key
from rlbuf.envs.collect.episodes import Episode, Mode

from ...seeding import Draws, generator
from ...spec.model import Spec
from .matches import Rival, at_random, return_of

AGAINST_RANDOM, AGAINST_SNAPSHOTS, WHERE_HIDDEN = 0.1, 0.7, 0.25
"""Shares of the games. In the rest, every player is the present policy. Where a game hides
something, replies to the past alone would swing further and further from a good mixture."""
OPENING = 1 / 3
"""Of an open game, on average: the share for which a snapshot's side first moves at random."""
MOST_SNAPSHOTS, FIRST_GAP = 16, 2048
"""When there are more, every other one goes, and the gap in steps between them doubles."""
_TICKS_A_RIVAL, _PANEL = 32, 3


class League:
    """It adds rivals to the team's players. Their rows are not learned from."""

    def __init__(self, spec: Spec, team: Team) -> None:
        assert team.players is not None
        self._team, self._frames, self._lineup = team, spec.frames, team.players.lineup
        self._rng, sides = generator(spec.seed, Draws.LEAGUE), self._lineup.sides
        self._snapshots, self._gap = list[dict[str, Array]](), FIRST_GAP
        self._averaged_at = 0
        self._ticks, self._rival = 0, self._copy(self._rng)
        past = AGAINST_SNAPSHOTS if self._lineup.is_open else WHERE_HIDDEN
        # A snapshot takes over from a random opening, which may have no moves.
        shares = {"snapshot": 0, "random": AGAINST_RANDOM, "opening": past}
        roles = [([name for side in sides for name in side], "itself")]
        roles += [(side, rival) for rival in shares for side in sides]
        self._roles = roles
        """The players that learn, and who moves the others."""
        self._after_opening = np.array(
            [roles.index((side, "snapshot" if to == "opening" else to)) for side, to in roles]
        )
        self._opening = OPENING * self._lineup.length if self._lineup.is_open else 0
        odds = np.repeat([*shares.values()], len(sides)) / len(sides)
        self._marks = 1 - odds.sum() + np.cumsum([0, *odds[:-1]])

        def moved_by(*rivals: str) -> list[list[str]]:
            return [self._others(side) if rival in rivals else [] for side, rival in roles]

        snapshot = _players(self._rival, "greedy" if self._lineup.is_open else "sample")
        seats = team.players.moving([side for side, _ in roles])
        seats += snapshot.moving(moved_by("snapshot"))
        seats += team.players.at_random(self._rng).moving(moved_by("random", "opening"))
        team.players = Players(self._lineup, seats, self._next_roles)

    def _others(self, side: list[str]) -> list[str]:
        return [name for own in self._lineup.sides for name in own if name not in side]

    def _next_roles(self, roles: Array) -> Array:
        draws, ends = self._rng.random((2, len(roles)))
        roles = np.where(roles < 0, self._marks.searchsorted(draws), roles)
        return np.where(ends * self._opening < 1, self._after_opening[roles], roles)

    def _copy(self, rng: np.random.Generator) -> Team:
        copies = [
            type(own)(own.settings, replace(own.context, rng=rng)) for own in self._team.members
        ]
        return Team(copies, self._lineup, self._frames)

    def advance(self, step: int) -> None:
        """Before each tick. One snapshot at a time is the rival, so that it acts in batches."""
        if step >= len(self._snapshots) * self._gap:
            self._snapshots.append(self._team.weights())
            if len(self._snapshots) > MOST_SNAPSHOTS:
                self._snapshots, self._gap = self._snapshots[::2], 2 * self._gap
        if not self._ticks % _TICKS_A_RIVAL:
            at = int(len(self._snapshots) * self._rng.random() ** 0.5)  # later ones more often
            self._rival.load_weights(self._snapshots[at])
        self._ticks += 1

    def average(self) -> None:
        """As a run ends, its weights become their mean over its last third, which plays better."""
        recent = self._snapshots[len(self._snapshots) * 2 // 3 + 1 :]
        if recent and self._averaged_at != self._ticks:
            self._averaged_at, every = self._ticks, [self._team.weights(), *recent]
            means = {name: np.mean([own[name] for own in every], 0) for name in every[0]}
            self._team.load_weights({n: means[n].astype(x.dtype) for n, x in every[0].items()})

    def telling(self, steps: Steps, episodes: Sequence[Episode]) -> list[Episode]:
        """Those against random play, with the learner's returns. No other rival stays the same."""
        told = []
        for episode in episodes:
            side, rival = self._roles[steps.extras[ROLES][episode.stream]]
            if rival == "random":
                theirs = {return_key(name) for name in self._others(side)}
                info = {key: own for key, own in episode.info.items() if key not in theirs}
                told.append(Episode(episode.stream, return_of(episode, side), episode.length, info))
        return told

    @functools.cached_property
    def _judge(self) -> Team:
        return self._copy(np.random.default_rng(0))

    def _as_rival(
        self, weights: dict[str, Array], ours: Players, rng: np.random.Generator
    ) -> Players:
        self._judge.load_weights(weights)
        self._judge.members[0].rng.bit_generator.state = rng.spawn(1)[0].bit_generator.state
        return _players(self._judge, "sample")

    def panel(self) -> list[Rival]:
        """For validation: random play, which counts twice, and snapshots from across the run."""
        places = np.linspace(0, len(self._snapshots) - 1, _PANEL + 1)[1:].round().astype(int)
        chosen = (functools.partial(self._as_rival, self._snapshots[at]) for at in places)
        return [at_random, at_random, *chosen]

    def state(self) -> State:
        kept = {"snapshots": self._snapshots, "gap": self._gap, "ticks": self._ticks}
        kept["averaged_at"] = self._averaged_at
        return kept | {"rival": self._rival.weights(), "rng": self._rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self._snapshots, self._gap, self._ticks = state["snapshots"], state["gap"], state["ticks"]
        self._averaged_at = state["averaged_at"]
        self._rival.load_weights(state["rival"])
        self._rng.bit_generator.state = state["rng"]


def _players(team: Team, mode: Mode) -> Players:
    assert team.players is not None
    return team.players.in_mode(mode)
