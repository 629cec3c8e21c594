"""From a log as it was read to `Histories`. Nothing is fitted on a held-out row."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import finding

from ..reading import Log
from ..settings import LogTaskSettings
from . import meaning
from .embedding_files import Embeddings
from .features import look_alikes
from .histories import Histories, Part
from .neighbours import unit_scale
from .splits import parts_of

FEWEST_USERS = 20
"""In a log of fewer, too little would be left to learn from if private items were hidden."""


def in_order(log: Log) -> Array:
    """The rows by user and then by time, with each slate together. Ties keep the file's order."""
    order = log.by_time()
    order = order[np.argsort(log.user[order], kind="stable")]
    if log.request is None:
        return order
    slates = pl.DataFrame({"user": log.user[order], "request": log.request[order]}).with_row_index()
    firsts = slates.select(pl.col("index").min().over("user", "request")).to_series().to_numpy()
    return order[np.lexsort((log.values.get("position", log.user)[order], firsts))]


def slate_starts(log: Log, order: Array) -> Array | None:
    """For each of the rows in this order, the first that was shown together with it."""
    if log.request is None:
        return None
    is_first = np.append(True, (np.diff(log.user[order]) != 0) | (np.diff(log.request[order]) != 0))
    return np.asarray(np.flatnonzero(is_first)[is_first.cumsum() - 1])


def feedback(log: Log, scale: list[float] | None, disliked: float | None = None) -> Array:
    """What a history says of each item besides its id. A refusal is below `disliked`."""
    if scale is not None and log.ratings is not None:
        own: Array = (log.ratings - np.float32(scale[0])) / np.float32(scale[1])
    else:
        names = ["click", *["like"] * (disliked is not None)]
        given = [log.values[name] for name in names if name in log.values]
        own = given[0] if given else np.ones(len(log.user), np.float32)
    if disliked is None or not (is_refused := meaning.refusals(log) > 0).any():
        return own
    return np.where(is_refused & (own >= disliked), np.float32(disliked - 1), own)


def rewards(log: Log, weights: Mapping[str, float] | None, scale: list[float] | None) -> Array:
    if weights:
        return np.asarray(np.sum([np.float32(w) * log.values[n] for n, w in weights.items()], 0))
    return log.values["event"] if "event" in log.values else feedback(log, scale)


def _ages(log: Log, order: Array) -> Array | None:
    """Counted back from the end, so that rounding ties only early times."""
    if log.time is None:
        return None
    time = log.time[order]
    time -= time.max()
    return time.astype(np.float32)


def _private(histories: Histories) -> Array:
    trains, size = histories.part == Part.TRAIN, len(histories.item_ids)
    items, users, someone = (
        histories.item[trains],
        histories.user[trains],
        np.full(size, -1, np.int32),
    )
    someone[items] = users
    others = np.bincount(items[users != someone[items]], minlength=size)
    return np.asarray((someone >= 0) & (others == 0))


