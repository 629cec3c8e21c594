"""Turns envs into a stream of real transitions."""

import bisect
import zlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rlbuf.core.data import Array, Nested, State, Steps, leaves, map_leaves
from rlbuf.core.data.batch import rows_of
from rlbuf.core.data.nest import arrays_of, select

from ..wrappers.state import is_rough
from .episodes import (
    Episode,
    FrameStacker,
    Mode,
    Player,
    Purpose,
    episode_seed,
    with_rows,
)
from .group import Group
from .vector import VectorGroup

MAX_REPLAY_STEPS = 100_000
"""An episode that has run for longer than this is not restored, but cut."""
MAX_REPLAY_ROWS = 1_000_000
"""The same for a vector env in lockstep, over all of its envs."""
Rows = tuple[Steps, list[Episode]]


class Collector:
    """Env i is stream `first_stream` + i. An episode's seed is from (seed, stream, number)."""

    def __init__(
        self,
        group: Group,
        policy: Player,
        seed: int,
        frames: int | None = None,
        first_stream: int = 0,
    ) -> None:
        self.group, self.policy, self.seed, self._first = group, policy, seed, first_stream
        self._carry = policy.start(group.count)
        self._envs = list(range(group.count))
        self.streams = first_stream + np.arange(group.count)
        self.episodes = [0] * group.count
        self._returns = np.zeros(group.count)
        self._ticks = 0
        self._started = [0] * group.count  # the tick at which each open episode began
        self._actions: list[Nested] = []  # the latest ticks' actions, to replay open episodes
        frames = None if group.cast else frames  # each player stacks its own
        self._stacker = FrameStacker(self._reset(self._envs), frames)
        self.shows_raw = not frames

    @property
    def ends_often(self) -> bool:
        """Too often for a stretch to pay, if it stops at each end."""
        return self._ticks < 8 * sum(self.episodes)

    @property
    def obs(self) -> Nested:
        """What the policy should act on now."""
        return self._stacker.shown

    def _reset(self, envs: list[int]) -> Nested:
        keys = [(self._first + env, self.episodes[env]) for env in envs]
        return self.group.reset(envs, [episode_seed(self.seed, Purpose.TRAIN, *k) for k in keys])

    def skip_to(self, episode: int) -> None:
        """Start every env on the episode of this number."""
        self.episodes = [episode - 1] * self.group.count
        self._begin_next(self._envs)

    def follow_on(self, state: State) -> None:
        """With the episodes after those that were open in this state."""
        self.episodes, self._ticks = list(state["episodes"]), state["ticks"]
        self._begin_next(self._envs)

    def _begin_next(self, envs: list[int]) -> None:
        for env in envs:
            self.episodes[env] += 1
        self._begin(envs, self._reset(envs))

    def _begin(self, envs: list[int], obs: Nested) -> None:
        for env in envs:
            self._returns[env], self._started[env] = 0.0, self._ticks
        self._stacker.restart(envs, obs)
        if len(self._carry):
            self._carry = with_rows(self._carry, envs, self.policy.start(len(envs)))

    def step(self, mode: Mode = "explore") -> Rows:
        """Step every env. `next_obs` is never a reset: ended envs are reset afterwards."""
        self._carry, actions, extras = self.policy(self._carry, self._stacker.shown, None, mode)
        return self._take(actions, extras)

    def _take(self, actions: Nested, extras: dict[str, Nested]) -> Rows:
        outcome = self.group.step(self._envs, actions)
        steps = Steps(
            self._stacker.obs, actions, outcome.reward, outcome.obs,
            outcome.terminated, outcome.truncated, self.streams, extras | outcome.details,
        )  # fmt: skip
        self._stacker.advance(outcome.obs)
        self._returns += outcome.reward
        self._ticks += 1
        self._actions.append(actions)
        return steps, self._end(outcome.infos, 0)

    def _end(self, infos: Mapping[int, State], first_row: int) -> list[Episode]:
        if not infos and len(self._actions) < 2 * MAX_REPLAY_STEPS:
            return []
        episodes = [
            Episode(
                first_row + env, float(self._returns[env]), self._ticks - self._started[env], info
            )
            for env, info in infos.items()
        ]
        if episodes:
            self._begin_next(list(infos))
        del self._actions[: len(self._actions) - self._replayable()]
        return episodes

    def _pass(self, steps: Steps, obs: Nested, kept: int = MAX_REPLAY_STEPS) -> None:
        actions = steps.action.reshape(-1, self.group.count, *steps.action.shape[1:])
        self._stacker.advance(obs)
        self._ticks += len(actions)
        self._actions += list(actions[max(len(actions) - kept, 0) :])

    def follow(self, steps: Steps, obs: Nested, infos: Mapping[int, State]) -> list[Episode]:
        """Count a stretch's ticks, of which only the last ended episodes: those with `infos`."""
        self._pass(steps, obs)
        paid = steps.reward.reshape(-1, self.group.count)
        self._returns = np.vstack([self._returns, paid]).cumsum(0)[-1]
        return self._end(infos, len(steps) - self.group.count)

    def catch_up(
        self, steps: Steps, obs: Nested, returns: Array, lengths: Array, numbers: Array
    ) -> None:
        """With a stretch that has begun episodes by itself. These are of the open ones."""
        self._pass(steps, obs, int(lengths.max()))
        self._returns, self.episodes = returns.copy(), numbers.tolist()
        self._started = (self._ticks - lengths.astype(int)).tolist()
        del self._actions[: max(len(self._actions) - self._replayable(), 0)]

    def _replayable(self) -> int:
        """The length of the longest open episode that can be replayed."""
        if (longest := self._ticks - min(self._started)) <= MAX_REPLAY_STEPS:
            return longest
        lengths = (self._ticks - started for started in self._started)
        return max((n for n in lengths if n <= MAX_REPLAY_STEPS), default=0)

    def state(self) -> State:
        recent = self._actions[len(self._actions) - self._replayable() :]
        actions = map_leaves(lambda *ticks: np.stack(ticks), *recent) if recent else {}
        return {
            "episodes": self.episodes,
            "returns": self._returns,
            "ticks": self._ticks,
            "started": self._started,
            "actions": dict(leaves(actions, "action")),
            "shown": dict(leaves(self._stacker.shown, "obs")),
            "carry": dict(leaves(self._carry, "carry")),
        }

    def restore(self, state: State, wrappers: Sequence[State] = ()) -> list[int]:
        """Replay the open episodes. Returns the streams that came out otherwise, and so restart.

        `wrappers` are the group's `wrapper_states` of the same moment.
        """
        self.episodes, self._started = list(state["episodes"]), list(state["started"])
        self._ticks = state["ticks"]
        fields = self.group.action_fields
        columns = [state["actions"].get(name, ()) for name, _ in leaves(fields, "action")]
        self._actions = [_nest(fields, iter(tick)) for tick in zip(*columns, strict=True)]
        saved = (state["carry"][name] for name, _ in leaves(self._carry, "carry"))
        self._carry = _nest(self._carry, saved)
        self.group.restore_wrappers(wrappers, is_replaying=True)
        lost = self._replay()
        self.group.restore_wrappers(wrappers)
        if any(map(is_rough, wrappers)):  # such as counts of visits, which have paid other bonuses
            self._returns = np.array(state["returns"])
        lost |= self._returns != state["returns"]
        for name, now in leaves(self._stacker.shown, "obs"):
            lost |= (now != state["shown"][name]).reshape(len(now), -1).any(1)
        lost |= self.group.in_lockstep and lost.any()
        streams: list[int] = np.flatnonzero(lost).tolist()
        if streams:
            self._begin_next(streams)
        return streams

    def move_to(self, group: Group, wrappers: Sequence[State] = ()) -> list[int]:
        """Go on in new envs, as `restore` does."""
        state, self.group = self.state(), group
        return self.restore(state, wrappers)

    def _replay(self) -> Array:
        """Marks the envs whose episode is too long to replay, or ended early this time."""
        lengths, stacker = self._ticks - np.array(self._started), self._stacker
        lost: Array = lengths > len(self._actions)
        self._returns = np.zeros(self.group.count)
        for left in range(len(self._actions), -1, -1):
            if starting := np.flatnonzero(lengths == left).tolist():
                stacker.restart(starting, self._reset(starting))
            if left and (envs := np.flatnonzero((lengths >= left) & ~lost).tolist()):
                outcome = self.group.step(envs, select(self._actions[-left], envs))
                self._returns[envs] += outcome.reward
                lost[envs] |= outcome.terminated | outcome.truncated
                stacker.advance(with_rows(stacker.obs, envs, outcome.obs))
        return lost


