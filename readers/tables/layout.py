"""Finding the separator, the header and the first row from the start of a text."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.core.roles import simplified

from .account import Findings
from .model import TableFormat
from .records import records

SAMPLE_LINES = 300
TITLE_ROWS = 50

_SEPARATORS = ("::", "\t", ";", ",", "|", " ")  # a comma may be a decimal one, so it comes late
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_FIGURE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ eETZ]*")  # a number or a date

Rows: TypeAlias = list[tuple[int, list[str]]]  # line number, cells


@dataclass
class Layout:
    separator: str
    names: list[str]  # "1", "2", ... where there is no header
    has_header: bool
    first_line: int


def _rows(sample: str, separator: str) -> Rows:
    split = (
        row for frame in records([sample + "\n"], separator) for row in frame[:, :2].iter_rows()
    )
    rows = ((line, [cell.strip().strip("\u200b") for cell in cells]) for line, cells in split)
    return [(line, cells) for line, cells in rows if any(cells)]


def _named_header(rows: Rows, format: TableFormat) -> int | None:
    return next((n for n, row in enumerate(rows[:TITLE_ROWS]) if format.names_roles(row[1])), None)


def _body(rows: Rows) -> tuple[Rows, int, float]:
    """The rows below any titles, their usual width, and the share that have it."""
    rows = [row for row in rows if not re.match(r"(#|%|//)+ ", row[1][0])] or rows
    widths = Counter(len(cells) for _, cells in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    for index, (_, cells) in enumerate(rows[:TITLE_ROWS]):
        # A spreadsheet pads a title with separators. A short row may still start with an id.
        if cells[0].isdigit() or (len(cells) >= width and sum(map(bool, cells)) >= min(width, 2)):
            return rows[index:], width, min(1, widths[width] / len(rows[index:]))
    return rows, width, 0


def _separator(sample: str, format: TableFormat) -> str | None:
    split = {mark: _rows(sample, mark) for mark in _SEPARATORS if mark in sample}
    named = [mark for mark, rows in split.items() if _named_header(rows, format) is not None]
    if named and named != [" "]:
        return named[0]
    widths: dict[str, int] = {}
    shares: dict[str, float] = {}
    for mark, rows in split.items():
        body, width, share = _body(rows)
        # Prose splits at blanks too, but does not start each line with an id.
        has_ids = all(re.search(r"\d", cells[0]) for _, cells in body[1:]) and len(body) > 1
        if width > 1 and share >= 0.6 and (mark != " " or named or (has_ids and not widths)):
            widths[mark], shares[mark] = width, share
    even = [mark for mark in shares if shares[mark] >= max(shares.values()) - 0.15]
    if even[:2] == [",", "|"] and widths["|"] > widths[","]:
        return "|"
    return next(iter(even or named), None)


def _looks_like_header(
    first: list[str], below: list[list[str]], format: TableFormat
) -> bool | None:
    """None if nothing tells."""
    columns = [[row[i] for row in below if i < len(row) and row[i]] for i in range(len(first))]
    pairs = [(cell, column) for cell, column in zip(first, columns, strict=True) if cell]
    has_figures = any(_FIGURE.fullmatch(cell) for cell in first)
    counts_up = len(first) > 2 and first[1:] == [str(i) for i in range(len(first) - 1)]
    if counts_up and not re.search(r"\d", first[0]):
        return True  # pandas numbers the columns of an embedding table
    if has_figures:
        return simplified(first[0]) in format.headings and first[0] not in columns[0]
    if any(simplified(cell) in format.headings and cell not in column for cell, column in pairs):
        return True
    if any(column and all(map(_FIGURE.fullmatch, column)) for _, column in pairs):
        return True
    if any(cell in column or re.search(r"\d", cell) for cell, column in pairs):
        return False
    return any(c and all(re.search(r"\d", cell) for cell in c) for _, c in pairs) or None


def find_layout(start: str, format: TableFormat, findings: Findings) -> Layout:
    lines = start.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    separator = format.separator and _SPELLED.get(format.separator.lower(), format.separator)
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):  # Excel's convention
        separator, lines[0] = separator or declared[1], ""
    sample = "\n".join(lines)
    if not sample.strip():
        raise FormatError(f"it is empty. Give a table with a row for each {format.row}.")
    if re.match(r"\s*<[?!a-zA-Z]", sample):
        raise FormatError("it is XML or HTML, not a table. Convert it to CSV or Parquet.")
    separator = separator or _separator(sample, format)
    rows = _rows(sample, separator or ",")
    body, width, _ = _body(rows)
    named = _named_header(rows, format)
    if not rows or (format.noun and named is None and (separator is None or width < 2)):
        raise FormatError(
            f"it is not a {format.noun or 'table'}: its lines do not split evenly into "
            + format.cells
            + (f" at {separator!r}" if separator else " at commas, tabs, semicolons, | or ::")
            + f". If it is one, set {format.section}.separator.",
            ("separator",),
        )
    if named is not None:
        body = rows[named:]
    line, first = body[0]
    has_header = format.header
    if has_header is None:
        has_header = named is not None or _looks_like_header(
            first, [row for _, row in body[1:]], format
        )
    if has_header is None and format.noun:
        raise FormatError(
            f"line {line} ({listed(first, 6)}) could be a header or a row. If this is a "
            f"{format.noun}, set {format.section}.header to true or false.",
            ("header",),
        )
    if rows[0][0] < line:
        title = quoted(lines[rows[0][0] - 1])
        findings.note("title", f"Skipped what is above line {line}, starting with {title}.")
    if format.separator is None and separator not in (",", None):
        findings.note("separator", f"Cells are separated by {separator!r}.")
    if has_header:
        while not first[-1]:  # a separator at the end of the line names no column
            first = first[:-1]
        return Layout(separator or ",", first, True, line + 1 + "".join(first).count("\n"))
    while width > 2 and not any(any(cells[width - 1 : width]) for _, cells in body):
        width -= 1
    return Layout(separator or ",", [str(i + 1) for i in range(width)], False, line)
