"""The best episodes so far, kept beside PPO's rollouts for self-imitation (Oh et al. 2018)."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np

from rlbuf.agents import PPO
from rlbuf.agents.policy.actor import evaluating
from rlbuf.buffers import Batch, Buffer, Prioritized, Steps
from rlbuf.core.data import Array, State, leaves, map_leaves
from rlbuf.core.data.batch import rows_of
from rlbuf.core.data.extras import CARRY, IMITATED, RAW_ACTION

from .sources import Source

LONGEST = 10_000
"""An episode that is still open after this many steps counts as over, so memory has a bound."""


def best_episodes(steps: Steps, count: int) -> tuple[Array, Array]:
    """Which rows are of the best whole episodes, and which of open ones. Ties go to the newer.

    The last row of an episode that is over only by `LONGEST` is marked as truncated.
    """
    order = np.argsort(steps.stream, kind="stable")
    ends = (steps.terminated | steps.truncated)[order]
    ends |= np.append(np.diff(steps.stream[order]) != 0, True)
    lasts, episode = order[ends], np.empty_like(order)
    episode[order] = np.cumsum(ends) - ends
    steps.truncated[lasts] |= (np.bincount(episode) >= LONGEST) & ~steps.terminated[lasts]
    is_whole = (steps.terminated | steps.truncated)[lasts]
    ranked = np.lexsort((lasts, np.bincount(episode, steps.reward)))
    return np.isin(episode, ranked[is_whole[ranked]][-count:]), ~is_whole[episode]


class Imitation(Source):
    name = "imitation"

    def __init__(self, agent: PPO, rollout: Buffer) -> None:
        assert agent.settings.self_imitation is not None
        self._agent, self._settings, self._rollout = agent, agent.settings.self_imitation, rollout
        self._kept: list[Array] = []
        """The best and the open episodes: an array for each leaf of the columns."""
        self._next_id = 0

    def cut(self, streams: list[int]) -> None:
        if len(self._rollout):
            self.remember(lost=streams)

    def beside(self, epochs: Iterable[Batch], size: int) -> Iterable[Batch]:
        """It remembers at once, as the epochs may stop early."""
        return itertools.chain(epochs, self.batches(self.remember(), size))

    def remember(self, lost: Sequence[int] = ()) -> Steps:
        """Takes the rollout's new rows, and returns those of the best episodes.

        The open episodes of `lost` streams are dropped, as a part's return is not the whole's.
        """
        ids = self._rollout.ids
        new = rows_of(self._rollout.steps(), np.flatnonzero(np.asarray(ids) >= self._next_id))
        extras = {n: own for n, own in new.extras.items() if n in (RAW_ACTION, CARRY)}
        self._next_id = ids.stop
        columns, kept = asdict(replace(new, extras=extras)), iter(self._kept)
        columns = map_leaves(lambda new: np.concatenate([next(kept, new[:0]), new]), columns)
        if not len(steps := Steps(**columns)):
            return steps
        is_best, is_open = best_episodes(steps, self._settings.episodes)
        stays = is_best | (is_open & ~np.isin(steps.stream, lost))
        self._kept = [column[stays] for _, column in leaves(columns)]
        return rows_of(steps, np.flatnonzero(is_best))

    def batches(self, best: Steps, size: int) -> Iterator[Batch]:
        """Rows are drawn by how far their return beats their value, as it stands now."""
        if not len(best):
            return
        with evaluating(self._agent, explore=True):
            returns, values = self._agent.returns(best)
        if not (gains := np.maximum(returns - values, 0)).any():
            return
        rollout = self._rollout
        buffer = Buffer(
            len(best), Prioritized(beta=0.1), gamma=rollout.gamma, seed=rollout.sampler.rng,
            view=rollout.view,
        )  # fmt: skip
        buffer.extend(replace(best, extras=best.extras | {IMITATED: returns.astype(np.float32)}))
        buffer.update(np.asarray(buffer.ids), gains)
        for _ in range(self._settings.updates):
            yield buffer.sample(size)

    def state(self) -> State:
        return {"kept": self._kept, "next_id": self._next_id}

    def restore(self, state: State) -> None:
        self._kept, self._next_id = state["kept"], state["next_id"]
