"""Scoring a policy with no env, by an estimate from its file, of which it may not see a part."""

from dataclasses import replace
from typing import cast

import numpy as np

from rlbuf.agents import Agent, Policy
from rlbuf.buffers import Steps
from rlbuf.core.data import Array
from rlbuf.core.data.batch import rows_of
from rlbuf.core.errors import bad_setting
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Player, Purpose
from rlbuf.envs.collect.playing import Sampling
from rlbuf.readers.steps.dataset import Dataset, Record

from ..seeding import Draws, generator
from ..spec.model import Changes, Spec
from .base import Score
from .estimates.candidates import Learned
from .estimates.logged import MOST_VALUES, Logged
from .estimates.report import Estimator, described, pessimistic

METRICS = ("estimated_return", "agreement")
USUAL_SHARE = 0.1
LEAST_EPISODES = 20
"""With fewer, none are held out unless the spec says so."""
MOST_ROWS = 50_000
"""That the usual share may hold, which keeps each validation to a few seconds."""
MOST_MODEL_ROWS = 16_000
VALIDATIONS = 10


def held_rows(record: Record, share: float | None) -> Array:
    """Flags: random whole episodes, or the end of a series."""
    count, whole = len(record.steps), np.flatnonzero(record.is_whole)
    if record.is_series or not share:
        return np.arange(count) >= count - round((share or 0) * count)
    chosen = generator(0, Draws.HELD_OUT).permutation(whole)[: max(1, round(share * len(whole)))]
    return np.isin(record.stretch, chosen)


def part_of(record: Record, rows: Array) -> Record:
    kept, stretch = np.unique(record.stretch[rows], return_inverse=True)
    steps, has_next = rows_of(record.steps, rows), record.has_next[rows]
    return Record(steps, has_next, stretch, record.is_whole[kept], record.is_series)


def thinned(record: Record, most_rows: int) -> Record:
    """A series' latest rows, or random whole episodes: about that many."""
    share = most_rows / len(record.steps)
    return record if share >= 1 else part_of(record, held_rows(record, share))


class HeldOut:
    def __init__(self, spec: Spec, record: Record, is_held: Array, has_rewards: bool) -> None:
        self._spec, self._record, self._is_held = spec, record, is_held
        self.settled: Changes = {}
        self.metrics = METRICS[not has_rewards :]
        if not spec.agent.part.abilities.values:
            self.metrics = self.metrics[::-1]
        self._last: tuple[bytes, Score] = b"", {}

    def take_training_rows(self, agent: Agent, frames: int | None) -> Steps | None:
        """None if those are all the file's."""
        record, is_held = self._record, self._is_held
        del self._record
        is_scored = is_held | ~is_held.any()
        self._held = Logged.of(part_of(record, is_scored), agent.actions, frames)
        self._episodes = 0 if record.is_series else len(np.unique(record.stretch[is_held]))
        # A model needs many rows, and the luck of any one of them hardly moves it.
        wider = Estimator(Logged.of(thinned(record, MOST_MODEL_ROWS), agent.actions, frames))
        self._estimator = wider if wider.method == "model" else Estimator(self._held)
        self._is_flattered = self._estimator is wider or not is_held.any()
        if not is_held.any():
            return None
        training = part_of(record, ~is_held & record.has_next)
        steps, is_last = training.steps, np.diff(training.stretch, append=-1) != 0
        return replace(steps, truncated=steps.truncated | (is_last & ~steps.terminated))

    def score(self, player: Player, purpose: Purpose) -> Score:
        """A validation and a test of the same weights are one estimate."""
        policy = cast(Policy, player.policy if isinstance(player, Sampling) else player)
        weights = b"".join(part.tobytes() for part in policy.agent.weights().values())
        if weights != self._last[0]:
            self._last = weights, self._score(Learned(policy, self._spec.eval.stochastic is True))
        left_out = "by_case" if purpose is Purpose.TEST else None
        return {name: part for name, part in self._last[1].items() if name != left_out}

    def _score(self, candidate: Learned) -> Score:
        held = self._held
        gaps = held.action_gaps(candidate.draw(held.obs)[held.state], held.codes)
        score: Score = {"agreement": 1 - float(gaps.mean())}
        if "estimated_return" in self.metrics:
            found, basis = self._estimator(candidate)
            said = described(found, basis, self._is_flattered)
            score |= {"estimated_return": said["value"], "logged_return": said["logged"]["value"]}
            score |= {"by_case": {"estimated_return": pessimistic(found, basis)}}
            names = ("interval", "difference", "verdict", "unit", "effective_rows", "findings")
            score |= {name: said[name] for name in names}
        return score | {"held_out_episodes": self._episodes}


def _obstacle(spec: Spec, data: Dataset) -> str | None:
    assert data.rows.schema is not None
    if spec.env.id:
        return "is for a run with no env, which would give the score"
    if spec.memory:
        return "cannot score a policy with a memory"
    sizes = (np.prod(f.shape) for f in data.rows.schema.fields() if f.name.startswith("obs"))
    return "cannot score a policy on images" if sum(sizes) > MOST_VALUES else None


def plan(spec: Spec, share: float | None, data: Dataset, is_new: bool) -> HeldOut | None:
    """By default, a run is scored if it is of iql, or on a table, or if its spec validates."""
    train, obstacle = spec.train, _obstacle(spec, data)
    if share and obstacle:
        raise bad_setting("data.held_out", f" {obstacle}. Remove it.")
    validates = spec.eval.every or (train.stop_at, train.patience, train.keep) != (None,) * 3
    able = spec.agent.part.abilities
    is_usual = validates or "table" in data.notes or (able.offline and able.needs_rewards)
    is_usual = ((is_usual and is_new) or spec.eval.metric in METRICS) and spec.eval.episodes
    if obstacle or not (is_usual if share is None else share):
        return None
    record = data.record()
    whole = int(record.is_whole.sum())
    if not record.is_series and whole < (2 if share else 1):
        problem = f"the file has {whole} whole episodes, too few to hold any out"
        if share:
            raise bad_setting("data.held_out", f": {problem}.")
        note(f"The run gets no score, as it has no env and {problem}.")
        return None
    if not share and whole >= LEAST_EPISODES:
        share = float(f"{min(USUAL_SHARE, MOST_ROWS / record.has_next.sum()):.2g}")
    found = HeldOut(spec, record, is_held := held_rows(record, share), data.has_rewards)
    metric = spec.eval.metric
    metric = metric if metric in found.metrics or "/" in metric else found.metrics[0]
    found.settled = {"data.held_out": share, "eval.metric": metric}
    if is_new and not spec.gives("eval.every"):
        found.settled["eval.every"] = max(1, spec.length // VALIDATIONS)
    if is_new and share:
        part = f"{len(np.unique(record.stretch[is_held])):,} of {len(record.is_whole):,} episodes"
        note(
            f"{f'The last {is_held.sum():,} steps' if record.is_series else part} are held out, to "
            f"choose the best checkpoint by {metric}. data.held_out: 0 learns from them all."
        )
    return found
