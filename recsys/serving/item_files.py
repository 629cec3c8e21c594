"""Files of items: a history, a plain list or titles to read, and recommendations to write."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from rlbuf.core import privacy
from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError, InputError, naming, reading
from rlbuf.core.findings import listed
from rlbuf.core.notes import note
from rlbuf.core.progress import report
from rlbuf.core.roles import simplified
from rlbuf.readers.tables.table import header_of, read_cells
from rlbuf.readers.text import small_text
from rlbuf.training.export.csv_files import write_csv
from rlbuf.training.saved import outputs

from ..reading import LogFormat, read_table
from ..reading.names import HEADINGS, NAMES
from ..recommender import Ranked

_ID_COLUMNS = {"id"}.union(*NAMES["item"])
_TITLE_COLUMNS = ("title", "name", "movie_title", "item_name", "product_name")
_HEADER = ("user", "rank", "item")

Titles = dict[str, str]
Listed = tuple[list[str], list[float]]
"""One user's items, and their scores."""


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
    named = [n for n, h in enumerate(header) if simplified(h) in _ID_COLUMNS and h not in index]
    if named:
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


def allowed_by(allow: Path | None, exclude: Path | None, index: Mapping[str, int]) -> Array | None:
    allowed = listed_items(allow, index) if allow else None
    if exclude:
        allowed = ~listed_items(exclude, index) & (True if allowed is None else allowed)
    if allowed is not None and not allowed[1:].any():
        raise InputError("--allow and --exclude leave none of the policy's items.")
    return allowed


def read_entries(path: Path) -> list[str]:
    lines = _lines(path)
    if len(lines) == 1 and ":" in lines[0]:  # ID:RATING,ID:RATING
        return lines[0].split(",")
    for line in lines:
        if len(re.split("[;\t]" if re.search("[;\t]", line) else ",", line)) > 2:
            raise InputError(f"{path} has the line {line!r}. Give one ID or ID,RATING a line.")
    return lines


def read_titles(path: Path, index: Mapping[str, int]) -> Titles:
    """The ids are the first column, and the titles are the second unless another is named so."""
    with naming("--titles"):
        table = read_table(path)
        if table.width < 2:
            raise FormatError(f"{path} needs a column of ids and one of titles.")
        if index.keys().isdisjoint(ids := table.to_series(0)):
            raise FormatError(f"the first column of {path} has no item's id.")
    if len(repeated := ids.filter(~ids.is_first_distinct())):
        note(
            f"{path} has more than one row for {repeated.n_unique():,} of its ids, such as "
            f"{repeated[0]!r}. The last title of each is used."
        )
    named = [name for name in table.columns[1:] if name.lower() in _TITLE_COLUMNS]
    return dict(zip(ids, table[named[0] if named else table.columns[1]], strict=True))


def as_ids(ranked: Iterable[Ranked], ids: Array) -> Iterator[Listed]:
    for chunk in ranked:
        for best, scores in zip(*chunk, strict=True):
            yield ids[best[best > 0]].tolist(), scores[best > 0].tolist()


def claim(path: Path) -> None:
    outputs.claim(path, "a list of recommendations", outputs.table(_HEADER))


def write_lists(
    path: Path, users: list[str], lists: Iterable[Listed], titles: Titles | None, has_scores: bool
) -> None:
    def rows() -> Iterable[list[object]]:
        for done, (user, own) in enumerate(zip(users, lists, strict=True)):
            report("recommending", done / len(users))
            for rank, (item, score) in enumerate(zip(*own, strict=True), 1):
                title = [] if titles is None else [titles.get(item, "")]
                yield [user, rank, item, *title, *[round(score, 5)] * has_scores]

    write_csv(path, [*_HEADER, *["title"] * (titles is not None), *["score"] * has_scores], rows())
