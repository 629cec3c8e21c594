"""Turns envs into a stream of real transitions."""

import bisect
import time
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlbuf.core.data import Array, Nested, State, Steps, leaves, map_leaves
from rlbuf.core.data.batch import rows_of
from rlbuf.core.data.nest import arrays_of, concatenated

from ..wrappers.state import is_rough
from .episodes import (
    Decision,
    Episode,
    FrameStacker,
    Mode,
    Player,
    Purpose,
    episode_seed,
    with_rows,
)
from .group import Group, Outcome, allocate, select
from .vector import VectorGroup

MAX_REPLAY_STEPS = 100_000
"""An episode that has run for longer than this is not restored, but cut."""
MAX_REPLAY_ROWS = 1_000_000
"""The same for a vector env in lockstep, over all of its envs."""
_BLOCK_BYTES = 1 << 16
Decide = Callable[[Nested, Nested], Decision]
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
        self._streams = first_stream + np.arange(group.count)
        self._episodes = [0] * group.count
        self._returns = np.zeros(group.count)
        self._ticks = 0
        self._started = [0] * group.count  # the tick at which each open episode began
        self._actions: list[Nested] = []  # the latest ticks' actions, to replay open episodes
        self._stacker = FrameStacker(self._reset(self._envs), frames)
        tick_bytes = sum(leaf.nbytes for leaf in arrays_of(self._stacker.obs))
        self._most_ticks = min(256, _BLOCK_BYTES // (tick_bytes + 1))
        self._is_plain = type(group) is Group and not (frames or group.details_like)

    @property
    def takes_blocks(self) -> bool:
        """Whether `steps` works here, and episodes end seldom enough for it to pay."""
        return self._is_plain and self._most_ticks > 1 and self._ticks >= 8 * sum(self._episodes)

    @property
    def obs(self) -> Nested:
        """What the policy should act on now."""
        return self._stacker.shown

    def _reset(self, envs: list[int]) -> Nested:
        keys = [(self._first + env, self._episodes[env]) for env in envs]
        return self.group.reset(envs, [episode_seed(self.seed, Purpose.TRAIN, *k) for k in keys])

    def skip_to(self, episode: int) -> None:
        """Start every env on the episode of this number."""
        self._episodes = [episode - 1] * self.group.count
        self._begin_next(self._envs)

    def _begin_next(self, envs: list[int]) -> None:
        for env in envs:
            self._episodes[env] += 1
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

    def steps(self, policy: Decide, ticks: int, deadline: float) -> Iterator[Rows]:
        """The rows of up to so many `step`s, in a block or two. They stop as an episode ends.

        The envs write straight into one array. It needs `takes_blocks`, and `policy` explores.
        """
        group, count, envs = self.group, self.group.count, self._envs
        ticks = min(ticks, self._most_ticks)
        block, decisions = allocate(group.obs_fields, ticks * count), []
        rewards: list[float] = []
        carry, obs = self._carry, self._stacker.obs
        try:
            for start in range(0, ticks * count, count):
                carry, actions, extras = policy(carry, obs)
                obs = select(block, slice(start, start + count))
                endings, infos = group.step_into(obs, rewards, envs, actions)
                if endings or start == (ticks - 1) * count or time.perf_counter() > deadline:
                    break
                decisions.append((actions, extras))
        finally:
            if decisions:  # also the rows that led up to an error
                yield self._quiet(block, rewards, decisions), []
        self._carry = carry
        yield self._settle(actions, extras, group.outcome(obs, rewards[-count:], endings, infos))

    def _quiet(self, block: Nested, rewards: list[float], decisions: Nested) -> Steps:
        """Ticks that ended no episode."""
        count, rows = self.group.count, len(decisions) * self.group.count
        action, extras = concatenated(decisions)
        both = concatenated([self._stacker.obs, select(block, slice(rows))])
        paid, unended = np.array(rewards[:rows]), np.zeros(rows, bool)
        self._returns = np.vstack([self._returns, paid.reshape(-1, count)]).cumsum(0)[-1]
        self._ticks += len(decisions)
        self._actions += [actions for actions, _ in decisions]
        self._stacker.advance(select(both, slice(rows, None)))
        return Steps(
            select(both, slice(rows)), action, paid, select(both, slice(count, None)),
            unended, unended, np.tile(self._streams, len(decisions)), extras,
        )  # fmt: skip

    def _take(self, actions: Nested, extras: dict[str, Nested]) -> Rows:
        return self._settle(actions, extras, self.group.step(self._envs, actions))

    def _settle(self, actions: Nested, extras: dict[str, Nested], outcome: Outcome) -> Rows:
        steps = Steps(
            self._stacker.obs, actions, outcome.reward, outcome.obs,
            outcome.terminated, outcome.truncated, self._streams, extras | outcome.details,
        )  # fmt: skip
        self._stacker.advance(outcome.obs)
        self._returns += outcome.reward
        self._ticks += 1
        self._actions.append(actions)
        if not outcome.infos and len(self._actions) < 2 * MAX_REPLAY_STEPS:
            return steps, []
        episodes = [
            Episode(env, float(self._returns[env]), self._ticks - self._started[env], info)
            for env, info in outcome.infos.items()
        ]
        if episodes:
            self._begin_next(list(outcome.infos))
        del self._actions[: len(self._actions) - self._replayable()]
        return steps, episodes

    def _replayable(self) -> int:
        """The length of the longest open episode that can be replayed."""
        lengths = (self._ticks - started for started in self._started)
        return max((n for n in lengths if n <= MAX_REPLAY_STEPS), default=0)

    def state(self) -> State:
        recent = self._actions[len(self._actions) - self._replayable() :]
        actions = map_leaves(lambda *ticks: np.stack(ticks), *recent) if recent else {}
        return {
            "episodes": self._episodes,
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
        self._episodes, self._started = list(state["episodes"]), list(state["started"])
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
        self._origin = [self._ticks, *self._episodes]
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
        saved, actions, carry = (self._ticks, self._episodes), self._actions, self._carry
        (self._ticks, *self._episodes), self._actions = self._origin, []
        checksums = self._checksums
        self._begin(self._envs, self._reset(self._envs))
        for tick, checksum in zip(actions, checksums, strict=True):
            if checksum != self._checksum():  # from here on, its actions may be illegal
                break
            self._take(tick, {})
        is_lost = (self._ticks, self._episodes) != saved
        (self._ticks, self._episodes), self._carry = saved, carry
        return np.full(self.group.count, is_lost)


def collector_for(group: Group) -> type[Collector]:
    return LockstepCollector if group.in_lockstep else Collector


def _nest(fields: Nested, values: Iterator[Array]) -> Nested:
    return map_leaves(lambda _: next(values), fields)
