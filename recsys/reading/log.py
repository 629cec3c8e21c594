"""From blocks of cells to a Log."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.core.progress import report
from rlbuf.readers.tables.account import Findings
from rlbuf.readers.tables.numbers import Numbers, is_missing
from rlbuf.readers.tables.source import Source, opened

from .audit import right_way_round
from .events import ANY, Events
from .ids import Ids
from .model import Log, LogFormat
from .names import FIGURES
from .order import sorted_by_item, with_ties_settled
from .repeats import is_coarse, pasted, repeats
from .responses import as_numbers, response_in
from .roles import Columns
from .settings import Role
from .times import Times, in_one_order, within_a_day

ROLES = get_args(Role)
SAMPLE_ROWS = 1000
_DETECT = LogFormat()


class _Reader:
    def __init__(self, source: Source, columns: Columns, extra: Sequence[str]) -> None:
        format, findings = columns.format, columns.findings

        def numbers(position: int) -> Numbers:
            return Numbers(source.names[position], format.decimal, source.separator, findings)

        def times(position: int) -> Times:
            return Times(numbers(position), format.date_format, findings, format.as_is)

        self.names, self.findings, self.columns = source.names, findings, columns
        self.roles = roles = self.columns.roles
        self.value_at = {r: i for r, i in roles.items() if r in FIGURES}
        inferred = {"event", *(role for role in columns.maybe if not columns.matcher.named(role))}
        self.value_at |= {name: columns.extra(name) for name in extra if name not in inferred}
        self.numbers = {i: numbers(i) for i in self.value_at.values()}
        self.ids = {role: Ids(role, findings) for role in ("user", "item") if role in roles}
        self.events = Events(format.events, findings) if "event" in roles else None
        self.settled: dict[str, object] = {}
        self.times = times(roles["time"]) if "time" in roles else None
        self.date_at = columns.date_beside(roles["time"]) if "time" in roles else None
        self.rivals = {i: times(i) for i in columns.rival_times}
        self.drops_repeats = format.duplicates != "keep" and "time" in roles
        self.blocks: dict[int | str, list[Array]] = defaultdict(list)
        """The kept rows' values, by their columns' positions; and what else is known of them."""

        used = {*roles.values(), *self.numbers, self.date_at, *self.rivals, *columns.maybe.values()}
        used.update(columns.finer_times)
        if unused := [name for i, name in enumerate(self.names) if i not in used and name]:
            findings.note("unused_columns", f"Columns not used: {listed(unused)}.")
        if "time" not in roles:
            message = "No time column is used, so rows count as being in time order."
            findings.note("no_time", f"{message} {format.section}.columns.time names one.")

    def _joined(self, key: int | str) -> Array:
        parts = self.blocks.pop(key)
        return parts[0] if len(parts) == 1 and parts[0].flags.writeable else np.concatenate(parts)

    def _faults(self, role: str, cells: pl.Series, lines: pl.Series, bad: pl.Series) -> None:
        if not bad.any():
            return
        cells, lines = cells.filter(bad), lines.filter(bad)
        cure, setting = "", ("columns",) * (role in ROLES)
        section, tally = self.findings.section, self.findings.tally
        if role in ROLES:
            cure = f"{section}.columns.{role} chooses another column"
            cure += "." if role in self.ids else ", or null for none."
        empty = is_missing(cells)
        tally("missing", f"with no {role}", lines.filter(empty), cure=cure, setting=setting)
        if not empty.all():
            what = f"whose {role} is not a number"
            if role == "time":
                what, setting = "whose time cannot be read", ("date_format",)
                cure = f"{section}.date_format gives the dates' pattern; {cure}"
            lines, first = lines.filter(~empty), cells.filter(~empty)[0]
            tally("unreadable", what, lines, example=first, cure=cure, setting=setting)

    def add(self, block: pl.DataFrame) -> None:
        lines, is_sound = block["line"], pl.repeat(True, len(block), eager=True)

        def require(role: str, cells: pl.Series, holds: pl.Series) -> None:
            nonlocal is_sound  # a row is counted under its first fault only
            self._faults(role, cells, lines, is_sound & ~holds)
            is_sound &= holds

        for role in self.ids:
            cells = block[str(self.roles[role])]
            require(role, cells, cells != "")
        if self.times:
            stamps = block[str(self.roles["time"])]
            if self.date_at is not None:
                stamps = (block[str(self.date_at)] + " " + stamps).str.strip_chars()
            times = self.times.read(stamps, lines)
            require("time", stamps, times.min_horizontal().is_not_null())
        values = {}
        for name, position in self.value_at.items():
            if position in values:
                continue
            cells = block[str(position)]
            column = self.numbers[position].read(cells, lines).cast(pl.Float32)
            if name == "rating" and column.has_nulls() and not self.columns.format.as_is:
                column = column.set(empty := is_missing(cells), np.nan)  # settled at the end
                require(name, cells, column.is_finite().fill_null(False) | empty)
                values[position] = column
                continue
            if name != "rating" and column.has_nulls():
                # Exports often mark what happened and leave the rest empty.
                empty, fill = is_missing(cells), -1 if name == "position" else 0
                what = f"with no {quoted(self.names[position])}, as {fill}"
                self.findings.tally(
                    "filled", what, lines.filter(empty & is_sound), is_dropped=False
                )
                column = column.set(empty, fill)
            require(name, cells, column.is_finite().fill_null(False))
            values[position] = column
        if self.events:
            cells = block[str(position := self.roles["event"])]
            values[position] = self.events.read(cells, lines)
            require("event", cells, (cells != "") | values[position].is_not_null())
            is_sound &= values[position].is_not_null()

        block = block.filter(is_sound)
        if "request" in self.roles:  # a row with none stands alone
            cells = block[str(self.roles["request"])]
            own = pl.when(cells == "").then(block["line"].hash()).otherwise(cells.hash())
            self.blocks["request"].append(pl.select(own).to_series().to_numpy())
        for role, ids in self.ids.items():
            ids.keep(block[str(self.roles[role])])
        for position, column in values.items():
            self.blocks[position].append(column.filter(is_sound).to_numpy())
        for name, position in self.columns.maybe.items():
            self.blocks[name].append(as_numbers(block[str(position)]))
        for position in self.columns.finer_times:
            self.blocks[f"finer {position}"].append(within_a_day(block[str(position)]))
        if self.times:
            self.times.keep(times.filter(is_sound), stamps.filter(is_sound))
        for position, rival in self.rivals.items():
            times = rival.read(cells := block[str(position)], block["line"])
            has_time = times.min_horizontal().is_not_null()
            rival.keep(times.filter(has_time), cells.filter(has_time))
            self.blocks[f"time in {position}"].append(has_time.to_numpy())
        if self.drops_repeats:
            self.blocks["hash"].append(block.drop("line").hash_rows().to_numpy())
        self.blocks["line"].append(block["line"].cast(pl.UInt32).to_numpy())

    def _settle_rivals(self, time: Array) -> Array:
        """Of columns that agree on the order, the one that leaves the fewest ties."""
        positions = [self.roles["time"], *self.rivals]
        for position, rival in self.rivals.items():
            if not (rows := self._joined(f"time in {position}")).any():
                continue
            other = rival.finish()
            if not in_one_order(time[rows], other):
                raise self.columns.matcher.ambiguity(
                    "time", positions, ", and they do not give the same order"
                )
            if rows.all() and pl.Series(other).n_unique() > pl.Series(time).n_unique():
                time, self.roles["time"] = other, position
        taken = self.roles["time"]
        message = (
            f"Took {quoted(self.names[taken])} as the time. No time in "
            f"{listed([self.names[i] for i in positions if i != taken])} gives another order."
        )
        self.findings.note("columns", message)
        return time

    def _settle_ratings(self, lines: Array) -> Array:
        """The rows to keep. One with no rating is a slip, unless ratings are the exception."""
        if "rating" not in self.roles:
            return np.ones(len(lines), bool)
        ratings = self._joined(position := self.roles["rating"])
        self.blocks[position].append(ratings)
        empty, what = np.isnan(ratings), "with no rating"
        if empty.any() and (self.events or 0.5 < empty.mean() < 1):
            given = ratings[~empty] if not empty.all() else np.zeros(1)
            ratings[empty] = fill = max(np.median(given), (given.min() + given.max()) / 2)
            self.findings.tally("filled", f"{what}, as {fill:g}", lines[empty], is_dropped=False)
            return np.ones(len(lines), bool)
        cure = f"{self.findings.section}.columns.rating chooses another column, or null for none."
        self.findings.tally("missing", what, lines[empty], cure=cure, setting=("columns",))
        return np.asarray(~empty)

    def _double_entries(self, ids: list[Array], clocks: list[Array]) -> Array:
        rows, firsts = repeats(self._joined("hash"), *ids)
        if not len(rows) or self.columns.format.duplicates == "drop" or self.columns.format.as_is:
            return rows
        # An item is rated once, and shown once in a list.
        is_once = self.roles.keys() & {"request", "position", *["rating"] * (not self.events)}
        if is_once or len(ids) < 2 or not is_coarse(ids[0], ids[1], clocks):
            self.settled["duplicates"] = "drop"
            return rows
        if not len(twice := pasted(rows, firsts, ids[0], clocks[0])):
            self.settled["duplicates"] = "keep"
        if kept := len(rows) - len(twice):
            message = (
                f"Kept {kept:,} rows that equal an earlier one, as the times are too coarse to"
            )
            cure = f"{self.findings.section}.duplicates=drop drops them."
            self.findings.note("repeats", f"{message} tell them apart. {cure}")
        return twice

    def _values(self, kept: Array | slice) -> dict[str, Array]:
        named = self.value_at | ({"event": self.roles["event"]} if self.events else {})
        at = {position: self._joined(position)[kept] for position in set(named.values())}
        values = {name: at[position] for name, position in named.items()}
        if self.events and not self.events.is_given:
            if self.events.tell(values["event"], quoted(self.names[self.roles["event"]])):
                self.settled["events"] = self.events.rewards | {ANY: "auto"}
            else:
                del values["event"], self.roles["event"]
        for role, position in self.columns.maybe.items():
            name = self.names[position]
            if (own := response_in(name, self._joined(role)[kept])) is not None:
                values[role], self.roles[role] = values.get(role, own), position
                self.findings.note("columns", f"Took {quoted(name)} to show each row's {role}.")
        return values

    def finish(self) -> tuple[Log, list[Array]]:
        """In the file's order, and with the finer times."""
        lines = self._joined("line")
        self.findings.refuse_if_mostly_faulty(len(lines))
        if self.events and not len(lines):
            raise FormatError(
                "every row's event has the reward null, so none is left.", ("events",)
            )
        time = self.times.finish() if self.times else None
        if time is not None and self.rivals:
            time = self._settle_rivals(time)
        gathered = {role: ids.gather() for role, ids in self.ids.items()}
        keep = self._settle_ratings(lines)
        for role, (index, ids) in gathered.items():
            if len(rows := np.flatnonzero(self.ids[role].placeholders(ids)[index] & keep)):
                what, example = f"with a placeholder for the {role}", ids[int(index[rows[0]])]
                self.findings.tally("missing", what, lines[rows], example=example)
                keep[rows] = False
        self.findings.refuse_if_mostly_faulty(int(keep.sum()))
        finer = [self._joined(f"finer {position}") for position in self.columns.finer_times]
        if self.drops_repeats and time is not None:
            ids_of = [index for index, _ in gathered.values()]
            rows = self._double_entries(ids_of, [time, *finer])
            self.findings.tally(
                "duplicates", "equal to an earlier one in every column", lines[rows[keep[rows]]],
                cure=f"{self.findings.section}.duplicates=keep keeps them.",
            )  # fmt: skip
            keep[rows] = False
        kept = slice(None) if keep.all() else keep
        *users, (item, item_ids) = (
            self.ids[role].finish(index[kept], ids) for role, (index, ids) in gathered.items()
        )
        user, user_ids = users[0] if users else (np.arange(len(item)), lines[kept].astype(str))
        values = self._values(kept)
        columns = {role: self.names[i] or str(i + 1) for role, i in self.roles.items()}
        if self.date_at is not None:
            columns["time"] = f"{self.names[self.date_at]} + {columns['time']}"
        return Log(
            user, item, user_ids, item_ids, None if time is None else time[kept],
            values, columns, self.findings.as_list(),
            self._joined("request")[kept] if "request" in self.roles else None, self.settled,
        ), [own[kept] for own in finer]  # fmt: skip


def read_log(path: Path, format: LogFormat = _DETECT, extra: Sequence[str] = ()) -> Log:
    """`extra` names further columns of numbers."""
    findings = Findings(format.section)
    with opened(path, format, findings) as source:
        blocks = (block for block in source.blocks if len(block))
        if (first := next(blocks, None)) is None:
            findings.refuse_if_mostly_faulty(0)
            raise FormatError("it has a header but no rows. Give a row for each interaction.")
        reader = _Reader(source, Columns(source, first.head(SAMPLE_ROWS), format, findings), extra)
        for block in chain([first], blocks):
            reader.add(block)
            report("reading the log", min(source.share_read(), 0.99))
        log, finer = reader.finish()
        if not source.has_header and not format.columns.keys() & {"user", "item"}:
            log = right_way_round(log, format)
    if format.as_is:
        log.findings += sorted_by_item(log)
    else:
        log = with_ties_settled(log, finer)
    report("reading the log", 1.0)
    return log
