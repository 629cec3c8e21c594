"""Files of items: a history, a plain list or titles to read, and recommendations to write."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from rlbuf.core import privacy
from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError, InputError, naming, reading
from rlbuf.core.findings import listed
from rlbuf.core.notes import note
from rlbuf.core.progress import report
from rlbuf.core.roles import simplified
from rlbuf.readers.tables.model import TableFormat
from rlbuf.readers.tables.table import header_of, read_cells
from rlbuf.readers.text import small_text
from rlbuf.training.export.answers import TYPED, write_typed
from rlbuf.training.export.csv_files import is_formula, write_csv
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
    return [line for line in text.split("\n") if line.strip()]


def _cells(line: str, index: Mapping[str, int]) -> list[str]:
    """An id may hold any of the marks that part them."""
    if (line := line.strip()) in index:
        return [line]
    ways = []
    for marks in r"\t", ";", r",;\t", r",;|\s\[\]":
        found = re.findall(rf'\s*"((?:[^"]|"")*)"|([^{marks}]+)', line)
        ways.append(
            [own for cell, bare in found if (own := cell.replace('""', '"') or bare.strip())]
        )
    if 2 * sum(cell in index for cell in ways[-1]) <= len(ways[-1]):  # the words of a title
        ways.pop()
    return max(
        ways[::-1], key=lambda cells: (sum(cell in index for cell in cells), cells == ways[2])
    )


def _listed_ids(path: Path, index: Mapping[str, int]) -> list[str]:
    """Of the columns named like an id, the one with most known; or else the first, or all."""
    header = header_of(path, _ItemTable())
    named = [n for n, h in enumerate(header) if simplified(h) in _ID_COLUMNS and h not in index]
    if named:
        lone = "\x1f" if len(header) == 1 else None  # then a line may have several ids
        table = read_cells(path, _ItemTable(separator=lone)).cells
        columns = (table.to_series(n).to_list() for n in named)
        ids = max(columns, key=lambda ids: len(index.keys() & ids))
        return [cell for own in ids for cell in _cells(own, index)]
    rows = [cells for line in _lines(path) if (cells := _cells(line, index))]
    later = [cell for cells in rows for cell in cells[1:]]
    known = [cell for cell in later if cell in index]
    if len(rows) > 1 and all(map(str.isdecimal, known)):  # which a year or a count may equal
        if 2 * len(known) <= len(later) and not (known and all(map(str.isdecimal, later))):
            return [cells[0] for cells in rows]
        if len(set(map(len, rows))) == 1:
            raise InputError(
                f"{path} has lines such as {listed(rows[0], 5)}, which could all be ids, or an id "
                "and facts about it. Give one id a line, or a header that names the item_id."
            )
    return [cell for cells in rows for cell in cells]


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


def split_entries(text: str, index: Mapping[str, int]) -> list[str]:
    """ID,ID:RATING,... A comma that is in quotes, or inside a known id, parts nothing."""
    pieces, entries = re.findall(r'(?:\s*"(?:[^"]|"")*"(?=\s*(?:[:,]|$)))?[^,]*,', text + ","), []
    most = 1 + max(name.count(",") for name in index)
    while pieces:
        joined = ["".join(pieces[:n])[:-1].strip() for n in range(1, most + 1)[: len(pieces)]]
        known = (n for n, own in enumerate(joined) if index.keys() & {own, own.rpartition(":")[0]})
        entries.append(joined[last := max(known, default=0)])
        del pieces[: last + 1]
    return [_unquoted(entry, index) for entry in entries]


def _unquoted(entry: str, index: Mapping[str, int]) -> str:
    parts = entry not in index and re.fullmatch(r'\s*"((?:[^"]|"")*)"\s*(?:[,;\t:](.*))?', entry)
    return parts[1].replace('""', '"') + f":{parts[2]}" * bool(parts[2]) if parts else entry


def read_entries(path: Path, index: Mapping[str, int]) -> list[str]:
    lines = _lines(path)
    if len(lines) == 1 and ":" in lines[0]:  # ID:RATING,ID:RATING
        return split_entries(lines[0], index)
    return [_entry(line.strip(), index, path) for line in lines]


def _entry(line: str, index: Mapping[str, int], path: Path) -> str:
    if line in index or line != (line := _unquoted(line, index)):
        return line
    for mark in reversed([*re.finditer("[:,;\t]", line)]):
        name, rest = line[: mark.start()], line[mark.end() :]
        if name in index and not re.search("[;\t]" + "|," * (mark[0] == ","), rest):
            return f"{name}:{rest}"
    if len(re.split("[;\t]" if re.search("[;\t]", line) else ",", line)) > 2:
        raise InputError(f"{path} has the line {line!r}. Give one ID or ID,RATING a line.")
    return line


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
    def is_ours(other: Path) -> bool:
        return tuple(header_of(other, TableFormat(header=True))[:3]) == _HEADER

    outputs.claim(path, "a list of recommendations", is_ours)


def check_ids(path: Path, ids: Iterable[str]) -> None:
    """For a user who has not said how a CSV is to give them."""
    if path.suffix.lower() in TYPED:
        return
    if odd := [name for name in ids if is_formula(name)]:
        raise InputError(
            f"a spreadsheet would run ids such as {listed(odd, 3)} as formulas. Give --exact-ids "
            "for a CSV that a program reads, or --marked-ids to put a ' before them. An --out "
            "that ends in .parquet or .jsonl gives every id exactly."
        )


def write_lists(
    path: Path,
    users: list[str],
    lists: Iterable[Listed],
    titles: Titles | None,
    has_scores: bool,
    is_exact: bool,
) -> None:
    def rows() -> Iterator[list[object]]:
        for done, (user, own) in enumerate(zip(users, lists, strict=True)):
            report("recommending", done / len(users))
            for rank, (item, score) in enumerate(zip(*own, strict=True), 1):
                title = [] if titles is None else [titles.get(item, "")]
                yield [user, rank, item, *title, *[round(score, 5)] * has_scores]

    more = [("title", str)] * (titles is not None) + [("score", float)] * has_scores
    schema, left = dict([*zip(_HEADER, (str, int, str), strict=True), *more]), rows()
    if (suffix := path.suffix.lower()) not in TYPED:
        return write_csv(
            path, [*schema], left, "\t" if suffix == ".tsv" else ",", (0, 2) * is_exact
        )
    parts = chain([[]], iter(lambda: [*islice(left, 100_000)], []))
    write_typed(path, pl.concat(pl.DataFrame(part, schema, orient="row") for part in parts))
