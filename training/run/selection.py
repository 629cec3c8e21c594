"""Choosing between a run's policies by their validation scores: the best, and when to stop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from ..spec.model import Spec
from ..tasks.base import Score

Cases: TypeAlias = list[list[float]]
"""A validation, case by case: eval.metric, with higher better, and a figure that breaks ties."""

MOST_VALIDATIONS = 20
"""In a run that does not say how often."""
_STEPS_AN_UPDATE = 4  # Work is counted, not timed, so that a seed always gives the same run.


def _least_gap(spec: Spec, step: int) -> int:
    """With no budget, a run goes on to about twice the step of its last gain."""
    return (max(spec.span, 2 * step) if spec.is_open_ended else spec.length) // MOST_VALIDATIONS


def figure_of(metric: str, validation: Score, logged: Mapping[str, object]) -> float | None:
    section, _, key = metric.partition("/")
    found = validation.get("info", {}).get(key) if section == "info" else validation.get(metric)
    value = logged.get(metric) if found is None else found
    return value if isinstance(value, int | float) and not math.isnan(value) else None


def rank_of(cases: Cases) -> list[float]:
    return [float(np.mean(values)) for values in cases]


def trails(cases: Cases, other: Cases, margin: float, rare: Sequence[float]) -> bool:
    """Whether it is worse, by over `margin` standard errors of the differences, case by case.

    `rare` is the least variance of each figure: that of outcomes which the cases may all lack.
    """
    for ours, theirs, least in zip(cases, other, rare, strict=False):
        if gap := np.mean(theirs) - np.mean(ours):
            if not len(ours) == len(theirs) > 1:
                return bool(gap > 0)
            variance = max(float(np.var(np.subtract(ours, theirs), ddof=1)), least)
            return bool(gap > margin * (variance / len(ours)) ** 0.5)
    return False


def leads(returns: Sequence[float], others: Sequence[float]) -> bool:
    """Whether these training episodes paid more than those, beyond chance."""
    if min(len(returns), len(others)) < 2:
        return False
    variance = sum(np.var(part, ddof=1) / len(part) for part in (returns, others))
    return bool(np.mean(returns) - np.mean(others) > 2 * variance**0.5)


@dataclass
class Selection:
    """What the validations so far have shown, and the training episodes between them."""

    step: int = 0
    updates: int = 0
    figure: float | None = None
    """eval.metric at the last of them."""
    steps_played: int = 0
    since_best: int = 0
    """Since the highest. Those with no update since the one before do not count."""
    kept: list[list[float]] = field(default_factory=list)
    """The checkpoints that scored highest, in order: each one's rank, and then its step."""
    highest: Cases = field(default_factory=list)
    best: Cases = field(default_factory=list)
    """Those of the latest policy that does not trail the highest."""
    returns_at_best: list[float] = field(default_factory=list)
    peak: list[float] = field(default_factory=list)
    """The training returns that were highest, of those at each chance to validate."""
    peak_step: int | None = None
    """When that was, if the weights of then were kept, and have yet to be validated."""
    looked_at: int = 0

    def is_affordable(self, spec: Spec, step: int, updates: int, episodes: int) -> bool:
        """Whether `eval.share` pays for one more, if its episodes are as long as training's."""
        if not spec.eval.share or step - self.step < _least_gap(spec, step):
            return False
        cost = self.steps_played + spec.eval.episodes * step / max(episodes, 1)
        return episodes > 0 and 0 < cost <= spec.eval.share * (step + _STEPS_AN_UPDATE * updates)

    def finds_peak(self, spec: Spec, step: int, returns: list[float]) -> bool:
        if not spec.eval.share or step - self.looked_at < _least_gap(spec, step):
            return False
        self.looked_at = step
        if len(returns) < 2 or (self.peak and np.mean(returns) <= np.mean(self.peak)):
            return False
        self.peak, self.peak_step = returns, None if self.step == step else step
        return self.peak_step is not None

    def why_stop(self, spec: Spec) -> str | None:
        metric, target, patience = spec.eval.metric, spec.train.stop_at, spec.train.patience
        figure, sign = self.figure, 1 if spec.eval.goal == "max" else -1
        if target is not None and figure is not None and sign * figure >= sign * target:
            return f"{metric} was {figure:g} on validation, and train.stop_at is {target:g}"
        if patience is not None and self.since_best >= patience:
            return f"{metric} has had no new best in {self.since_best} validations (train.patience)"
        return None
