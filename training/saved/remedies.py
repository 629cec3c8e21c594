"""What a finding advises. `benchmarks/remedies.py` shows each of these helping a run."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .history import Evidence


class Remedy(NamedTuple):
    setting: str
    value: str
    """As a spec has it. Empty is four times the run's own."""
    is_lacking: Callable[[Any], object]
    """Given the run's own value."""


def _at_least(setting: str, value: float) -> Remedy:
    return Remedy(setting, f"{value:g}", lambda own: isinstance(own, int | float) and own < value)


_HOLD = _at_least("train.warmup_hold", 100)
_WARMUP = _at_least("train.warmup_steps", 20_000)
_NOVELTY = _at_least("agent.novelty", 0.1)
_SLOWER = Remedy("agent.lr", "0.001", lambda own: own > 2e-3)
_FASTER = Remedy("agent.lr", "0.001", lambda own: own < 1e-4)
_FARTHER = _at_least("agent.gamma", 0.99)
_LONGER = Remedy("train.steps", "", bool)
_ENTROPY = _at_least("agent.entropy", 0.01)
_SCALED = Remedy("agent.scale_rewards", "true", lambda own: own is False)

REMEDIES = {
    "no_reward_signal": (_HOLD, _WARMUP, _NOVELTY),
    "no_progress": (_FASTER, _SLOWER, _SCALED, _FARTHER, _LONGER),
    "past_peak": (_SLOWER,),
    "entropy_collapse": (_ENTROPY, _SLOWER),
    "value_divergence": (_SLOWER,),
    "unscaled_observations": (Remedy("env.normalize", "true", lambda own: own is not True),),
}


def remedies(code: str, run: Evidence) -> str:
    """A sentence with those that the run can take and does not have, or nothing."""
    tips = [
        f"{remedy.setting}: {remedy.value or 4 * own}"
        for remedy in REMEDIES[code]
        if (own := run.setting(*remedy.setting.split("."))) is not None and remedy.is_lacking(own)
    ]
    return f" Try {', or '.join(tips)}." if tips else ""
