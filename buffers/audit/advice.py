"""What can be wrong with a buffer. Only what is certainly wrong is an error."""

from collections.abc import Iterable

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.findings import Finding, finding

EXAMPLE_ROWS = 10

_ADVICE = {
    "non_finite": (
        "One such value makes every loss that it touches, and then the weights, NaN.",
        "A simulation that blew up, or a division by zero in the reward or a normaliser.",
    ),
    "broken_chain": (
        "Values are bootstrapped from a state that did not follow, and episodes fall into pieces.",
        "An ending with no flag, an env that reuses its array, or several envs in one stream.",
    ),
    "reset_leak": (
        "A time limit bootstraps from the next episode's start instead of where it stopped.",
        "A vector env's autoreset: the true last observation is in the step's info.",
    ),
    "timeout_as_terminal": (
        "The agent is taught that the future is worth nothing in states that were merely late.",
        "One done flag for both kinds of ending. Keep truncated apart.",
    ),
    "action_out_of_bounds": (
        "The critic learns the value of actions that the env never carried out.",
        "Storing the policy's sample, or its noise, before it was clipped or scaled.",
    ),
    "forbidden_action": (
        "The agent learns from actions that it may not take, and the env may have ignored them.",
        "A policy that was not given the mask, or the mask of another step. See env.action_mask.",
    ),
    "saturated_actions": (
        "The data says little of what lies between the bounds, and an actor's gradient dies.",
        "Too much noise, a high learning rate or unscaled observations; or a bang-bang task.",
    ),
    "constant_field": (
        "It tells the agent nothing, and a normaliser divides by its zero spread.",
        "A field that was never filled in, or one array stored again and again.",
    ),
    "duplicate_rows": (
        "Those transitions weigh more than they should.",
        "Rows added twice, or the unfilled end of a preallocated buffer.",
    ),
    "no_endings": (
        "Values are carried across every reset, as if the task never ended.",
        "A flag under a name that rlbuf does not know; or a task that really has no end.",
    ),
    "unknown_endings": (
        "After a time limit the future is still worth something, and after a real end it is not.",
        "A file that divides its steps into episodes, and has no terminated or truncated flags.",
    ),
    "text_left_out": (
        "The agent does not see it, and cannot learn a task that only the text describes.",
        "A Text space in a Minari dataset, such as a mission.",
    ),
    "unknown_order": (
        "The row at each false join has a next_obs that did not follow.",
        "pyarrow's threads write the pieces as they finish. Minari's hdf5 format keeps the order.",
    ),
    "no_reward": (
        "There is nothing to learn from, other than by copying the actions, as bc does.",
        "A sparse task that exploration never solved, or a reward that was not stored.",
    ),
    "priority_collapse": (
        "Updates see the same few rows and overfit them.",
        "A few huge errors, or too high an alpha. Try rank or lap.",
    ),
}


class Tally:
    """Counts rows, and keeps the first few. Rows are numbered from 0, oldest first."""

    def __init__(self, flags: Iterable[Array] = ()) -> None:
        self.count = self.seen = 0
        self.rows: list[int] = []
        for piece in flags:
            self.mark(piece)

    def add(self, rows: Array) -> None:
        self.count += len(rows)
        self.rows = sorted([*self.rows, *np.sort(rows)[:EXAMPLE_ROWS].tolist()])[:EXAMPLE_ROWS]

    def mark(self, flags: Array) -> None:
        """For the next rows in turn: those with any flag set are counted."""
        self.add(self.seen + np.flatnonzero(flags.any(tuple(range(1, flags.ndim)))))
        self.seen += len(flags)

    @classmethod
    def everything(cls, count: int) -> "Tally":
        tally = cls()
        tally.count, tally.rows = count, list(range(min(count, EXAMPLE_ROWS)))
        return tally


def advised(code: str, message: str, tally: Tally, certain: bool = False) -> Finding:
    harm, cause = _ADVICE[code]
    found = finding(code, message, "error" if certain else "warning")
    return {**found, "count": tally.count, "rows": tally.rows, "harm": harm, "cause": cause}
