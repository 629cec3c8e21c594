"""Items that someone typed: a history, with or without ratings, or a plain list."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from rlbuf.core import privacy
from rlbuf.core.data import Array
from rlbuf.core.errors import InputError, reading
from rlbuf.core.findings import listed
from rlbuf.core.notes import note
from rlbuf.core.roles import simplified
from rlbuf.readers.tables.table import header_of, read_cells
from rlbuf.readers.text import small_text

from .reading import LogFormat
from .reading.names import HEADINGS, NAMES
from .recommender import Pasts, Recommender

_ID_COLUMNS = {"id"}.union(*NAMES["item"])


class _ItemTable(LogFormat):
    noun: ClassVar[str] = ""
    required: ClassVar = ("item",)


def _lines(path: Path) -> list[str]:
    privacy.inherit(path)
    with reading(path):
        text = small_text(path.read_bytes(), path)
    return [line for line in text.splitlines() if line.strip()]


def _listed_ids(path: Path, index: Mapping[str, int]) -> Iterator[str]:
    """Of the columns named like an item's id, the one with most known; or else the first."""
    header = header_of(path, _ItemTable())
    if named := [
        n for n, h in enumerate(header) if simplified(h) in _ID_COLUMNS and h not in index
    ]:
        table = read_cells(path, _ItemTable()).cells
        columns = (table.to_series(n).to_list() for n in named)
        yield from filter(None, max(columns, key=lambda ids: len(index.keys() & ids)))
        return
    lines = _lines(path)
    if len(lines) == 1 and lines[0].strip() not in index:  # ID,ID,ID
        lines = re.findall(r'(?:"[^"]*"|[^,;\t])+', lines[0])
    for line in map(str.strip, lines):
        cell = re.match(r'"((?:[^"]|"")*)"|[^,;\t]*', line)
        assert cell is not None
        yield line if line in index else (cell[1] or cell[0]).replace('""', '"').strip()


def listed_items(path: Path, index: Mapping[str, int]) -> Array:
    """A flag for each item's number."""
    flags, unknown = np.zeros(len(index) + 1, bool), []
    for number, name in enumerate(_listed_ids(path, index)):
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
    events = {name.lower(): reward for name, reward in (recommender.data.events or {}).items()}
    for entry in filter(None, map(str.strip, entries)):
        name, rating = entry, None
        parts = re.fullmatch(r'"?(.+?)"?\s*[:,;\t]\s*"?([^:;\t"]*)"?', entry)
        if entry not in recommender.index and parts and parts[1] in recommender.index:
            name, event = parts[1], parts[2].lower()
            rating = events[event] if event in events else _rating(parts[2], entry)
            if event in events and rating is None:  # left out, as in the log
                continue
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


def _rating(text: str, entry: str) -> float | None:
    try:
        rating = float(text.replace(",", ".")) if text else None
    except ValueError:
        rating = math.nan
    if rating is not None and not abs(rating) < 1e30:
        raise InputError(f"the rating in {entry!r} is not a number. Write ID or ID:RATING.")
    return rating
