"""The best episodes so far, kept beside PPO's rollouts for self-imitation (Oh et al. 2018)."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from rlbuf.agents import PPO
from rlbuf.agents.policy import evaluating
from rlbuf.agents.ppo import IMITATED, SelfImitation
from rlbuf.buffers import Batch, Buffer, Prioritized, Steps
from rlbuf.buffers.data import Array, State, leaves, map_leaves
from rlbuf.buffers.data.batch import rows_of

from .datasets.loading import leads_to_next

LONGEST = 10_000
"""An episode that is still open after this many steps counts as over, so memory has a bound."""


def best_episodes(steps: Steps, count: int) -> tuple[Array, Array]:
    """Which rows are of the best whole episodes, and which of open ones. Ties go to the newer.

    A row from which its stream does not go on, as after a lost collector, is marked as truncated.
    """
    order = np.argsort(steps.stream, kind="stable")
    is_last = np.append(np.diff(steps.stream[order]) != 0, True)
    jumps = ~leads_to_next(rows_of(steps, order)) & ~is_last[:-1]
    steps.truncated[order[:-1]] |= jumps & ~steps.terminated[order[:-1]]
    ends = (steps.terminated | steps.truncated)[order]
    lasts = order[is_last | ends]
    episode = np.empty_like(order)
    episode[order] = np.cumsum(is_last | ends) - (is_last | ends)
    steps.truncated[lasts] |= (np.bincount(episode) >= LONGEST) & ~steps.terminated[lasts]
    is_whole = (steps.terminated | steps.truncated)[lasts]
    ranked = np.lexsort((lasts, np.bincount(episode, steps.reward)))
    return np.isin(episode, ranked[is_whole[ranked]][-count:]), ~is_whole[episode]


class Imitation:
    def __init__(self, agent: PPO, settings: SelfImitation, rollout: Buffer) -> None:
        self._agent, self._settings, self._rollout = agent, settings, rollout
        self._kept: list[Array] = []
        """The best and the open episodes: an array for each leaf of the columns."""

    def remember(self, rollout: Steps) -> Steps:
        """Returns the rows of the best episodes, these included."""
        extras = {n: own for n, own in rollout.extras.items() if n in ("raw_action", "memory")}
        columns, kept = asdict(replace(rollout, extras=extras)), iter(self._kept)
        columns = map_leaves(lambda new: np.concatenate([next(kept, new[:0]), new]), columns)
        is_best, is_open = best_episodes(steps := Steps(**columns), self._settings.episodes)
        self._kept = [column[is_best | is_open] for _, column in leaves(columns)]
        return rows_of(steps, np.flatnonzero(is_best))

    def batches(self, best: Steps, size: int) -> Iterator[Batch]:
        """Rows are drawn by how far their return beats their value, as it stands now."""
        if not len(best):
            return
        with evaluating(self._agent, explore=True):
            returns, values = self._agent._returns(best)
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
        return {"kept": self._kept}

    def restore(self, state: State) -> None:
        self._kept = state["kept"]