def prepare(
    log: Log, data: LogTaskSettings, given: Embeddings | None, features: pl.DataFrame | None = None
) -> Histories:
    """`given` are the user's own. The split goes by `data.seed`."""
    findings = list(log.findings)
    lengths, least = np.bincount(log.user), data.min_history
    if not (kept := lengths[log.user] >= least).any():
        raise FormatError(f"no user has {least} rows or more", ("min_history",))
    if short := np.count_nonzero((lengths > 0) & (lengths < least)):
        text = f"{short:,} users with under {least} rows are left out (data.min_history)."
        findings.append(finding("short_histories", text))
    usual, order = meaning.usual_rule(log, data.as_is), in_order(log)
    rule = data.positive or usual
    positive = meaning.positives(log, rule)
    part = parts_of(log, data, kept, positive, order, slate_starts(log, order))
    if has_dislikes := not data.as_is and data.positive in (None, usual) and data.positive != "all":
        positive &= ~meaning.taken_back(log, order, part)
    settled = log.settled | ({} if data.as_is or rule == "all" else {"positive": rule})
    settled["repeats"] = meaning.has_repeats(log, order, positive)
    trains = kept & (part == Part.TRAIN)
    if not trains.any():
        raise FormatError("the log is too small to hold any of it out. Use split: none", ("split",))
    if not (trains & positive).any():
        raise FormatError("no training row counts as positive", ("positive",))

    scale, liked = None, log.values["like"] > 0 if "like" in log.values else None
    if log.ratings is not None:
        ratings = log.ratings[trains]
        scale = [float(ratings.mean(dtype=float)), float(ratings.std(dtype=float)) or 1.0]
        scale += [float(ratings.min()), float(ratings.max())]
        liked = log.ratings >= np.float32(scale[0])
    disliked = meaning.disliked_below(log, scale) if has_dislikes else None
    rating = feedback(log, scale, disliked)
    reward = rewards(log, data.reward, scale) if data.reward or "event" in log.values else rating

    known = np.bincount(log.item[trains], minlength=len(log.item_ids)) > 0
    index = (np.cumsum(known) * known).astype(np.int32)
    ids, alikes = np.append("", log.item_ids[known]), np.zeros((0, 0), np.int32)
    if features is not None:
        others, alikes = look_alikes(features, ids, np.bincount(index[log.item[trains]]), findings)
        row_of = {name: row for row, name in enumerate(others, len(ids))}
        index[~known] = [row_of.get(name, 0) for name in log.item_ids[~known].tolist()]
        ids = np.append(ids, others) if others else ids
    order = order[kept[order]]
    histories = Histories(
        log.user[order], index[log.item[order]], rating[order], reward[order], positive[order],
        None if liked is None else liked[order], part[order], ids,
        np.zeros((0, 0), np.float32), scale, data.frame_size, findings, int(known.sum()) + 1,
        alikes, log.values["propensity"][order] if "propensity" in log.values else None,
        slate_starts(log, order), _ages(log, order), settled, disliked,
        None if log.time is None else float(log.time.max()),
    )  # fmt: skip
    del order, rating, reward
    if not len(histories.transitions(Part.TRAIN)):
        raise FormatError("no training user has two rows, so there is no next item to learn")
    if not data.as_is and len(histories.starts) > FEWEST_USERS:
        histories.private = _private(histories)
    if given is None:
        histories.embeddings = vectors = histories.neighbours.embeddings(data.embedding_size)
        if histories.private is not None:
            vectors[histories.private, :-1] = 0  # all but their popularity
    else:
        histories.embeddings = _match_embeddings(histories, *given)
    if len(alikes):
        histories.embeddings[histories.trained :] = histories.embeddings[alikes].mean(1)
    return histories


def _match_embeddings(histories: Histories, ids: Array, vectors: Array) -> Array:
    row_of = {name: row for row, name in enumerate(ids.tolist())}
    names = histories.item_ids[1 : histories.trained].tolist()
    rows = np.array([row_of.get(name, -1) for name in names])
    if (rows < 0).all():
        raise FormatError(
            f"it has none of the log's items: its ids look like {str(ids[0])!r}, "
            f"and the log's like {names[0]!r}",
            ("embeddings",),
        )
    if (rows < 0).any():
        text = (
            f"{np.count_nonzero(rows < 0):,} items, such as {names[int(rows.argmin())]!r}, "
            "are not in data.embeddings, and get zeros."
        )
        histories.findings.append(finding("missing_embeddings", text))
    if len(unused := ids[~np.isin(ids, names)]):
        text = (
            f"{len(unused):,} of the {len(ids):,} rows of data.embeddings are not used: "
            f"their items, such as {str(unused[0])!r}, have no training row."
        )
        histories.findings.append(finding("unused_embeddings", text))
    table = np.zeros((len(histories.item_ids), vectors.shape[1]), np.float32)
    table[1 : histories.trained][rows >= 0] = vectors[rows[rows >= 0]]
    return unit_scale(table, histories.neighbours.counts)


def check_propensities(chances: Array) -> None:
    if len(bad := chances[~((chances > 0) & (chances <= 1))]):
        raise FormatError(
            "a propensity is the chance that a row's item had, above 0 and at most 1. "
            f"{len(bad):,} are not, such as {bad[0]:g}",
            ("columns", "propensity"),
        )
