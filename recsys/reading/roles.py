"""Which column plays which role."""

from collections.abc import Sequence

import polars as pl

from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.readers.tables.account import Findings
from rlbuf.readers.tables.model import simplified
from rlbuf.readers.tables.numbers import Numbers, is_missing
from rlbuf.readers.tables.source import Source

from .dates import readings
from .model import LogFormat
from .names import FIGURES, NAMES, RESPONSES, best_matches
from .times import Times

_EXAMPLE = "{user: 1, item: 2, rating: 3, time: 4}"


def _find(given: str | int, source: Source) -> list[int]:
    names, text = source.names, str(given)
    if isinstance(given, str):
        for spell in (str, str.casefold, simplified):
            if found := [i for i, name in enumerate(names) if name and spell(name) == spell(text)]:
                return found
    return [int(text) - 1] if text.isdecimal() and 0 < int(text) <= len(names) else []


def _has(source: Source) -> str:
    if source.has_header:
        return f"Its columns are {listed(source.names)}"
    return f"It has {len(source.names)} columns and no header"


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


def ambiguity(
    role: str, positions: Sequence[int], names: Sequence[str], section: str
) -> FormatError:
    rivals = " and ".join(f"{i + 1} ({quoted(names[i])})" for i in sorted(positions))
    why = ", and they do not give the same order" * (role == "time")
    return FormatError(
        f"columns {rivals} could each be the {role}{why}. Set {section}.columns.{role} to the name "
        "or position of one.",
        ("columns",),
    )


def rival_times(source: Source, roles: dict[str, int], format: LogFormat) -> list[int]:
    """The columns whose names fit the time just as well as that of the one taken."""
    if "time" not in roles or "time" in format.columns:
        return []
    groups = [group for group in best_matches("time", source.names) if roles["time"] in group]
    return [i for group in groups for i in group if i not in roles.values()]


def _by_name(
    source: Source,
    sample: pl.DataFrame,
    roles: dict[str, int],
    format: LogFormat,
    findings: Findings,
) -> None:
    for role in NAMES:
        if role in format.columns or (role == "event" and not format.events):
            continue
        groups = [
            [i for i in group if i not in roles.values()]
            for group in best_matches(role, source.names)
        ]
        groups = [group for group in groups if group]
        if not groups:
            continue
        best, *others = (i for group in groups for i in group)
        name = quoted(source.names[best])
        if role in FIGURES[2:] and _kind(sample[str(best)]) != "number":
            what = "response" if role in RESPONSES else role
            findings.note("columns", f"Column {name} does not hold numbers, so it is no {what}.")
            continue
        if len(groups[0]) > 1 and role == "time":  # only the whole file shows whether they agree
            roles[role] = max(groups[0], key=lambda i: _count_times(sample[str(i)], format))
            continue
        if len(groups[0]) > 1 and role not in (*FIGURES[2:], "request"):
            raise ambiguity(role, groups[0], source.names, format.section)
        roles[role] = best
        if others and not (role == "time" and date_beside(source, sample, best) is not None):
            cure = f" {format.section}.columns.{role} chooses another."
            cure *= role not in RESPONSES[1:]
            passed = listed([source.names[i] for i in others])
            findings.note("columns", f"Took {name} as the {role}, not {passed}.{cure}")


def _by_position(
    source: Source,
    sample: pl.DataFrame,
    roles: dict[str, int],
    format: LogFormat,
    findings: Findings,
) -> None:
    kinds = {i: _kind(sample[str(i)]) for i in range(len(source.names)) if i not in roles.values()}
    free = [i for i, kind in kinds.items() if kind != "empty"]
    guessed = dict(zip([r for r in ("user", "item") if r not in roles], free, strict=False))
    is_clear = all(kinds[i] != "date" for i in guessed.values())
    rest = free[len(guessed) :]
    for role, fits in (("rating", ("number",)), ("time", ("date", "epoch"))):
        if role not in format.columns:
            found = [i for i in rest if kinds[i] in fits]
            if len(found) == 1:
                guessed[role] = found[0]
    unexplained = set(rest) - set(guessed.values())
    if not ("user" in roles and "item" in roles):
        is_clear &= len(unexplained) <= list(format.columns.values()).count(None)
        # Large numbers first and small ones after are more likely times than users.
        is_clear &= "time" in guessed or len(free) < 4 or bool(format.columns)
    if not is_clear:
        raise FormatError(
            f"it has no header, and its rows ({listed(sample.drop('line').row(0), 8)}) are not "
            f"user, item, rating, time. If it is a log, give the positions in "
            f"{format.section}.columns, as in {_EXAMPLE}.",
            ("columns",),
        )
    roles |= guessed
    if guessed:
        taken = ", ".join(f"{i + 1} as the {role}" for role, i in guessed.items())
        message = f"There is no header, so took column {taken}."
        findings.note("no_header", f"{message} {format.section}.columns changes that.")


def date_beside(source: Source, sample: pl.DataFrame, time: int) -> int | None:
    """The column of dates, if the time column holds only the time of day."""
    dates = [i for i, name in enumerate(source.names) if simplified(name) in NAMES["time"][-1]]
    cells = sample[str(time)].filter(sample[str(time)] != "")
    is_clock = cells.str.contains(r"^\d\d?:\d\d").sum() > len(cells) / 2
    return dates[0] if dates and is_clock and time != dates[0] else None


def choose_roles(
    source: Source, sample: pl.DataFrame, format: LogFormat, findings: Findings
) -> dict[str, int]:
    """role -> position from 0, for the roles and responses that the file has."""
    roles: dict[str, int] = {}
    for role, given in format.columns.items():
        if given is None:
            continue
        found, key = _find(given, source), f"{format.section}.columns.{role} is {given!r}"
        if len(found) != 1:
            cause = "several columns have that name" if found else "there is no such column"
            message = f"{key}, but {cause}. {_has(source)}. Give a name or a position from 1."
            raise FormatError(message, ("columns",))
        for other, position in roles.items():
            if position == found[0] and {role, other} != {"rating", "click"}:
                raise FormatError(f"{key}, which is the {other} too. Choose another.", ("columns",))
        roles[role] = found[0]
    (_by_name if source.has_header else _by_position)(source, sample, roles, format, findings)
    if lacking := [role for role in format.required if role not in roles]:
        keys = " and ".join(f"{format.section}.columns.{role}" for role in lacking)
        message = f"it has no column named like the {' or the '.join(lacking)} of a log."
        raise FormatError(f"{message} {_has(source)}. Set {keys}.", ("columns",))
    if format.events and "event" not in roles:
        key = f"{format.section}.columns.event"
        raise FormatError(
            f"it has no column named like an event. {_has(source)}. Set {key}.", ("events",)
        )
    return {role: roles[role] for role in NAMES if role in roles}


def choose_extra(source: Source, roles: dict[str, int], extra: Sequence[str]) -> dict[str, int]:
    chosen = {}
    for name in extra:
        # is_click finds the click column, whatever this file calls it.
        usual = [r for r in RESPONSES if r in roles and best_matches(r, [name])]
        found = [roles[name]] if name in roles else _find(name, source) or [roles[r] for r in usual]
        if not found:
            raise FormatError(f"it has no column {quoted(name)}. {_has(source)}. Name one of them.")
        chosen[name] = found[0]
    return chosen
