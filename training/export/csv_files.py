"""CSV files in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rlbuf.buffers.files.archive import replacing
from rlbuf.core.errors import InputError


def _inert(cell: object) -> object:
    """A spreadsheet must not run text as a formula. Plain numbers stay as they are."""
    if not isinstance(cell, str) or re.fullmatch(
        r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?", cell
    ):
        return cell
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    try:
        with replacing(path) as file:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            writer = csv.writer(text)
            writer.writerow(map(_inert, header))
            writer.writerows(map(_inert, row) for row in rows)
            text.detach()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
