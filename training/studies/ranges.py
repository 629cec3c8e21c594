"""The spec's `sweep.ranges`: what a sweep may try for each setting."""

from dataclasses import dataclass
from typing import Self

from optuna import Trial
from pydantic import Field, StrictInt, model_validator

from rlbuf.core.errors import InputError, Key, dotted

from ..spec.sections import Mapped, Section
from ..spec.source import SpecSource
from ..spec.validation import validate
from .variants import flow

AT = ("sweep", "ranges")


class Span(Section):
    low: StrictInt | float
    high: StrictInt | float
    log: bool = False
    step: StrictInt | float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high.")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range needs a low above 0, and no step.")
        return self


@dataclass
class Range:
    key: Key
    origin: str
    options: Span | list[object]
    is_whole: bool = False

    @property
    def corners(self) -> list[object]:
        """The values to check before any trial."""
        span = self.options
        return [span.low, span.high] if isinstance(span, Span) else span

    def suggest(self, trial: Trial) -> object:
        name, span = dotted(self.key), self.options
        if not isinstance(span, Span):  # Optuna stores only plain choices
            choices = {flow(option): option for option in span}
            return choices[trial.suggest_categorical(name, list(choices))]
        if self.is_whole:
            low, high, step = int(span.low), int(span.high), int(span.step or 1)
            return trial.suggest_int(name, low, high, step=step, log=span.log)
        value = trial.suggest_float(name, span.low, span.high, step=span.step, log=span.log)
        return min(max(float(f"{value:.6g}"), span.low), span.high)


def read(given: Mapped, source: SpecSource, at: Key = AT) -> list[Range]:
    """Keys may be dotted, or nested."""
    if not given:
        raise InputError(
            f"{dotted(at)} must say what to tune, as in\n"
            "  sweep: {ranges: {agent.lr: {low: 1e-4, high: 1e-2, log: true}}}",
            at,
        )
    ranges = []
    for name, value in given.items():
        place = (*at, name)
        key = tuple(dotted(place[len(AT) :]).split("."))
        if key[0] in ("seed", "name", "eval", "log", "sweep") or not all(key):
            raise InputError(f"{dotted(place)}: {key[0]!r} is nothing to tune.", place)
        if isinstance(value, list) and value:
            ranges.append(Range(key, source.origin(place), value))
        elif isinstance(value, dict) and value.keys() & {*Span.model_fields, "min", "max"}:
            span = validate(Span, value, place, "a range")
            ranges.append(Range(key, source.origin(place), span))
        elif isinstance(value, dict):
            ranges += read(value, source, place)
        else:
            raise InputError(
                f"{dotted(place)} must be a list of choices, or {{low: A, high: B}}.", place
            )
    for index, tuned in enumerate(ranges):
        if any(tuned.key == other.key for other in ranges[:index]):
            raise InputError(f"{dotted(at)} has {dotted(tuned.key)} twice. Keep one.", at)
    return ranges
