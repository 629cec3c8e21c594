"""One pass over a field: its range, its non-finite rows, and a hash of each row."""

import zlib
from collections.abc import Iterable

import numpy as np

from rlbuf.core.data import Array

from .advice import Tally
from .histograms import Range


def hash_rows(chunk: Array, name: str) -> Array:
    """64 bits for each row. Sums of these over a row's fields are hashes of the whole."""
    if chunk.dtype.kind == "f":
        with np.errstate(over="ignore"):
            chunk = chunk.astype(np.float32) + np.float32(0)  # so -0.0 is 0.0, in either precision
    raw = np.ascontiguousarray(chunk).reshape(len(chunk), -1).view(np.uint8)
    words = raw.view(np.uint32) if raw.shape[1] % 4 == 0 else raw
    rng = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
    factors = rng.integers(2**64, size=words.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes: Array = np.einsum("ij,j->i", words, factors)
    return hashes


class FieldScan:
    def __init__(self, chunks: Iterable[Array] = ()) -> None:
        self.span, self.non_finite = Range(), Tally()
        self._first: Array | None = None
        self.varies = False
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: Array) -> None:
        before = self.span.non_finite
        self.span.add(chunk)
        is_finite = self.span.non_finite == before
        self.non_finite.mark(np.zeros(len(chunk), bool) if is_finite else ~np.isfinite(chunk))
        if self._first is None:
            self._first = chunk[:1].copy()
        self.varies = self.varies or bool((chunk != self._first).any())
