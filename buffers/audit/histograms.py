"""Ranges and histograms of values that arrive in chunks."""

import math
from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from rlbuf.core.data import Array

BINS = 8
_PIECE = 1 << 17  # values converted to float64 at a time


class Histogram(TypedDict):
    """`edges` has one more entry than `counts`; or as many, where each bin is a single value."""

    edges: Sequence[float]
    counts: Sequence[int]


class Range:
    """Statistics of the finite values seen, and a count of the others."""

    def __init__(self) -> None:
        self.count = self.non_finite = 0
        self.low: float = math.inf
        self.high: float = -math.inf
        self.whole = True
        self._mean = self._squares = 0.0

    def add(self, chunk: Array) -> None:
        flat = (np.abs(chunk) if chunk.dtype.kind == "c" else chunk).reshape(-1)
        for start in range(0, len(flat), _PIECE):
            self._add_piece(flat[start : start + _PIECE])

    def _add_piece(self, values: Array) -> None:
        values = values.view(np.uint8) if values.dtype == bool else values
        low, high = values.min().item(), values.max().item()
        if not (math.isfinite(low) and math.isfinite(high)):
            finite = values[np.isfinite(values)]
            self.non_finite += len(values) - len(finite)
            self.add(finite)
            return
        self.low, self.high = min(self.low, low), max(self.high, high)
        if self.whole and values.dtype.kind == "f":
            self.whole = bool((values == values.round()).all())
        with np.errstate(over="ignore", invalid="ignore"):
            centred = values.astype(np.float64)
            mean = float(centred.mean())
            centred -= mean
            squares = float(np.einsum("i,i", centred, centred))
        step, total = mean - self._mean, self.count + len(values)
        self._squares += squares + step * step * self.count * len(values) / total
        self._mean += step * len(values) / total
        self.count = total

    def to_json(self) -> dict[str, float]:
        if not self.count:
            return {}
        std = math.sqrt(self._squares / self.count)
        return {"min": self.low, "max": self.high, "mean": self._mean, "std": std}


def histogram(chunks: Iterable[Array], span: Range) -> Histogram:
    if not span.count:
        return {"edges": [], "counts": []}
    low, high = span.low, span.high
    if low == high or not math.isfinite(high - low):
        return {"edges": [low] if low == high else [low, high], "counts": [span.count]}
    each_value = span.whole and high - low < 2 * BINS
    bins = int(high - low) + 1 if each_value else BINS
    counts = np.zeros(bins, np.int64)
    for chunk in chunks:
        values = (np.abs(chunk) if chunk.dtype.kind == "c" else chunk).astype(np.float64).ravel()
        shares = (values[np.isfinite(values)] - low) / (high - low)
        places = np.rint(shares * (bins - 1)) if each_value else shares * bins
        counts += np.bincount(places.astype(np.int64).clip(0, bins - 1), minlength=bins)
    edges = (
        [int(low) + k for k in range(bins)]
        if each_value
        else np.linspace(low, high, bins + 1).tolist()
    )
    return {"edges": edges, "counts": counts.tolist()}


def range_of(chunks: Iterable[Array]) -> Range:
    span = Range()
    for chunk in chunks:
        span.add(chunk)
    return span


def histogram_of(values: Array | Sequence[float]) -> Histogram:
    chunks = [np.asarray(values)]
    return histogram(chunks, range_of(chunks))
