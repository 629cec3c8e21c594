"""JSON Lines as blocks of text cells, so that one set of rules reads every file form.

polars' reader gives up at a bad line without saying which, and at the NaN that Python writes. The
standard library's reads a line at a time, and can keep numbers as they are spelled.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeAlias

import polars as pl

from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed

from .account import Findings
from .records import trimmed

Records: TypeAlias = dict[int, dict[str, object]]  # by line number

_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant={"Infinity": "inf", "-Infinity": "-inf"}.get
)
_NOT_LINES = "it is JSON, but not JSON Lines. Write one whole object a line, for each row."


def is_json(start: str) -> bool:
    """Below any comments, which are then reported as lines that cannot be read."""
    return bool(re.match(r'(\s*(#|//|```).*\n)*\s*(\[\s*)?\{\s*"', start))


def _records(texts: Iterable[str], findings: Findings) -> Iterator[Records]:
    number = 0
    for text in texts:
        records, faulty = {}, []
        for line in text.split("\n")[:-1]:
            number += 1
            try:
                record = _DECODER.decode(line)
            except (ValueError, RecursionError):
                record = None
            if isinstance(record, dict):
                records[number] = record
            elif line.strip():
                faulty.append(number)
        cure = "Write one whole object a line."
        findings.tally("not_json", "that cannot be read as JSON", faulty, cure=cure)
        if records:
            yield records


def _text(value: object) -> str:
    if isinstance(value, str):  # an escape may hold half of a surrogate pair
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return "|".join(map(_text, value))
    if isinstance(value, bool):
        return str(int(value))
    return "" if value is None else json.dumps(value)


def _holds_vectors(records: Records, key: str) -> bool:
    values = [record[key] for record in records.values() if record.get(key) is not None]
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) < len(values) or len(set(map(len, lists))) != 1:
        return False
    cells = pl.Series([_text(cell) for cell in chain.from_iterable(lists)], dtype=pl.String)
    return not cells.cast(pl.Float64, strict=False).has_nulls()


def _spread(record: dict[str, object], vectors: set[str]) -> dict[str, object]:
    spread: dict[str, object] = {}
    for key, value in record.items():
        if key not in vectors:
            spread[key] = value
        elif value is not None:
            cells = value if isinstance(value, list) else [value]
            spread |= {f"{key}_{i}": cell for i, cell in enumerate(cells)}
    return spread


def _keys(records: Records) -> dict[str, None]:
    return dict.fromkeys(chain.from_iterable(records.values()))


def keys_in(texts: Iterable[str]) -> dict[str, None]:
    """Of all lines. Only a text with something new that looks like a key is parsed."""
    keys: dict[str, None] = {}
    seen: set[str] = set()
    for text in texts:
        if new := {*pl.Series([text]).str.extract_all(r'"[^"\n]*"\s*:')[0].unique()} - seen:
            seen |= new
            keys |= _keys(next(_records([text], Findings()), {}))
    return keys


def json_blocks(
    texts: Iterable[str], findings: Findings, spreads: bool, keys: dict[str, None]
) -> tuple[list[str], Iterator[pl.DataFrame]]:
    """The names and the blocks. The columns are the `keys`, or else the first block's.

    If it `spreads`, the names grow as it is read, and vectors become a column each.
    """
    parsed = _records(texts, findings)
    first = next(parsed, {})
    values = (value for record in first.values() for value in record.values())
    if all(isinstance(value, list | dict) for value in values):  # a whole table in one object
        raise FormatError(_NOT_LINES)
    vectors = {key for key in _keys(first) if spreads and _holds_vectors(first, key)}
    keys = {} if spreads else keys or _keys(first)
    names = [_text(key).strip() for key in keys]

    def blocks() -> Iterator[pl.DataFrame]:
        late: dict[str, None] = {}
        for records in chain([first], parsed):
            if vectors:
                records = {line: _spread(record, vectors) for line, record in records.items()}
            (keys if spreads else late).update(_keys(records))
            names[:] = [_text(key).strip() for key in keys]
            cells = {
                str(i): [_text(record.get(key)) for record in records.values()]
                for i, key in enumerate(keys)
            }
            block = pl.DataFrame(cells).select(trimmed(pl.all()))
            yield block.insert_column(0, pl.Series("line", list(records)))
        if unread := [_text(key) for key in late if key not in keys]:
            message = (
                f"Keys that first appear after {findings.unit} {max(first):,} were not read: "
                f"{listed(unread)}. To use one, put it on the first line too, if only as null."
            )
            findings.note("late_keys", message, "warning")

    return names, blocks()
