"""Playing a fixed set of episodes with a policy."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from rlbuf.core.data import PROPENSITY, Array, Nested, Steps
from rlbuf.core.data.calls import Calls, Unbound
from rlbuf.core.data.nest import select
from rlbuf.core.progress import report

from .compiled_group import LENGTH, RETURN, CompiledGroup
from .episodes import Decision, Episode, FrameStacker, Mode, Player, binder_of, with_rows
from .group import Group

_SIDE_BY_SIDE = 128
CUT_SHORT = "rlbuf/cut_short"
"""The key in the info of an episode that `max_steps` ended."""


class Sampling:
    """A policy that samples where it is asked for its best action."""

    def __init__(self, policy: Player) -> None:
        self.policy, self.start = policy, policy.start

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        return self.policy(carry, obs, mask, "sample")


def _play_compiled(
    group: CompiledGroup, policy: Player, seeds: Sequence[int], max_steps: int | None, task: str
) -> list[Episode]:
    """Many side by side, as an episode depends on its seed alone."""
    group.resize(min(len(seeds), _SIDE_BY_SIDE))
    actions, _ = binder_of(policy)(acting := Calls(), group.obs, "greedy")
    episodes: list[Episode] = []
    for start in range(0, len(seeds), group.count):
        group.reset(range(len(own := seeds[start : start + group.count])), own)
        for _ in group.play_out(acting, actions, max_steps):
            report(task, (start + len(own) - int(group.arrays.flags.sum())) / len(seeds))
        for tally, is_cut in zip(group.tally[: len(own)], group.arrays.flags, strict=False):
            info = group.figures(tally, not is_cut) | ({CUT_SHORT: True} if is_cut else {})
            episodes.append(Episode(len(episodes), float(tally[RETURN]), int(tally[LENGTH]), info))
    return episodes


def play(
    group: Group,
    policy: Player,
    seeds: Sequence[int],
    frames: int | None = None,
    max_steps: int | None = None,
    task: str = "evaluating",
    on_steps: Callable[[Steps], None] | None = None,
) -> list[Episode]:
    """One whole episode for each seed, in their order. Progress is reported as `task`.

    Each env plays a fixed share, or one with short episodes would play the most.
    """
    if isinstance(group, CompiledGroup) and not (frames or on_steps):
        with contextlib.suppress(Unbound):
            return _play_compiled(group, policy, seeds, max_steps, task)
    episodes = [Episode(index, 0.0, 0, {}) for index in range(len(seeds))]
    envs = list(range(min(group.count, len(seeds))))
    playing = episodes[: len(envs)]
    stacker = FrameStacker(group.reset(envs, seeds[: len(envs)]), None if group.cast else frames)
    carry, finished = policy.start(len(envs)), 0
    while envs:
        carry, actions, extras = policy(carry, stacker.shown, None, "greedy")
        outcome = group.step(envs, actions)
        ended = outcome.infos
        for row, (episode, reward) in enumerate(zip(playing, outcome.reward.tolist(), strict=True)):
            episode.total_reward += reward
            episode.length += 1
            if episode.length == max_steps and row not in ended:
                ended[row] = group.totals(envs[row]) | {CUT_SHORT: True}
        if on_steps is not None:
            is_over = np.isin(range(len(envs)), list(ended))
            ends = (outcome.terminated, outcome.truncated | (is_over & ~outcome.terminated))
            kept = {name: extras[name] for name in extras.keys() & {PROPENSITY}}
            seen = stacker.obs, actions, outcome.reward, outcome.obs
            on_steps(Steps(*seen, *ends, np.array(envs), kept))
        stacker.advance(outcome.obs)
        if ended:
            finished += len(ended)
            for row, info in ended.items():
                playing[row].info = info
            places = {row: playing[row].stream + group.count for row in ended}
            following = {row: episodes[at] for row, at in places.items() if at < len(episodes)}
            if rows := list(following):
                next_seeds = [seeds[episode.stream] for episode in following.values()]
                stacker.restart(rows, group.reset([envs[row] for row in rows], next_seeds))
                carry = with_rows(carry, rows, policy.start(len(rows)))
            rows = [row for row in range(len(envs)) if row in following or row not in ended]
            envs, playing = [envs[r] for r in rows], [following.get(r, playing[r]) for r in rows]
            stacker.keep(rows)
            carry = select(carry, rows)
        report(task, finished / len(seeds))
    return episodes
