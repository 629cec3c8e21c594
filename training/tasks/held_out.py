"""Scoring a policy with no env, on episodes of its file that it does not learn from."""

import numpy as np

from rlbuf.agents import Agent, Policy
from rlbuf.buffers import Steps
from rlbuf.core.data.batch import rows_of
from rlbuf.core.errors import bad_setting
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Player
from rlbuf.readers.steps.dataset import Dataset, in_episodes

from ..seeding import Draws, generator
from ..spec.model import Changes, Spec
from .base import Score
from .estimates.candidates import Learned
from .estimates.logged import MOST_VALUES, Logged
from .estimates.report import estimates_for

METRICS = ("estimated_return", "agreement")
USUAL_SHARE = 0.1
LEAST_EPISODES = 20
"""With fewer, none are held out unless the spec says so."""
MOST_ROWS = 50_000
"""That the usual share may hold, which keeps each validation to a few seconds."""
VALIDATIONS = 10


class HeldOut:
    def __init__(self, spec: Spec, parts: tuple[Steps, Steps], has_rewards: bool) -> None:
        self._spec, self._parts = spec, parts
        self.settled: Changes = {}
        self.metrics = METRICS[not has_rewards :]
        if not spec.agent.part.abilities.values:
            self.metrics = self.metrics[::-1]

    def take_training_rows(self, agent: Agent, frames: int | None) -> Steps:
        (training, held), self._agent = self._parts, agent
        del self._parts
        self._logged = Logged.of(held, agent.observations, agent.actions, frames)
        return training

    def score(self, policy: Player) -> Score:
        logged, agent = self._logged, self._agent
        candidate = Learned(Policy(agent), self._spec.eval.stochastic)
        gaps = logged.action_gaps(candidate.draw(logged.obs)[logged.state], logged.codes)
        score = {"agreement": 1 - float(gaps.mean())}
        if "estimated_return" in self.metrics:
            found = estimates_for(logged, candidate)
            best = found["estimates"].get("dr") or found["estimates"]["fqe"]
            score |= {"estimated_return": best["value"], "interval": best["interval"]}
            score |= {"logged_return": found["logged"]["value"]}
            score |= {name: found[name] for name in ("effective_rows", "findings")}
        return score | {"held_out_episodes": len(logged.is_whole)}


def _obstacle(spec: Spec, data: Dataset) -> str | None:
    assert data.rows.schema is not None
    if spec.env.id:
        return "is for a run with no env, which would give the score"
    if spec.memory:
        return "cannot score a policy with a memory"
    sizes = (np.prod(f.shape) for f in data.rows.schema.fields() if f.name.startswith("obs"))
    return "cannot score a policy on images" if sum(sizes) > MOST_VALUES else None


def plan(spec: Spec, share: float | None, data: Dataset, is_new: bool) -> HeldOut | None:
    """By default, episodes are held out for iql, from a table, and where the spec validates."""
    train, obstacle = spec.train, _obstacle(spec, data)
    if share and obstacle:
        raise bad_setting("data.held_out", f" {obstacle}. Remove it.")
    validates = spec.eval.every or (train.stop_at, train.patience, train.keep) != (None,) * 3
    is_usual = validates or spec.eval.metric in METRICS or "table" in data.notes
    able = spec.agent.part.abilities
    is_usual = (is_usual or (able.offline and able.needs_rewards)) and is_new and spec.eval.episodes
    if obstacle or not (is_usual if share is None else share):
        return None
    steps, episode, is_whole = in_episodes(data.steps(), data.rows.has_wrapped)
    whole = np.flatnonzero(is_whole)
    if len(whole) < (2 if share else LEAST_EPISODES):
        problem = f"the file has {len(whole)} whole episodes, too few to hold any out"
        if share:
            raise bad_setting("data.held_out", f": {problem}.")
        note(f"The run gets no score, as it has no env and {problem}.")
        return None
    share = share or float(f"{min(USUAL_SHARE, MOST_ROWS / len(steps)):.2g}")
    count = max(1, round(share * len(whole)))
    is_held = np.isin(episode, generator(0, Draws.HELD_OUT).permutation(whole)[:count])
    found = HeldOut(spec, (rows_of(steps, ~is_held), rows_of(steps, is_held)), data.has_rewards)
    metric = spec.eval.metric
    metric = metric if metric in found.metrics or "/" in metric else found.metrics[0]
    found.settled = {"data.held_out": share, "eval.metric": metric}
    if is_new:
        if not spec.gives("eval.every"):
            found.settled["eval.every"] = max(1, spec.length // VALIDATIONS)
        note(
            f"{count:,} of {len(is_whole):,} episodes are held out, to choose the best checkpoint "
            f"by {metric}. data.held_out: 0 learns from them all."
        )
    return found
