"""A log in a few figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.buffers.audit.histograms import Histogram
from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError, InputError
from rlbuf.readers.steps.steps_table import hint_for
from rlbuf.training.spec.data_options import data_source
from rlbuf.training.spec.validation import validate

from ..reading import LogFormat, read_log
from ..reading.names import is_header_of_a_log

MOST_BINS = 12


def _rating_bins(ratings: Array) -> Histogram:
    edges, counts = np.unique(ratings, return_counts=True)
    if len(edges) > MOST_BINS:
        counts, edges = np.histogram(edges.astype(np.float64), 10, weights=counts)
    return {"edges": [float(f"{edge:.7g}") for edge in edges], "counts": counts.tolist()}


def _length_bins(lengths: Array) -> Histogram:
    """Bins that double, since a few users have most of the rows. Each leaves out its end."""
    low, high = int(lengths.min()).bit_length() - 1, int(lengths.max()).bit_length()
    edges = 2 ** np.arange(low, high + 1)
    return {"edges": edges.tolist(), "counts": np.histogram(lengths, edges)[0].tolist()}


def summary_of(path: Path, assignments: Sequence[str]) -> dict[str, Any]:
    """`assignments` say how to read it."""
    with (source := data_source(assignments)).locating():
        format = validate(LogFormat, source.get("data") or {}, ("data",), "reading a log")
    try:
        log = read_log(path, format)
    except FormatError as error:
        hint = hint_for(path, is_header_of_a_log) if error.key == ("columns",) else ""
        raise InputError(f"{error}{hint}") from None
    lengths = np.bincount(log.user)
    means = {name: float(column.mean(dtype=np.float64)) for name, column in log.values.items()}
    means = {name: mean for name, mean in means.items() if name != "position"}
    histograms = {"History lengths": _length_bins(lengths)}
    if "rating" in log.values:
        histograms["Ratings"] = _rating_bins(log.values["rating"])
    return {
        "kind": "log",
        "path": str(path),
        "rows": len(log.user),
        "users": len(log.user_ids),
        "items": len(log.item_ids),
        "mean_rating": means.pop("rating", None),
        "responses": means,
        "columns": log.columns,
        "history_lengths": {
            "min": int(lengths.min()),
            "median": float(np.median(lengths)),
            "mean": float(lengths.mean()),
            "max": int(lengths.max()),
        },
        "histograms": histograms,
        "findings": log.findings,
    }
