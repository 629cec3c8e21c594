"""What a check has to say of a file, a buffer, a run or an estimate."""

from collections.abc import Iterable, Sequence
from typing import Literal, NotRequired, TypeAlias, TypedDict

from .notes import note

Severity: TypeAlias = Literal["error", "warning", "info"]


class Finding(TypedDict):
    code: str
    severity: Severity
    message: str
    count: NotRequired[int]  # of the rows that it is about
    lines: NotRequired[list[int]]  # the first of them in a table, from 1
    rows: NotRequired[list[int]]  # or in a buffer, from 0
    harm: NotRequired[str]
    cause: NotRequired[str]


def finding(code: str, message: str, severity: Severity = "warning") -> Finding:
    return {"code": code, "severity": severity, "message": message}


def warn_of(findings: Iterable[Finding], file: object) -> None:
    for found in findings:
        if found["severity"] == "warning":
            note(f"{file}: {found['message']}")


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Sequence[str], most: int = 25) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(quoted, names[:most])) + more
