"""Recognising data again."""

import hashlib

import numpy as np

from rlbuf.core.data import Array


def digest_arrays(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
