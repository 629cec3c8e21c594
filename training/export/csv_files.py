"""CSV files in which users' text stays text."""

import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .folders import staged

_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")
_NUMBER = re.compile(r"-|[-+]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?%?")


def is_formula(cell: object) -> bool:
    """Whether a spreadsheet would run it. Plain numbers are none."""
    return isinstance(cell, str) and bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)


def write_csv(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    separator: str = ",",
    exact: Sequence[int] = (),
) -> None:
    """A formula is marked as text, except in the `exact` columns."""
    with staged(path) as partial, partial.open("w", -1, "utf-8", "backslashreplace", "") as file:
        csv.writer(file, delimiter=separator).writerows(
            [
                f"'{cell}" if is_formula(cell) and n not in exact else cell
                for n, cell in enumerate(row)
            ]
            for row in itertools.chain([header], rows)
        )
