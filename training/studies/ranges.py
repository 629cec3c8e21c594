"""The spec's `sweep.ranges`: what a sweep may try for each setting."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from optuna import Trial
from pydantic import Field, StrictInt, model_validator

from rlbuf.core.errors import InputError, Key, dotted

from ..spec.sections import Mapped, Section, SweepSpec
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
    def name(self) -> str:
        return dotted(self.key)

    def value_in(self, values: Mapped) -> object:
        return SpecSource(values, "", Path()).get(*self.key)

    def suggest(self, trial: Trial) -> object:
        name, span = self.name, self.options
        if not isinstance(span, Span):  # Optuna stores only plain choices
            choices = {flow(option): option for option in span}
            return choices[trial.suggest_categorical(name, list(choices))]
        if self.is_whole:
            low, high, step = int(span.low), int(span.high), int(span.step or 1)
            return trial.suggest_int(name, low, high, step=step, log=span.log)
        value = trial.suggest_float(name, span.low, span.high, step=span.step, log=span.log)
        return min(max(float(f"{value:.6g}"), span.low), span.high)


def read(source: SpecSource) -> tuple[SweepSpec, list[Range]]:
    with source.locating():
        if not isinstance(given := source.get("sweep") or {}, dict):
            raise InputError("sweep must be a mapping, with ranges.", ("sweep",))
        settings = validate(SweepSpec, given, ("sweep",), "sweep")
        ranges = list(_ranges(settings.ranges, source, AT))
        names = [tuned.name for tuned in ranges]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"sweep.ranges has {name} twice. Keep one.", AT)
    return settings, ranges


def _ranges(given: Mapped, source: SpecSource, at: Key) -> Iterator[Range]:
    """Keys may be dotted, or nested."""
    if not given:
        raise InputError(
            f"{dotted(at)} must say what to tune, as in\n"
            "  sweep: {ranges: {agent.lr: {low: 1e-4, high: 1e-2, log: true}}}",
            at,
        )
    for name, value in given.items():
        place = (*at, name)
        key = tuple(dotted(place[len(AT) :]).split("."))
        if key[0] in ("seed", "name", "eval", "log", "sweep") or not all(key):
            raise InputError(f"{dotted(place)}: {key[0]!r} is nothing to tune.", place)
        if isinstance(value, list) and value:
            yield Range(key, source.origin(place), value)
        elif isinstance(value, dict) and value.keys() & {*Span.model_fields, "min", "max"}:
            yield Range(key, source.origin(place), validate(Span, value, place, "a range"))
        elif isinstance(value, dict):
            yield from _ranges(value, source, place)
        else:
            raise InputError(
                f"{dotted(place)} must be a list of choices, or {{low: A, high: B}}.", place
            )
