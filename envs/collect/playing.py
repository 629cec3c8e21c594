"""Playing a fixed set of episodes with a policy."""

from collections.abc import Callable, Sequence

from rlbuf.buffers.data import Nested

from .episodes import Episode, Sight
from .group import Group

CUT_SHORT = "rlbuf/cut_short"
"""The key in the info of an episode that `max_steps` ended."""


def play(
    group: Group,
    policy: Callable[[Nested], Nested],
    seeds: Sequence[int],
    frames: int | None = None,
    max_steps: int | None = None,
    tick: Callable[[int], None] | None = None,
) -> list[Episode]:
    """One whole episode for each seed, in their order. `tick` hears how many have ended.

    Each env plays a fixed share, or one with short episodes would play the most.
    """
    episodes = [Episode(index, 0.0, 0, {}) for index in range(len(seeds))]
    envs = list(range(min(group.count, len(seeds))))
    playing = episodes[: len(envs)]
    sight = Sight(group.reset(envs, seeds[: len(envs)]), frames)
    finished = 0
    while envs:
        outcome = group.step(envs, policy(sight.shown))
        sight.advance(outcome.obs)
        ended = outcome.infos
        for row, (episode, reward) in enumerate(zip(playing, outcome.reward.tolist(), strict=True)):
            episode.total_reward += reward
            episode.length += 1
            if episode.length == max_steps:
                ended.setdefault(row, {CUT_SHORT: True})
        if ended:
            finished += len(ended)
            for row, info in ended.items():
                playing[row].info = info
            places = {row: playing[row].stream + group.count for row in ended}
            following = {row: episodes[at] for row, at in places.items() if at < len(episodes)}
            if following:
                rows = list(following)
                next_seeds = [seeds[episode.stream] for episode in following.values()]
                sight.restart(rows, group.reset([envs[row] for row in rows], next_seeds))
            rows = [row for row in range(len(envs)) if row in following or row not in ended]
            envs, playing = [envs[r] for r in rows], [following.get(r, playing[r]) for r in rows]
            sight.keep(rows)
        if tick is not None:
            tick(finished)
    return episodes
