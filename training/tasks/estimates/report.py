"""The estimator that suits some data, its verdict, and what stands against believing that."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.findings import Finding, finding

from .candidates import Candidate
from .intervals import Estimate, Found, error_of_mean, mean_of
from .logged import Logged
from .replay import Replay
from .table import Table, suits_a_table
from .weighting import weighted

FEW_ROWS, FEW_EPISODES = 100, 20
FAR_SHARE = 0.1
"""Of a policy's steps. With more outside the data, nothing bounds its value."""
MODEL_DOUBT = 0.2
"""Of a gain: an allowance for the faults that all the members of an ensemble share."""


@dataclass(frozen=True)
class Basis:
    """What an estimate stands on."""

    method: str
    logged: Estimate
    rewards: Array
    """The least and the most that a step was seen to give, and any others."""
    episodes: int
    horizon: int = 1
    gamma: float = 1.0
    is_series: bool = False

    @property
    def unit(self) -> str:
        return "step" if self.is_series else "episode" if self.horizon > 1 else "decision"


class Estimator:
    """Fitted to the log once, when first asked, for any number of policies."""

    def __init__(self, logged: Logged) -> None:
        self.logged, self._horizon = logged, int(logged.lengths.max())

    @functools.cached_property
    def method(self) -> str:
        if self._horizon == 1 and self.logged.propensity is not None:
            return "weighting"
        return "table" if suits_a_table(self.logged) else "model"

    @functools.cached_property
    def _estimate(self) -> Callable[[Candidate, float], Found]:
        if self.method == "weighting":
            return functools.partial(weighted, self.logged)
        return Table(self.logged) if self.method == "table" else Replay(self.logged)

    def __call__(self, candidate: Candidate, gamma: float = 1.0) -> tuple[Found, Basis]:
        logged, returns = self.logged, self.logged.returns(gamma)
        mean, error = float(returns.mean()), error_of_mean(returns, logged.is_series)
        own: Estimate = {"value": mean, "interval": [mean - error, mean + error]}
        ends = self._horizon > 1 and not logged.goes_on.all()  # after which a step gives 0
        rewards = np.array([*np.quantile(logged.reward, [0, 1]), *[0.0] * ends])
        episodes = int(logged.is_whole.sum())
        basis = Basis(self.method, own, rewards, episodes, self._horizon, gamma, logged.is_series)
        return self._estimate(candidate, gamma), basis


def _doubt(found: Found, basis: Basis) -> float:
    """What resampling cannot show. A step outside the data may give any reward."""
    shared = MODEL_DOUBT * abs(found.gain) * (basis.method == "model")
    unfollowed = found.alive / (1 - basis.gamma) if basis.gamma < 1 else 0.0
    rest = (1e-5 * found.steps + unfollowed) * np.abs(basis.rewards).max()  # with rounding
    return float(shared + found.steps * found.far_share * np.ptp(basis.rewards) + rest)


def pessimistic(found: Found, basis: Basis) -> Array:
    """Cases whose mean is a lower bound of the value, and whose standard error is the gain's.

    They are paired between policies, so that `best` stays with a later one unless it truly trails.
    """
    error = found.gain_error if math.isfinite(found.gain_error) else 0.0
    swings = (found.gains - found.gains.mean()) * len(found.gains) ** 0.5
    return np.asarray(basis.logged["value"] + found.gain - error - _doubt(found, basis) + swings)


def _is_outside(found: Found) -> bool:
    return found.far_share > FAR_SHARE or found.lost_share > FAR_SHARE / 10


def _effective_rows(found: Found) -> float:
    return float(found.weights.sum() ** 2 / (np.square(found.weights, dtype=float).sum() or 1))


def _bounded(value: float, low: float, high: float) -> dict[str, Any]:
    ends = [float(end) if math.isfinite(end) else None for end in (low, high)]
    return {"value": float(value), "interval": ends}


