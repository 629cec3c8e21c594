"""Items that someone typed: a history, with or without ratings, or a plain list."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from rlbuf.buffers.data import Array
from rlbuf.buffers.data.notes import note
from rlbuf.training.errors import InputError
from rlbuf.training.reading.findings import listed
from rlbuf.training.reading.model import simplified
from rlbuf.training.text import decode

from .reading.names import HEADINGS
from .recommender import Pasts, Recommender


def _lines(path: Path) -> list[str]:
    try:
        text = decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    return [line for line in text.splitlines() if line.strip()]


def listed_items(path: Path, index: Mapping[str, int]) -> Array:
    """A flag for each item's number. The file has an id on each line, or in its first column."""
    flags, unknown = np.zeros(len(index) + 1, bool), []
    for number, line in enumerate(map(str.strip, _lines(path))):
        cell = re.match(r'"((?:[^"]|"")*)"|[^,;\t]*', line)
        assert cell is not None
        name = line if line in index else (cell[1] or cell[0]).replace('""', '"').strip()
        flags[index.get(name, 0)] = True
        unknown += [name] * (name not in index and (number > 0 or simplified(name) not in HEADINGS))
    if unknown:
        note(f"{path}: the policy does not know {len(unknown):,} of its ids: {listed(unknown, 5)}.")
    flags[0] = False
    return flags


def read_entries(path: Path) -> list[str]:
    lines = _lines(path)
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
            name, rating = parts[1], _rating(parts[2], entry, recommender.data.events or {})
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
        np.array(items, np.int32),
        np.array(ratings, np.float32),
        np.zeros(1, int),
        np.array([len(items)]),
    )


def _rating(text: str, entry: str, events: Mapping[str, float | None]) -> float | None:
    for reward in (reward for name, reward in events.items() if name.lower() == text.lower()):
        return reward
    try:
        rating = float(text.replace(",", ".")) if text else None
    except ValueError:
        rating = math.nan
    if rating is not None and not abs(rating) < 1e30:
        raise InputError(f"the rating in {entry!r} is not a number. Write ID or ID:RATING.")
    return rating
