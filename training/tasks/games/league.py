"""Self-play: some games are against earlier snapshots, so that learning does not go in circles."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlbuf.agents.players import ROLES, Players
from rlbuf.agents.team import Team
from rlbuf.core.data import Array, State, Steps
from rlbuf.envs.collect.episodes import Episode, Mode

from ...seeding import Draws, generator
from ...spec.model import Spec
from .matches import Rival, at_random, return_of

AGAINST_SNAPSHOTS, AGAINST_RANDOM = 0.35, 0.15
"""Shares of the games. In the rest, every player is the present policy."""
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
        self._ticks, self._rival = 0, self._copy(self._rng)
        everyone, nobody = [name for side in sides for name in side], [list[str]()] * len(sides)
        others = [[name for name in everyone if name not in side] for side in sides]
        # The roles: all against itself; each side against a snapshot; each against random play.
        shares = np.repeat([AGAINST_SNAPSHOTS, AGAINST_RANDOM], len(sides)) / len(sides)
        marks = 1 - shares.sum() + np.cumsum([0, *shares[:-1]])
        seats = team.players.moving([everyone, *sides, *sides])
        seats += _players(self._rival, "greedy" if self._lineup.is_open else "sample").moving(
            [[], *others, *nobody]
        )
        seats += team.players.at_random(self._rng).moving([[], *nobody, *others])
        team.players = Players(
            self._lineup, seats, lambda n: marks.searchsorted(self._rng.random(n))
        )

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

    def telling(self, steps: Steps, episodes: Sequence[Episode]) -> list[Episode]:
        """Those against random play, with the learner's returns. No other rival stays the same."""
        told, sides = [], self._lineup.sides
        for episode in episodes:
            if (side := steps.extras[ROLES][episode.stream] - 1 - len(sides)) >= 0:
                told.append(
                    Episode(episode.stream, return_of(episode, sides[side]), episode.length, {})
                )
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
        return kept | {"rival": self._rival.weights(), "rng": self._rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self._snapshots, self._gap, self._ticks = state["snapshots"], state["gap"], state["ticks"]
        self._rival.load_weights(state["rival"])
        self._rng.bit_generator.state = state["rng"]


def _players(team: Team, mode: Mode) -> Players:
    assert team.players is not None
    return team.players.in_mode(mode)
