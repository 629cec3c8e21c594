"""Scoring the deterministic policy, on episodes that training never sees."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlbuf.agents import Agent
from rlbuf.envs.collect.episodes import Episode, Purpose, episode_seed
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import CUT_SHORT, play

from ..spec.model import Spec
from .assembly import seeded_globals

ENDLESS_STEPS = 30_000
"""Where an episode is cut if neither the env nor the spec limits it."""


def evaluate(
    agent: Agent,
    open_group: Callable[[int], Group],
    spec: Spec,
    purpose: Purpose = Purpose.TEST,
    tick: Callable[[int], None] | None = None,
) -> dict[str, Any]:
    """The envs are new each time, so the result depends on the weights and the seed alone."""
    seeds = [episode_seed(spec.seed, purpose, 0, index) for index in range(spec.eval.episodes)]
    with seeded_globals(seeds[0]):
        group = open_group(min(spec.env.num_envs, len(seeds)))
        try:
            limit = spec.eval.max_steps or (None if group.has_time_limit else ENDLESS_STEPS)
            return summarize(play(group, agent.act, seeds, spec.frames, limit, tick), spec.log.info)
        finally:
            group.close()


def summarize(episodes: Sequence[Episode], info_keys: Sequence[str] = ()) -> dict[str, Any]:
    returns = [episode.total_reward for episode in episodes]
    result: dict[str, Any] = {
        "episodes": len(episodes),
        "mean_return": float(np.mean(returns)),
        "std_return": float(np.std(returns)),
        "mean_length": float(np.mean([episode.length for episode in episodes])),
    }
    if any("is_success" in episode.info for episode in episodes):
        result["success_rate"] = float(np.mean([bool(e.info.get("is_success")) for e in episodes]))
    if cut := sum(CUT_SHORT in episode.info for episode in episodes):
        result["episodes_cut_short"] = cut
    for key in info_keys:
        values = [e.info[key] for e in episodes if isinstance(e.info.get(key), int | float)]
        if values:
            result.setdefault("info", {})[key] = float(np.mean(values))
    return result | {"returns": returns}
