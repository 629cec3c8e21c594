"""Which column plays which role."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.core.roles import Matcher, simplified
from rlbuf.readers.tables.account import Findings
from rlbuf.readers.tables.dates import readings
from rlbuf.readers.tables.numbers import Numbers, is_missing
from rlbuf.readers.tables.source import Source

from .events import MOST_KINDS, Events
from .model import LogFormat
from .names import CLOCKS, FIGURES, IN_SESSION, KINDS, LABELS, NAMES, QUANTITIES, RESPONSES, fitting
from .responses import are_flags, as_numbers
from .times import Times, within_a_day


def _kind(cells: pl.Series) -> str:
    """What most of the filled cells are: date, epoch, number, text; or else empty."""
    cells = cells.filter(~is_missing(cells))
    if not len(cells):
        return "empty"
    if readings(cells).min_horizontal().count() > len(cells) / 2:
        return "date"
    point, comma = (Numbers("", mark, None, Findings()).read(cells) for mark in ".,")
    numbers = point.fill_null(comma)
    if numbers.count() <= len(cells) / 2:
        return "text"
    return "epoch" if (numbers > 1e7).sum() > len(cells) / 2 else "number"


def _count_times(cells: pl.Series, format: LogFormat) -> int:
    numbers = Numbers("", format.decimal or ".", None, Findings())
    times = Times(numbers, format.date_format, Findings(format.section))
    return times.read(cells, pl.int_range(len(cells), eager=True)).min_horizontal().count()


class Columns:
    """`roles` has the position from 0 of each role and response that the file has."""

    def __init__(
        self, source: Source, sample: pl.DataFrame, format: LogFormat, findings: Findings
    ) -> None:
        self.names, self._sample = source.names, sample
        self.format, self.findings = format, findings
        cure = f"Set {format.section}.columns.{{role}} to a name, or a position from 1"
        self.matcher = matcher = Matcher(source.names, cure, ("columns",))
        self.rival_times: list[int] = []
        """The columns whose names fit the time just as well as that of the one taken."""
        self.maybe: dict[str, int] = {}
        """The columns that are responses if the whole file bears it out."""
        role: str
        for role, given in format.columns.items():
            shares_with = {"rating": "click", "click": "rating"}.get(role, "")
            matcher.give(role, [] if given is None else [given], shares_with)
        if source.has_header:
            for role in NAMES:
                if role not in format.columns and (
                    role != "event" or (format.events and format.as_is)
                ):
                    self._by_name(role)
            if not format.as_is:
                self._by_cells()
        else:
            self._by_position()
        self.roles = {role: own[0] for role in NAMES if (own := matcher.roles.get(role))}
        for role in (*format.required, *["event"] * bool(format.events)):
            if role not in self.roles:
                raise matcher.refusal(f"it has no column to be the {role} of a log", role)
        self.finer_times = [] if format.as_is or "time" not in self.roles else self._finer_times()
        """The columns that order rows whose times tie."""

    def _finer_times(self) -> list[int]:
        """A time that is too small for an epoch, beside dates, is the time within the day."""
        time, counts = self.roles["time"], self._free(IN_SESSION)
        own, beside = self._sample[str(time)], self.date_beside(time)
        others = self._free(name for group in NAMES["time"] for name in sorted(group))
        dates = self._free([*sorted(NAMES["time"][-1]), "day"])
        days = [i for i, cells in dates.items() if _kind(cells) in ("date", "epoch")]
        is_free = days and beside is None and "time" not in self.format.columns
        if is_free and not self.rival_times and 0 <= np.median(within_a_day(own)) < 1e8:
            others, time = {time: own} | others, days[0]
            self.roles["time"] = time
        others |= self._free([*CLOCKS, *["sessionid"] * bool(counts)]) | counts
        found = [i for i in others if i not in (time, beside, *self.rival_times)]
        times = self._sample.select(str(i) for i in (time, beside) if i is not None)
        if times.hstack([others[i] for i in found]).n_unique() == times.n_unique():
            return []
        names = listed([self.names[i] for i in found])
        self.findings.note("columns", f"Rows with equal times are ordered by {names}.")
        return found

    def _free(self, names: Iterable[str]) -> dict[int, pl.Series]:
        """The first cells of the columns with these names, in their order."""
        found = (i for name in names for i in self.matcher.candidates("", [name]))
        return {i: self._sample[str(i)] for i in found}

    def _by_cells(self) -> None:
        taken = self.matcher.roles
        if "event" not in taken:
            usual = self._free(name for group in NAMES["event"] for name in sorted(group))
            known = Events(self.format.events, self.findings).known
            free = usual | self._free(KINDS)
            shares = {i: known(own) for i, own in free.items() if own.n_unique() <= MOST_KINDS}
            if found := [i for i, share in shares.items() if i in usual or share >= 0.5]:
                self.matcher.take("event", [max(found, key=shares.__getitem__)])
        flags = [i for i, cells in self._free(LABELS).items() if are_flags(as_numbers(cells))]
        for role, found in ("click", flags), ("hate", list(self._free(QUANTITIES))):
            if found and role not in taken:
                self.maybe.setdefault(role, found[0])

    def _by_name(self, role: str) -> None:
        groups = [found for usual in NAMES[role] if (found := self.matcher.candidates(role, usual))]
        if not groups:
            return
        if not self.format.as_is:  # a column that starts empty yields to one that does not
            filled = ([i for i in own if (self._sample[str(i)] != "").any()] for own in groups)
            groups = list(filter(None, filled)) or groups
        best, *others = (i for group in groups for i in group)
        name, format = quoted(self.names[best]), self.format
        kind = _kind(self._sample[str(best)]) if role in FIGURES[2:] else "number"
        if kind == "empty" and role in RESPONSES and not format.as_is:
            self.maybe[role] = best
        elif kind != "number":
            what = "response" if role in RESPONSES else role
            self.findings.note(
                "columns", f"Column {name} does not hold numbers, so it is no {what}."
            )
        elif len(groups[0]) > 1 and role == "time":  # only the whole file shows whether they agree
            best = max(groups[0], key=lambda i: _count_times(self._sample[str(i)], format))
            self.matcher.take(role, [best])
            self.rival_times = [i for i in groups[0] if i != best]
        else:
            self.matcher.take(role, [best] if role in (*FIGURES[2:], "request") else groups[0])
            if others and not (role == "time" and self.date_beside(best) is not None):
                cure = f" {format.section}.columns.{role} chooses another."
                cure *= role not in RESPONSES[1:]
                passed = listed([self.names[i] for i in others])
                self.findings.note("columns", f"Took {name} as the {role}, not {passed}.{cure}")

    def _by_position(self) -> None:
        given, key = self.format.columns, f"{self.format.section}.columns"
        unused = (i for i in range(len(self.names)) if i not in self.matcher.role_at)
        kinds = {i: _kind(self._sample[str(i)]) for i in unused}
        free = [i for i, kind in kinds.items() if kind != "empty"]
        ids = [role for role in ("user", "item") if role not in given]
        guessed, rest = dict(zip(ids, free, strict=False)), free[len(ids) :]
        is_clear = all(kinds[i] != "date" for i in guessed.values())
        for role, fits in (("rating", ("number",)), ("time", ("date", "epoch"))):
            if role not in given and len(found := [i for i in rest if kinds[i] in fits]) == 1:
                guessed[role] = found[0]
        if ids:
            is_clear &= len(set(rest) - set(guessed.values())) <= list(given.values()).count(None)
            # Large numbers first and small ones after are more likely times than users.
            is_clear &= "time" in guessed or len(free) < 4 or bool(given)
        if not is_clear:
            raise FormatError(
                f"it has no header, and its rows ({listed(self._sample.drop('line').row(0), 8)}) "
                f"are not user, item, rating, time. If it is a log, give the positions in {key}, "
                "as in {user: 1, item: 2, rating: 3, time: 4}.",
                ("columns",),
            )
        for role, position in guessed.items():
            self.matcher.take(role, [position])
        if taken := ", ".join(f"{i + 1} as the {role}" for role, i in guessed.items()):
            message = f"There is no header, so took column {taken}. {key} changes that."
            self.findings.note("no_header", message)

    def date_beside(self, time: int) -> int | None:
        """The column of dates, if the time column holds only the time of day."""
        dates = [i for i, name in enumerate(self.names) if simplified(name) in NAMES["time"][-1]]
        cells = self._sample[str(time)].filter(self._sample[str(time)] != "")
        is_clock = cells.str.contains(r"^\d\d?:\d\d").sum() > len(cells) / 2
        return dates[0] if dates and is_clock and time != dates[0] else None

    def extra(self, name: str) -> int:
        """is_click finds the click column, whatever this file calls it."""
        usual = [i for role, i in self.roles.items() if role in RESPONSES and fitting(role, [name])]
        found = [self.roles[name]] if name in self.roles else self.matcher.named(name) or usual
        if not found:
            raise FormatError(f"it has no column {quoted(name)}. Name one of {listed(self.names)}.")
        return found[0]
