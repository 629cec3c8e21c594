"""CSV files in which users' text stays text."""

import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .folders import staged

_NUMBER = re.compile(r"-|[-+]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?%?")


def _inert(cell: object) -> object:
    """A spreadsheet must not run text as a formula. Plain numbers stay as they are."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula else cell


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ","
) -> None:
    with staged(path) as partial, partial.open("w", -1, "utf-8", "backslashreplace", "") as file:
        lines = (map(_inert, row) for row in itertools.chain([header], rows))
        csv.writer(file, delimiter=separator).writerows(lines)
