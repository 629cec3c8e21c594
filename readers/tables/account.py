"""The account of all that was dropped or inferred."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError, Key
from rlbuf.core.findings import Finding, Severity, finding, quoted

LINES_SHOWN = 3


@dataclass
class _Tally:
    code: str
    what: str
    unit: str
    example: object = None
    severity: Severity = "warning"
    is_dropped: bool = True
    cure: str = ""
    setting: Key = ()
    count: int = 0
    lines: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        s = "s" * (self.count > 1)
        lines = ", ".join(map(str, self.lines)) + ", ..." * (self.count > LINES_SHOWN)
        first = f"; the first is {quoted(self.example)}" * (self.example is not None)
        return f"{self.count:,} row{s} {self.what} ({self.unit}{s} {lines}{first})"

    def finding(self) -> Finding:
        message = f"{'Dropped' if self.is_dropped else 'Kept'} {self}. {self.cure}".rstrip()
        return {
            **finding(self.code, message, self.severity),
            "count": self.count,
            "lines": self.lines,
        }


class Findings:
    def __init__(self, section: str = "data") -> None:
        self.section = section  # of the spec, where the settings that cures name are written
        self.unit = "line"  # a Parquet file has only rows
        self._notes: list[Finding] = []
        self._tallies: dict[str, _Tally] = {}

    def add(self, found: Finding) -> None:
        """Once, however many blocks show the same thing."""
        if found not in self._notes:
            self._notes.append(found)

    def note(self, code: str, message: str, severity: Severity = "info") -> None:
        self.add(finding(code, message, severity))

    def tally(self, code: str, what: str, lines: list[int] | Array | pl.Series, **how: Any) -> None:
        """Counts rows across blocks. `what` continues "3 rows ...", and `how` is as in _Tally."""
        if len(lines):
            tally = self._tallies.setdefault(what, _Tally(code, what, self.unit, **how))
            tally.count += len(lines)
            tally.lines = [*tally.lines, *map(int, lines[:LINES_SHOWN])][:LINES_SHOWN]

    def refuse_if_mostly_faulty(self, sound_rows: int) -> None:
        """A few bad rows are accidents. When most are bad, the file has been misunderstood."""
        faults = [t for t in self._tallies.values() if t.is_dropped and t.severity != "info"]
        if sum(tally.count for tally in faults) > sound_rows:
            worst = max(faults, key=lambda tally: tally.count)
            cure = worst.cure or "Mend those rows."
            raise FormatError(f"most of it cannot be read: it has {worst}. {cure}", worst.setting)

    def refuse_if_any(self, *codes: str) -> None:
        for tally in self._tallies.values():
            if tally.code in codes:
                raise FormatError(f"it has {tally}. {tally.cure}")

    def as_list(self) -> list[Finding]:
        return [*self._notes, *(tally.finding() for tally in self._tallies.values())]
