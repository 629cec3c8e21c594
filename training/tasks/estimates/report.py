"""The estimates that apply to some data, and what stands against believing them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlbuf.core.findings import Finding, finding

from .candidates import Candidate
from .fitted_q import fitted_q
from .intervals import Estimate, Found, mean_of
from .logged import Logged
from .weighting import weighted

FEW_ROWS, FEW_EPISODES = 100, 20
FAR_SHARE = 0.1


TRAINED_ON_DATA: Finding = {
    "code": "trained_on_data",
    "severity": "warning",
    "message": "The policy learned from these very rows, so their luck flatters it. Use others.",
}


def estimates_for(logged: Logged, candidate: Candidate, gamma: float = 1.0) -> dict[str, Any]:
    horizon = int(logged.lengths.max())
    is_weighted = horizon == 1 and logged.propensity is not None
    found = weighted(logged, candidate) if is_weighted else fitted_q(logged, candidate, gamma)
    return described(
        found, mean_of(logged.returns(gamma)), int(logged.is_whole.sum()), horizon, gamma
    )


def described(
    found: Found, logged: Estimate, episodes: int, horizon: int = 1, gamma: float = 1.0
) -> dict[str, Any]:
    effective = float(found.weights.sum() ** 2 / (np.square(found.weights).sum() or 1))
    return {
        "findings": list(_findings(found, episodes, effective)),
        "estimates": found.estimates,
        "logged": logged,
        "effective_rows": effective,
        "far_share": found.far_share,
        "rows": len(found.weights),
        "episodes": episodes,
        "horizon": horizon,
        "gamma": gamma,
    }


def _findings(found: Found, episodes: int, effective: float) -> Iterator[Finding]:
    rows = len(found.weights)
    if found.far_share > FAR_SHARE:
        yield finding(
            "actions_far_from_data",
            f"{found.far_share:.0%} of the policy's actions are unlike any that was logged in a "
            "like state. For those the estimate is a guess, and its interval does not show that. "
            "Log more varied actions, or train a policy that keeps nearer to them.",
            "error" if found.far_share > 0.5 else "warning",
        )
    if effective < FEW_ROWS:
        yield finding(
            "few_effective_rows",
            f"The estimate rests on the equal of {effective:,.0f} of the {rows:,} rows, which is "
            "too few to trust it or its interval. Log more of the actions that this policy takes.",
            "error" if effective < FEW_ROWS / 10 else "warning",
        )
    if episodes < FEW_EPISODES and episodes < rows:
        text = f"With only {episodes} whole episodes to resample, the interval is too narrow."
        yield finding("few_episodes", text)
    if "ips" in found.estimates:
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
