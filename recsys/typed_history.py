"""A history that someone typed: entries of an item's id, with or without a rating."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rlbuf.buffers.data.notes import note
from rlbuf.training.errors import InputError
from rlbuf.training.text import decode

from .recommender import Pasts, Recommender


def read_entries(path: Path) -> list[str]:
    try:
        text = decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) == 1 and ":" in lines[0]:  # ID:RATING,ID:RATING
        return lines[0].split(",")
    for line in lines:
        if len(re.split("[;\t]" if re.search("[;\t]", line) else ",", line)) > 2:
            raise InputError(f"{path} has the line {line!r}. Give one ID or ID,RATING a line.")
    return lines


def typed_past(entries: Iterable[str], recommender: Recommender) -> Pasts:
    items, ratings, unknown = [], [], []
    for entry in filter(None, map(str.strip, entries)):
        name, rating = entry, None
        parts = re.fullmatch(r'"?(.+?)"?\s*[:,;\t]\s*"?([^:;\t"]*)"?', entry)
        if entry not in recommender.index and parts and parts[1] in recommender.index:
            name, rating = parts[1], _rating(parts[2], entry)
        if name in recommender.index:
            items.append(recommender.index[name])
            ratings.append(recommender.scaled(rating))
        else:
            unknown.append(entry)
    if unknown:
        note(f"Skipped, as training never saw them: {', '.join(unknown)}")
    if not items:
        note("With no history to go by, these are the most popular items.")
    return Pasts(
        np.array(items, np.int32), np.array(ratings, np.float32), np.array([0, len(items)])
    )


def _rating(text: str, entry: str) -> float | None:
    try:
        rating = float(text.replace(",", ".")) if text else None
    except ValueError:
        rating = math.nan
    if rating is not None and not abs(rating) < 1e30:
        raise InputError(f"the rating in {entry!r} is not a number. Write ID or ID:RATING.")
    return rating
