"""Scoring a policy on episodes that training never sees."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np

from rlbuf.buffers import Steps
from rlbuf.core.data import State
from rlbuf.core.errors import EnvError, blaming
from rlbuf.envs.collect.batched import BatchedGroup, own_env, seat_keys
from rlbuf.envs.collect.episodes import Episode, Memoryless, Player, Purpose, episode_seed
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import CUT_SHORT, play
from rlbuf.envs.factory import EnvFactory
from rlbuf.envs.wrappers.state import freeze

from ..saved.checkpoints import Checkpoint
from ..seeding import Draws, generator, seeded_globals
from ..spec.model import Spec
from .carried import check_wrappers
from .games.league import League
from .games.matches import OF_A_MATCH, Playing, Rival, at_random, match, mean_returns
from .groups import check_spaces, env_factory, for_scoring, no_env, open_group
from .problem import Problem, Score

ENDLESS_STEPS = 30_000
"""Where an episode is cut if neither the env nor the spec limits it."""


class Evaluator:
    """The envs are new each time, so a score depends on the weights and the seed alone."""

    on_steps: Callable[[Steps], None] | None = None
    """Is given each step's rows."""
    rounds = 1
    """So many times `eval.episodes` are played."""
    endless_steps = ENDLESS_STEPS
    against: Rival | None = None
    """In a game: who takes the other sides."""
    league: League | None = None

    def __init__(
        self, spec: Spec, factory: EnvFactory, checkpoint: Checkpoint | None = None
    ) -> None:
        """With a checkpoint, an env that cannot be made or does not fit it is bad input."""
        self.spec, self.factory, self._checkpoint = spec, for_scoring(factory, spec), checkpoint
        self.wrappers: State = checkpoint.manifest.get("wrappers", {}) if checkpoint else {}
        """The record of those that the policy was trained under."""

    @classmethod
    def of_checkpoint(cls, spec: Spec, checkpoint: Checkpoint, saved: Problem) -> "Evaluator":
        if not spec.env.id:
            raise no_env(checkpoint)
        return cls(spec, env_factory(spec, saved.lookups), checkpoint)

    def open(self, count: int) -> Group:
        with contextlib.ExitStack() as stack:
            with blaming("env", *[EnvError] if self._checkpoint else []):
                group = open_group(self.spec, self.factory, count)
                stack.enter_context(contextlib.closing(group))
                self.prepare(group)
                if self._checkpoint:
                    check_spaces(self._checkpoint, group, ("low", "high", "dtype"))
            stack.pop_all()
        return group

    def prepare(self, group: Group) -> None:
        """Have its wrappers show the policy what those of training did."""
        if self.wrappers:
            is_meant = self.factory.wrappers_are_task or not self._checkpoint
            check_wrappers(self.wrappers, group.wrappers(), is_meant)
        if self.wrappers.get("statistics"):
            group.tell(functools.partial(freeze, statistics=self.wrappers["statistics"]))

    def seeds(self, purpose: Purpose, count: int | None = None) -> list[int]:
        numbers = range(count or self.rounds * self.spec.eval.episodes)
        return [episode_seed(self.spec.seed, purpose, 0, number) for number in numbers]

    def step_limit(self, group: Group) -> int | None:
        return self.spec.eval.max_steps or (None if group.has_time_limit else self.endless_steps)

    def __call__(self, policy: Player, purpose: Purpose) -> Score:
        spec, seeds = self.spec, self.seeds(purpose)
        if not seeds:
            return {}
        count = min(spec.env.num_envs, len(seeds))
        with seeded_globals(seeds[0]), contextlib.closing(self.open(count)) as group:
            limit, episodes = self.step_limit(group), []
            playing = functools.partial(play, group, max_steps=limit)
            rivals = [self.against] if self.against else []
            if self.league and purpose is Purpose.VALIDATE:
                rivals = self.league.panel()
            if rivals:
                return self.match(playing, policy, rivals, seeds, purpose)
            size = group.count if group.in_lockstep else len(seeds)  # of a round
            for start in range(0, len(seeds), size):
                some = seeds[start : start + size]
                episodes += play(group, policy, some, spec.frames, limit, on_steps=self.on_steps)
            score = summarize(episodes, spec.log.info) | _seat_returns(episodes, group.seats)
            score |= group.report()
            if group.cast:
                score["players"] = mean_returns(episodes, group.cast.names)
            if spec.has_self_play:  # where a score against itself says nothing
                found = self.match(playing, policy, [at_random], seeds, purpose)
                score |= {key: found[key] for key in OF_A_MATCH} | {"against": "random"}
        if purpose is Purpose.TEST:
            return score | self._baselines
        return score | {"by_case": _by_episode(episodes, spec.log.info)}

    def match(
        self, playing: Playing, policy: Player, rivals: Sequence[Rival], seeds: list[int],
        purpose: Purpose,
    ) -> Score:  # fmt: skip
        rng, keys = generator(self.spec.seed, Draws.RIVALS, purpose), self.spec.log.info
        episodes, score, cases = match(playing, policy, rivals, seeds, rng)
        score = summarize(episodes, keys) | score
        if purpose is Purpose.VALIDATE:
            score["by_case"] = _by_episode(episodes, keys) | cases
        return score

    @functools.cached_property
    def _baselines(self) -> Score:
        """The scores of the env's reference policies on the test episodes, if it has any."""
        if (env := own_env(self.factory)) is None:
            return {}
        spec, seeds, scores = self.spec, self.seeds(Purpose.TEST), {}
        limit = spec.eval.max_steps
        for name, baseline in env.baselines().items():
            group = BatchedGroup(self.factory, min(spec.env.num_envs, len(seeds)))
            act = functools.partial(baseline, rng=generator(spec.seed, Draws.BASELINES))
            summary = summarize(play(group, Memoryless(act), seeds, None, limit, f"playing {name}"))
            kept = {key: summary[key] for key in ("mean_return", "std_return", "mean_length")}
            scores[name] = kept | group.report()
        return {"baselines": scores} | env.facts()


def _by_episode(episodes: Sequence[Episode], info_keys: Sequence[str]) -> dict[str, list[float]]:
    """The means of a summary, for each episode by itself."""
    summaries = [summarize([episode], info_keys) for episode in episodes]
    means = ("mean_return", "mean_length", "success_rate")
    cases = {name: [own.get(name, 0.0) for own in summaries] for name in means}
    for key in info_keys:
        cases[f"info/{key}"] = [s["info"][key] for s in summaries if key in s.get("info", ())]
    return cases


def _seat_returns(episodes: Sequence[Episode], seats: int) -> Score:
    whole = [episode.info for episode in episodes if CUT_SHORT not in episode.info]
    if seats == 1 or not whole:
        return {}
    return {"seat_returns": [float(np.mean([i[key] for i in whole])) for key in seat_keys(seats)]}


def summarize(episodes: Sequence[Episode], info_keys: Sequence[str] = ()) -> Score:
    returns = [episode.total_reward for episode in episodes]
    result: Score = {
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
