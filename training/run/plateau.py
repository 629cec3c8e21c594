"""When a run that has no budget has stopped improving, by what its training has paid."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

from rlbuf.core.data import Array, State
from rlbuf.envs.collect.episodes import Episode

STEP_WORK = 8
"""Work is counted and not timed, so that a seed gives the same run. A row of an update is 1."""
PATIENCE, FEWEST_NUMBERS, MOST_NUMBERS = 2_000_000, 2, 12
"""Work for each number that is observed: larger problems rest for longer between gains."""
LOOK_EVERY = 1000  # steps
FIRST_PATIENCE = 3  # times as much, until something has been gained
GAME, LONGEST_GAMES = 12, 3
"""Self-play improves long after it beats random play, and longer in a longer game."""
GAIN = 0.02  # of all that has been gained
BLOCK, LEAST_SAMPLES, LEAST_EPISODES = 0.1, 8, 4


@dataclass
class Track:
    """A figure's means over blocks, each of at least a tenth of the work before it."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """These three are of the open block."""
    opened: int = 0
    level: list[float] = field(default_factory=list)
    """The mean at the last gain, and its variance."""
    lowest: float | None = None

    def add(self, value: float) -> None:
        self.count, gap = self.count + 1, value - self.mean
        self.mean += gap / self.count
        self.squares += gap * (value - self.mean)

    def has_gained(self, work: int) -> bool:
        """Closes the block, if it is full."""
        if self.count < LEAST_SAMPLES or work < (1 + BLOCK) * self.opened:
            return False
        mean, variance = self.mean, self.squares / self.count / (self.count - 1)
        self.count, self.mean, self.squares, self.opened = 0, 0.0, 0.0, work
        self.lowest = mean if self.lowest is None else min(self.lowest, mean)
        level, noise = self.level or (mean, variance)
        least = max(2 * math.sqrt(variance + noise), GAIN * (mean - self.lowest), 1e-9 * abs(mean))
        if (has_gained := mean - level > least) or not self.level:
            self.level = [mean, variance]
        return has_gained


class Plateau:
    """Episodes' returns are the evidence; and for as long as none has ended, the reward a step."""

    def __init__(self, numbers: int, game_length: float = GAME) -> None:
        """An observation holds so many `numbers`. In self-play, a game has so many steps."""
        self._patience = PATIENCE * min(max(numbers, FEWEST_NUMBERS), MOST_NUMBERS)
        self._patience = round(self._patience * min(game_length / GAME, LONGEST_GAMES))
        self.returns, self.rewards = Track(), Track()
        self.gain_step = self.gain_work = 0
        self._paid, self._steps = 0.0, 0
        self._length = 0.0  # of recent episodes
        self.share = 0.0
        """Of its work that the run has done, if it gains no more. At 1 it is over."""

    def hear(self, rewards: Array, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            self.returns.add(episode.total_reward)
            self._length += (episode.length - self._length) * (0.1 if self._length else 1)
        if not self._length:  # in order, so that the sum owes nothing to how rows were grouped
            self._paid = functools.reduce(operator.add, rewards.tolist(), self._paid)
            self._steps += len(rewards)

    def look(self, step: int, rows: int, envs: int) -> None:
        """Updates have learned from so many `rows`."""
        work = STEP_WORK * step + rows
        if self._steps:
            self.rewards.add(self._paid / self._steps)
            self._paid, self._steps = 0.0, 0
        if (self.returns if self._length else self.rewards).has_gained(work):
            self.gain_step, self.gain_work = step, work
        patience = max(self.gain_work, self._patience * (1 if self.gain_work else FIRST_PATIENCE))
        least_step = self.gain_step + LEAST_EPISODES * max(envs, LEAST_SAMPLES) * self._length
        self.share = min(work / (self.gain_work + patience), step / max(least_step, 1), 1.0)

    def restart(self, step: int, rows: int) -> None:
        """From here, which counts as a gain: earlier returns are unknown, or of another task."""
        self.returns, self.rewards, self.share = Track(), Track(), 0.0
        self.gain_step, self.gain_work = step, STEP_WORK * step + rows

    def state(self) -> State:
        return vars(self) | {"returns": vars(self.returns), "rewards": vars(self.rewards)}

    def restore(self, state: State) -> None:
        vars(self).update(state, **{name: Track(**state[name]) for name in ("returns", "rewards")})
