"""Scoring the deterministic policy, on episodes that training never sees."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlbuf.agents import Agent
from rlbuf.agents.team import Team
from rlbuf.envs.collect.batched import BatchedGroup, own_env, seat_keys
from rlbuf.envs.collect.episodes import Episode, Purpose, episode_seed
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import CUT_SHORT, play
from rlbuf.envs.recipe import Recipe

from ..spec.model import Spec
from .assembly import Draws, generator, make_group, scoring_recipe, seeded_globals

ENDLESS_STEPS = 30_000
"""Where an episode is cut if neither the env nor the spec limits it."""


Judge = Callable[[Any, Purpose, Callable[[int], None]], dict[str, Any]]
"""Scores an agent on the validation or test cases, calling its last argument as it goes."""


class EnvJudge:
    def __init__(self, spec: Spec, open_group: Callable[[int], Group] | None = None) -> None:
        self.spec = spec
        self._open_group = open_group or functools.partial(make_group, spec, scoring_recipe(spec))

    @functools.cached_property
    def _baselines(self) -> dict[str, Any]:
        return _baselines(scoring_recipe(self.spec), self.spec)

    def __call__(self, agent: Any, purpose: Purpose, tick: Callable[[int], None]) -> dict[str, Any]:
        result = _evaluate(agent, self._open_group, self.spec, purpose, tick)
        return result | self._baselines if purpose is Purpose.TEST else result


def _evaluate(
    agent: Agent | Team,
    open_group: Callable[[int], Group],
    spec: Spec,
    purpose: Purpose,
    tick: Callable[[int], None],
) -> dict[str, Any]:
    """The envs are new each time, so the result depends on the weights and the seed alone."""
    seeds = _seeds(spec, purpose)
    with seeded_globals(seeds[0]):
        group = open_group(min(spec.env.num_envs, len(seeds)))
        try:
            limit = spec.eval.max_steps or (None if group.has_time_limit else ENDLESS_STEPS)
            episodes = play(group, agent.act, seeds, spec.frames, limit, tick)
            return (
                summarize(episodes, spec.log.info)
                | _seat_returns(episodes, group.seats)
                | group.report()
            )
        finally:
            group.close()


def _seeds(spec: Spec, purpose: Purpose) -> list[int]:
    return [episode_seed(spec.seed, purpose, 0, index) for index in range(spec.eval.episodes)]


def _seat_returns(episodes: Sequence[Episode], seats: int) -> dict[str, Any]:
    whole = [episode.info for episode in episodes if CUT_SHORT not in episode.info]
    if seats == 1 or not whole:
        return {}
    return {"seat_returns": [float(np.mean([i[key] for i in whole])) for key in seat_keys(seats)]}


def _baselines(recipe: Recipe, spec: Spec) -> dict[str, Any]:
    """The scores of the env's reference policies on the test episodes, if it has any."""
    env = own_env(recipe)
    if env is None:
        return {}
    seeds, scores = _seeds(spec, Purpose.TEST), {}
    for name, policy in env.baselines().items():
        group = BatchedGroup(recipe, min(spec.env.num_envs, len(seeds)))
        act = functools.partial(policy, rng=generator(spec.seed, Draws.BASELINES))
        summary = summarize(play(group, act, seeds, max_steps=spec.eval.max_steps))
        kept = {key: summary[key] for key in ("mean_return", "std_return", "mean_length")}
        scores[name] = kept | group.report()
    return {"baselines": scores} | env.facts()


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
