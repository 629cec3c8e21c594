"""The account of all that was dropped or inferred."""

from dataclasses import dataclass, field

import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import Finding, Severity, quoted

LINES_SHOWN = 3


@dataclass
class _Tally:
    code: str
    severity: Severity
    is_dropped: bool
    cure: str
    key: tuple[str, ...]
    count: int = 0
    lines: list[int] = field(default_factory=list)
    example: str = ""


class Findings:
    def __init__(self, section: str = "data") -> None:
        self.section = section  # of the spec, where the settings that cures name are written
        self.unit = "line"  # a Parquet file has only rows
        self._notes: list[Finding] = []
        self._tallies: dict[str, _Tally] = {}

    def note(self, code: str, message: str, severity: Severity = "info") -> None:
        """Once, however many blocks show the same thing."""
        finding: Finding = {"code": code, "severity": severity, "message": message}
        if finding not in self._notes:
            self._notes.append(finding)

    def tally(
        self,
        code: str,
        what: str,
        lines: Array | pl.Series,
        *,
        example: object = None,
        severity: Severity = "warning",
        is_dropped: bool = True,
        cure: str = "",
        setting: tuple[str, ...] = (),
    ) -> None:
        """Counts rows across blocks. `what` continues "3 rows ..."."""
        if len(lines):
            tally = self._tallies.setdefault(
                what, _Tally(code, severity, is_dropped, cure, setting)
            )
            if not tally.count and example is not None:
                tally.example = f"; the first is {quoted(example)}"
            tally.count += len(lines)
            tally.lines = [*tally.lines, *map(int, lines[:LINES_SHOWN])][:LINES_SHOWN]

    def _describe(self, what: str, tally: _Tally) -> str:
        s = "s" * (tally.count > 1)
        lines = ", ".join(map(str, tally.lines)) + ", ..." * (tally.count > LINES_SHOWN)
        return f"{tally.count:,} row{s} {what} ({self.unit}{s} {lines}{tally.example})"

    def refuse_if_mostly_faulty(self, sound_rows: int) -> None:
        """A few bad rows are accidents. When most are bad, the file has been misunderstood."""
        faults = {w: t for w, t in self._tallies.items() if t.is_dropped and t.severity != "info"}
        if sum(tally.count for tally in faults.values()) > sound_rows:
            what, worst = max(faults.items(), key=lambda fault: fault[1].count)
            message = f"most of it cannot be read: it has {self._describe(what, worst)}."
            raise FormatError(f"{message} {worst.cure or 'Mend those rows.'}", worst.key)

    def refuse_if_any(self, *codes: str) -> None:
        for what, tally in self._tallies.items():
            if tally.code in codes:
                raise FormatError(f"it has {self._describe(what, tally)}. {tally.cure}")

    def as_list(self) -> list[Finding]:
        def finding(what: str, tally: _Tally) -> Finding:
            text = f"{'Dropped' if tally.is_dropped else 'Kept'} {self._describe(what, tally)}."
            message = f"{text} {tally.cure}".rstrip()
            return {"code": tally.code, "severity": tally.severity, "message": message,
                    "count": tally.count, "lines": tally.lines}  # fmt: skip

        return [*self._notes, *(finding(*entry) for entry in self._tallies.items())]
