"""Side-by-side timing. Machines drift, so contenders take turns and only ratios are compared."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

OURS = "rlbuf"


@dataclass
class Comparison:
    work: str
    unit: str
    floor: float
    """The ratio that rlbuf must reach."""
    seconds: dict[str, list[float]]
    """For one unit of work, a figure for each round."""
    note: str = ""

    def median(self, contender: str) -> float:
        return statistics.median(self.seconds[contender])

    @property
    def peer(self) -> str:
        return min((name for name in self.seconds if name != OURS), key=self.median)

    @property
    def ratio(self) -> float:
        """The median over rounds of the fastest peer's time over ours.

        Runs to a target have nothing in common but a seed, so there it is the ratio of medians.
        """
        if self.unit == "run":
            return self.median(self.peer) / self.median(OURS)
        rounds = zip(self.seconds[self.peer], self.seconds[OURS], strict=True)
        return statistics.median(theirs / ours for theirs, ours in rounds)


def take_turns(
    contenders: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1, units: int = 1
) -> dict[str, list[float]]:
    """Time `calls` calls of each contender in every round. A call does `units` of work."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            call = contenders[name]
            start = time.perf_counter()
            for _ in range(calls):
                call()
            seconds[name].append((time.perf_counter() - start) / (calls * units))
    return seconds
