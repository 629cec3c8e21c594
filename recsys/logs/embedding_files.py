"""Item embeddings from the user's own file."""

from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.progress import report
from rlbuf.readers.tables.numbers import to_numbers

from ..reading import read_table

Embeddings = tuple[Array, Array]
"""Ids as text, and a float32 row for each."""


def read_embeddings(path: Path) -> Embeddings:
    holds_arrays = path.suffix.lower() in (".npz", ".safetensors")
    ids, vectors = _from_arrays(path) if holds_arrays else _from_table(path)
    if len(ids) != len(vectors) or not vectors.size:
        raise FormatError(f"{path} has {len(ids):,} ids and vectors of shape {vectors.shape}")
    names, counts = np.unique(ids, return_counts=True)
    if counts.max() > 1:
        raise FormatError(f"{path} has more than one vector for {str(names[counts.argmax()])!r}")
    vectors = vectors.astype(np.float32)
    if not (finite := np.isfinite(vectors).all(1)).all():
        raise FormatError(f"the vector of {str(ids[finite.argmin()])!r} in {path} is not finite")
    return ids, vectors


def _from_arrays(path: Path) -> tuple[Array, Array]:
    path.stat()
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path) as file:
                arrays = list(dict(file).values())
        else:
            arrays = list(safetensors.numpy.load_file(path).values())
    except Exception as error:  # each library has its own kinds for a damaged file
        raise FormatError(f"{path} cannot be read as plain arrays: {error}") from None
    tables = [array for array in arrays if array.ndim == 2 and array.dtype.kind in "fiu"]
    ids = [array for array in arrays if array.ndim == 1 and array.dtype.kind in "iuUS"]
    if len(tables) != 1 or len(ids) != 1:
        raise FormatError(f"{path} must hold one matrix, and one array of the ids of its rows")
    return ids[0].astype(str), tables[0]


def _from_table(path: Path) -> tuple[Array, Array]:
    """The id comes first. Then one number a column, or one column of lists."""
    if path.suffix.lower() == ".parquet":
        try:
            table = pl.read_parquet(path, glob=False)
            if table.width == 2 and table.dtypes[1].is_nested():
                vectors = np.array(table.to_series(1).to_list(), np.float64)
                return np.array(table.to_series(0).cast(pl.String), str), vectors
        except (pl.exceptions.PolarsError, ValueError, TypeError) as error:
            raise FormatError(f"{path} cannot be read as ids and vectors: {error}") from None
    ids, *columns = read_table(path).get_columns()
    if not columns:
        raise FormatError(f"{path} needs a column of ids and then the columns of their vectors")
    numbers = []
    for column in columns:
        numbers.append(to_numbers(column))
        report("reading the embeddings", len(numbers) / len(columns))
    return np.array(ids, str), np.column_stack(numbers)
