"""What a study returns, which is also what `--json` prints."""

from typing import Literal, NotRequired, TypedDict


class Failure(TypedDict):
    seed: int | None
    run: str
    error: str


class Figures(TypedDict):
    """Of one variant. The lists have an entry for each run with a score."""

    name: str
    scores: list[float]
    seeds: list[int | None]
    runs: list[str]
    iqm: float | None
    interval: list[float] | None
    areas: list[float]
    auc: float | None
    seconds: float | None
    beats_first: float | None
    p_value: float | None
    verdict: Literal["better", "worse", "within noise"] | None
    failed: list[Failure]


class Report(TypedDict):
    metric: str
    variants: list[Figures]
    tasks: list[str]
    out: str
    curve: str | None
    reused: NotRequired[int]


class Trial(TypedDict):
    trial: int
    settings: dict[str, object]
    outcome: Literal["done", "pruned", "failed"]
    validation: float | None
    error: str | None


class SweepReport(Report):
    trials: list[Trial]
    best: Trial
    spec: str
