"""A user's taste: the vectors of the items that they met, weighted by how they surprised us."""

from typing import Any

import numpy as np
from scipy import sparse

from rlbuf.core.data import Array

_LEVEL_ROWS, _TASTE_ROWS = 8, 30  # so many ordinary rows are added to each history


def profile_of(sums: Any) -> dict[str, Any]:
    """From the sums of `Surprises.terms` over histories, as arrays or tensors."""
    half = sums.shape[1] // 2
    rows, level = sums[:, -1:], sums[:, half - 1 : half] / (sums[:, -1:] + _LEVEL_ROWS)
    taste = (sums[:, : half - 1] - level * sums[:, half:-1]) / (rows / _TASTE_ROWS + 1)
    return {"level": level, "taste": taste}


class Surprises:
    """Each row's main response, less its item's `rates`. A row's code is 2 * item + response."""

    def __init__(self, user: Array, codes: Array, rates: Array, users: int) -> None:
        self._sizes = (np.arange(2) - rates[:, None]).reshape(-1, 1)
        self._rows = sparse.csr_array((np.ones(len(user)), (user, codes)), (users, 2 * len(rates)))

    def terms(self, vectors: Array) -> Array:
        """What a row adds to its user's sums, by its code."""
        own = np.column_stack([vectors, np.arange(len(vectors)) > 0]).repeat(2, 0)
        return np.hstack([self._sizes * own, own]).astype(np.float32)

    def profiles(self, vectors: Array) -> dict[str, Array]:
        return profile_of((self._rows @ self.terms(vectors)).astype(np.float32))

    def factors(self, size: int) -> Array:
        """Items' vectors: the leading directions of the surprises, less the next one's noise."""
        rows = self._rows * self._sizes.T / np.sqrt(self._rows.sum(1) + _TASTE_ROWS)[:, None]
        matrix = rows.tocsr()[:, ::2] + rows.tocsr()[:, 1::2]
        basis = np.random.default_rng(0).standard_normal((matrix.shape[1], size + 1))
        for _ in range(20):
            basis, values, _ = np.linalg.svd(matrix.T @ (matrix @ basis), full_matrices=False)
        vectors = basis * np.sqrt(values - values[-1])
        return np.pad(vectors, ((0, 0), (0, size)))[:, :size]