def described(found: Found, basis: Basis, is_flattered: bool = False) -> dict[str, Any]:
    """`is_flattered` if the policy learned from these rows, and so from their luck."""
    effective, gain = _effective_rows(found), found.gain
    if _is_outside(found):  # a guess must say nothing good of steps that the log never saw
        worst = found.steps * basis.rewards[0] - basis.logged["value"]
        gain = min(gain, gain + found.far_share * (worst - gain))
    below = above = _doubt(found, basis)
    if effective < FEW_ROWS / 10 and basis.method != "model":
        below = above = math.inf
    elif _is_outside(found):
        # Where every step pays alike, the worst that an unknown one can do is to end the episode.
        pays_alike = basis.unit == "episode" and basis.rewards[0] == basis.rewards[1] > 0
        below, above = below if pays_alike and found.far_share < 0.5 else math.inf, math.inf
    if basis.gamma == 1:  # a time limit that the log never met may come at any later step
        endless = math.inf if found.alive > 0.01 else 0.0
        below += found.beyond if found.beyond > 0 else endless
        above += -found.beyond if found.beyond < 0 else endless
    if is_flattered:
        below += found.gain_error / 2 if basis.method == "model" else math.inf
    value, (low, high) = basis.logged["value"] + gain, (gain - below, gain + above)
    low, high = low - found.gain_error, high + found.gain_error
    own = _bounded(value, value - below - found.value_error, value + above + found.value_error)
    verdict = "better" if low > 0 else "worse" if high < 0 else "unclear"
    return {
        "verdict": verdict,
        "to_settle": _to_settle(found, basis, low, high) if verdict == "unclear" else None,
        **own,
        "difference": _bounded(gain, low, high),
        "logged": _bounded(basis.logged["value"], *basis.logged["interval"]),
        "unit": basis.unit,
        "method": basis.method,
        "findings": list(_findings(found, basis, is_flattered)),
        "estimates": found.estimates or {"fqe": own},
        "effective_rows": effective,
        "far_share": float(found.far_share),
        "rows": len(found.weights),
        "episodes": basis.episodes,
        "horizon": basis.horizon,
        "gamma": basis.gamma,
    }


def _to_settle(found: Found, basis: Basis, low: float, high: float) -> str:
    gain, error, doubt = abs(found.gain), found.gain_error, _doubt(found, basis)
    unseen = found.steps * found.far_share * np.ptp(basis.rewards)
    if _is_outside(found) or unseen > max(gain, error) / 2:
        return (
            f"In {found.far_share:.1%} of its steps it does what the log never did. Log a trial in "
            "which the actions vary more, towards this policy's."
        )
    if not math.isfinite(error) or (basis.method != "model" and _effective_rows(found) < 10):
        return "Log more rows, and more of the actions that this policy takes."
    if gain > error + doubt and abs(found.beyond) > 0 and basis.gamma == 1:
        return "It outlasts every logged episode. Log longer ones, or give a gamma below 1."
    if not math.isfinite(low):
        return "Estimate it on rows that it did not learn from."
    if (high - low) / 2 >= 10 * (gain - doubt):
        return "The two are too near for a log of this kind to part them. Run both, and compare."
    rows = float(f"{len(found.weights) * ((high - low - 2 * doubt) / (gain - doubt)) ** 2 / 2:.1g}")
    return f"About {rows:,.0f} rows like these would settle it, or fewer with more varied actions."


def _findings(found: Found, basis: Basis, is_flattered: bool) -> Iterator[Finding]:
    rows, episodes, effective = len(found.weights), basis.episodes, _effective_rows(found)
    if _is_outside(found):
        yield finding(
            "actions_far_from_data",
            f"In {found.far_share:.0%} of its steps, the policy's state and action are unlike any "
            "that were logged, so the data cannot bound its value.",
            "error" if found.far_share > 0.5 else "warning",
        )
    if effective < FEW_ROWS and basis.method != "model":
        yield finding(
            "few_effective_rows",
            f"The estimate rests on the equal of {effective:,.0f} of the {rows:,} rows. Log more "
            "of the actions that this policy takes.",
            "error" if effective < FEW_ROWS / 10 else "warning",
        )
    if 0 < episodes < min(FEW_EPISODES, rows):
        text = f"Only {episodes} whole episodes show how much a return varies."
        yield finding("few_episodes", text)
    if basis.method == "weighting":
        low, high = (mean := mean_of(found.weights))["interval"]
        if (low > 1.1 or high < 0.9) and found.far_share <= FAR_SHARE:
            yield finding(
                "weights_off",
                f"The rows' weights average {mean['value']:.2f}, and should average 1. Either the "
                "propensities are not the chances of the logged actions, or the policy takes "
                "actions that the logging policy never would.",
            )
    elif episodes == rows:
        yield finding(
            "no_propensities",
            "The rows have no propensities, so this takes each action to earn what the like of it "
            "did. That misleads if actions were chosen by anything that is not in obs.",
            "info",
        )
    if is_flattered and basis.method == "model":
        text = "The policy learned from these rows, so the interval allows more for their luck."
        yield finding("trained_on_data", text, "info")
    elif is_flattered:
        text = "The policy learned from these very rows, so their luck flatters it. Use others."
        yield finding("trained_on_data", text)