class LockstepCollector(Collector):
    """For a vector env whose episodes cannot be seeded one by one, so all depend on one reset.

    It is restored by replaying every step since it was last reset as a whole, which happens
    whenever all of its episodes end together.
    """

    group: VectorGroup

    def _reset(self, envs: list[int]) -> Nested:
        if len(envs) < self.group.count:
            return self.group.follow(envs)
        self._origin = [self._ticks, *self.episodes]
        self._checksums: list[int] = []  # of what each tick since then has acted on
        return super()._reset(envs)

    def _take(self, actions: Nested, extras: dict[str, Nested]) -> Rows:
        """An env that spends this step on its reset gives no row."""
        resting = self.group.resting
        if len(self._checksums) < MAX_REPLAY_STEPS:
            self._checksums.append(self._checksum())
        steps, episodes = super()._take(actions, extras)
        if 1 not in resting.tobytes():
            return steps, episodes
        self._begin((idle := resting.nonzero()[0].tolist()), select(steps.next_obs, resting))
        for episode in episodes:  # whose stream stands for its row
            episode.stream -= bisect.bisect(idle, episode.stream)
        return rows_of(steps, (~resting).nonzero()[0]), episodes

    def _checksum(self) -> int:
        return zlib.crc32(b"".join([leaf.tobytes() for leaf in arrays_of(self._stacker.obs)]))

    def _replayable(self) -> int:
        ticks = self._ticks - self._origin[0]
        return ticks if ticks <= min(MAX_REPLAY_STEPS, MAX_REPLAY_ROWS / self.group.count) else 0

    def state(self) -> State:
        checksums = np.array(self._checksums[: self._replayable()], np.uint32)
        return super().state() | {"origin": self._origin, "checksums": checksums}

    def restore(self, state: State, wrappers: Sequence[State] = ()) -> list[int]:
        self._origin, self._checksums = state["origin"], state["checksums"].tolist()
        return super().restore(state, wrappers)

    def _replay(self) -> Array:
        saved, actions, carry = (self._ticks, self.episodes), self._actions, self._carry
        (self._ticks, *self.episodes), self._actions = self._origin, []
        checksums = self._checksums
        self._begin(self._envs, self._reset(self._envs))
        for tick, checksum in zip(actions, checksums, strict=True):
            if checksum != self._checksum():  # from here on, its actions may be illegal
                break
            self._take(tick, {})
        is_lost = (self._ticks, self.episodes) != saved
        (self._ticks, self.episodes), self._carry = saved, carry
        return np.full(self.group.count, is_lost)


def collector_for(group: Group) -> type[Collector]:
    return LockstepCollector if group.in_lockstep else Collector


def _nest(fields: Nested, values: Iterator[Array]) -> Nested:
    return map_leaves(lambda _: next(values), fields)
