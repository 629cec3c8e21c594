"""From a log as it was read to `Histories`. Nothing is fitted on a held-out row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from rlbuf.buffers.data import Array

from ..reading import Finding, Log, LogError
from .histories import Histories, Part
from .neighbours import unit_scale


@dataclass(frozen=True)
class Plan:
    """The settings of the spec's `data` section that shape the prepared log."""

    positive: str | Mapping[str, float] | None
    reward: Mapping[str, float] | None
    split: str
    held_out: float
    min_history: int
    frame_size: int
    embedding_size: int
    seed: int

    def columns(self) -> list[str]:
        """The log's columns that these settings name."""
        named = [self.positive] if isinstance(self.positive, str) else list(self.positive or ())
        return [name for name in (*named, *(self.reward or ())) if name != "all"]


def _finding(code: str, message: str) -> Finding:
    return {"code": code, "severity": "warning", "message": message}


def in_order(log: Log) -> Array:
    """The rows by user and then by time. Ties keep the file's order."""
    order = np.arange(len(log.user)) if log.time is None else np.argsort(log.time, kind="stable")
    return order[np.argsort(log.user[order], kind="stable")]


def feedback(log: Log, scale: list[float] | None) -> Array:
    """What a history says of each item besides its id."""
    if scale is not None and "rating" in log.values:
        scaled: Array = (log.values["rating"] - np.float32(scale[0])) / np.float32(scale[1])
        return scaled
    return log.values.get("click", np.ones(len(log.user), np.float32))


def _split(log: Log, kept: Array, plan: Plan) -> Array:
    part = np.zeros(len(log.user), np.int8)
    if plan.split == "users":
        users = np.random.default_rng(plan.seed).permutation(
            np.flatnonzero(np.bincount(log.user[kept]))
        )
        held = max(1, round(plan.held_out * len(users)))
        of_user = np.zeros(len(log.user_ids), np.int8)
        of_user[users[:held]], of_user[users[held : 2 * held]] = Part.TEST, Part.VALIDATION
        return of_user[log.user]
    if plan.split == "time":
        if log.time is None:
            raise LogError("a split by time needs a time column, and the log has none", ("split",))
        rows = np.flatnonzero(kept)
        rows = rows[np.argsort(log.time[rows], kind="stable")[::-1]]
        held = max(1, round(plan.held_out * len(rows)))
        part[rows[:held]], part[rows[held : 2 * held]] = Part.TEST, Part.VALIDATION
    return part


def _positive(log: Log, rule: str | Mapping[str, float] | None) -> Array:
    rule = rule or ("click" if "click" in log.values else "all")
    positives = np.ones(len(log.user), bool)
    if not isinstance(rule, str):
        for name, least in rule.items():
            positives &= log.values[name] >= np.float32(least)
    elif rule != "all":
        positives &= log.values[rule] > 0
    return positives


def prepare(
    log: Log,
    plan: Plan,
    given: tuple[Array, Array] | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Histories:
    """`given` is the ids and vectors of the user's own embeddings."""
    findings = list(log.findings)
    lengths = np.bincount(log.user)
    kept = lengths[log.user] >= plan.min_history
    if not kept.all():
        short = np.count_nonzero((lengths > 0) & (lengths < plan.min_history))
        text = (
            f"{short:,} users with under {plan.min_history} rows are left out (data.min_history)."
        )
        findings.append(_finding("short_histories", text))
    if not kept.any():
        raise LogError(f"no user has {plan.min_history} rows or more", ("min_history",))
    part, positive = _split(log, kept, plan), _positive(log, plan.positive)
    trains = kept & (part == Part.TRAIN)
    if not trains.any():
        raise LogError("the log is too small to hold any of it out. Use split: none", ("split",))
    if not (trains & positive).any():
        raise LogError("no training row counts as positive", ("positive",))

    scale, liked = None, log.values["like"] > 0 if "like" in log.values else None
    if "rating" in log.values:
        ratings = log.values["rating"][trains]
        scale = [float(ratings.mean(dtype=float)), float(ratings.std(dtype=float)) or 1.0]
        scale += [float(ratings.min()), float(ratings.max())]
        liked = log.values["rating"] >= np.float32(scale[0])
    rating = reward = feedback(log, scale)
    if plan.reward:
        reward = np.sum([np.float32(w) * log.values[name] for name, w in plan.reward.items()], 0)

    known = np.bincount(log.item[trains], minlength=len(log.item_ids)) > 0
    index = (np.cumsum(known) * known).astype(np.int32)
    order = in_order(log)
    order = order[kept[order]]
    histories = Histories(
        log.user[order], index[log.item[order]], rating[order], reward[order], positive[order],
        None if liked is None else liked[order], part[order], np.append("", log.item_ids[known]),
        np.zeros((0, 0), np.float32), scale, plan.frame_size, findings,
    )  # fmt: skip
    del order, rating, reward
    if not len(histories.transitions(Part.TRAIN)):
        raise LogError("no training user has two rows, so there is no next item to learn")
    if given is None:
        histories.embeddings = histories.neighbours.embeddings(plan.embedding_size, progress)
    else:
        histories.embeddings = _match_embeddings(histories, log, *given)
    return histories


def _match_embeddings(histories: Histories, log: Log, ids: Array, vectors: Array) -> Array:
    row_of = {name: row for row, name in enumerate(ids.tolist())}
    names = histories.item_ids[1:].tolist()
    rows = np.array([row_of.get(name, -1) for name in names])
    if (rows < 0).all():
        raise LogError(
            f"it has none of the log's items: its ids look like {str(ids[0])!r}, "
            f"and the log's like {names[0]!r}",
            ("embeddings",),
        )
    if (rows < 0).any():
        text = (
            f"{np.count_nonzero(rows < 0):,} items, such as {names[int(rows.argmin())]!r}, "
            "are not in data.embeddings, and get zeros."
        )
        histories.findings.append(_finding("missing_embeddings", text))
    in_log = np.isin(ids, log.item_ids)
    for unused, why in (
        (~in_log, "are not in the log"),
        (in_log & ~np.isin(ids, histories.item_ids[1:]), "have no training row"),
    ):
        if unused.any():
            text = (
                f"{unused.sum():,} of the {len(ids):,} rows of data.embeddings are not used: "
                f"their items, such as {str(ids[unused.argmax()])!r}, {why}."
            )
            histories.findings.append(_finding("unused_embeddings", text))
    table = np.zeros((len(names) + 1, vectors.shape[1]), np.float32)
    table[1:][rows >= 0] = vectors[rows[rows >= 0]]
    return unit_scale(table, histories.neighbours.counts)
