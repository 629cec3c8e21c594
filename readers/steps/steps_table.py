"""CSV, Parquet and JSON Lines files with a row for each step."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rlbuf.buffers.files.archive import writing
from rlbuf.buffers.files.file_rows import NOTES
from rlbuf.buffers.files.roles import AS_IS, ENDS, Names
from rlbuf.core.data import MASK, State
from rlbuf.core.errors import FormatError, naming
from rlbuf.core.findings import listed, quoted
from rlbuf.core.notes import note
from rlbuf.core.roles import simplified

from ..settings import Mapped, StepsFile
from ..tables.table import header_of
from .arrays import arrays_of
from .cells import Cells
from .columns import FORMULA, SERIES, Roles, StepsFormat, choose_roles, formula_in, unclear
from .reading import MARKS, Reading


def format_of(file: StepsFile, obs: Sequence[str] = ()) -> StepsFormat:
    """`obs` are a policy's columns. A table whose columns are given by name has a header."""
    given = {"obs": obs, **file.map}.values()
    lists = ([own] if isinstance(own, str) else own for own in given)
    mapped = tuple(name for own in lists if isinstance(own, list) for name in own)
    mapped += tuple(re.findall(r"(?<=`)\w[^`]*|[^\W\d][\w. ]*", formula_in(file.map) or ""))
    is_named = file.header is None and not all(map(str.isdecimal, mapped))
    return StepsFormat(
        separator=file.separator,
        header=is_named or file.header,
        decimal=file.decimal,
        mapped=mapped,
    )


def holds_steps(file: StepsFile, recognizes: Callable[[list[str]], bool]) -> bool:
    """Whether a table is one of steps. `recognizes` knows the headers of another kind."""
    columns = header_of(Path(file.path), format := format_of(file))
    is_other = recognizes(columns)
    if format.mapped:
        is_there = bool({*map(simplified, format.mapped)} & {*map(simplified, columns)})
        return is_there or not (is_other and columns)
    with contextlib.suppress(FormatError):
        roles = choose_roles(columns, {})
        return not is_other and bool(roles.keys() & {"obs", "action", "reward", "propensity"})
    return not is_other


def hint_for(path: Path, recognizes: Callable[[list[str]], bool]) -> str:
    """For a table that could not be read as something else."""
    columns = header_of(path, StepsFormat())
    return f"\nOr is it a table of steps? {unclear(columns, {})}" * (
        len(columns) > 1 and not recognizes(columns)
    )


@contextlib.contextmanager
def opened(file: StepsFile, trained: State | None) -> Iterator[tuple[Cells, Names]]:
    """The cells and the map, which gains the columns of a table that a policy was `trained` on."""
    path, trained = Path(file.path), trained or {}
    format = format_of(file, trained.get("roles", {}).get("obs", ()))
    cells = Cells(path, format, trained.get("categories", {}))
    ordering = (own for role, own in file.map.items() if role in (*MARKS, "stream", "time"))
    spelled = {*map(simplified, cells.columns)} - {simplified(str(own)) for own in ordering}
    before: Roles = {
        role: own
        for role, own in trained.get("roles", {}).items()
        if role in ("obs", MASK) or {*map(simplified, own)} <= spelled
    }
    with naming(path):
        names: Mapped = {k: trained[k] for k in (ENDS, SERIES, AS_IS) if k in trained} | before
        names |= {"reward": {FORMULA: trained[FORMULA]}} if FORMULA in trained else {}
        names |= file.map
        cells.as_is = bool(names.get(AS_IS))
        renamed = choose_roles(cells.columns, names) if trained else {}
        if (renamed.keys() - before.keys()) & MARKS and SERIES not in file.map:
            names.pop(SERIES, None)  # this table has episodes, whatever that one had
        for role in renamed.keys() & before.keys() & {"obs", "action"}:
            for old, new in zip(before[role], renamed[role], strict=False):
                if old in trained["categories"]:
                    cells.categories[new] = trained["categories"][old]
                else:
                    cells.numeric.add(new)
        yield cells, names


def convert(file: StepsFile, out: Path, trained: State | None, needs_obs: bool) -> Names:
    """Returns the map by which to read `out`. Without `needs_obs`, rows may have none."""
    with opened(file, trained) as (cells, names):
        reading = Reading(cells, names, needs_obs)
        roles, said, arrays = reading.roles, reading.said, arrays_of(reading)
    used = {column for own in (*roles.values(), reading.reads) for column in own}
    unused = [column for column in cells.table.header if column and column not in used]
    if unused and not reading.chose_obs:
        said.append(f"Columns not used: {listed(unused, 10)}.")
    inputs = (*roles.get("obs", ()), *roles.get("next_obs", ()), *roles["action"])
    categories = {c: cells.categories[c] for c in inputs if c in cells.categories}
    for column in (*roles.get("obs", ()), *roles["action"]) if not trained else ():
        if known := categories.get(column):
            said.append(f"{quoted(column)} is read as categories: {listed(known, 8)}.")
    amounts = sorted({*inputs, *cells.numeric & used} - {*categories})
    if percents := [c for c in amounts if "%" in cells.text(c).str.join()[0] and not cells.as_is]:
        said.append(f"Percentages are read as fractions, 50% as 0.5, in {listed(percents, 10)}.")
    for text in said:
        note(f"{file.path}: {text}")
    shown = {
        role: ", ".join(own) if len(own) < 5 else f"{own[0]} to {own[-1]}"
        for role, own in roles.items()
    }
    if "next_obs" not in roles and len(arrays["obs"]) > arrays["lengths"].sum():
        shown["next_obs"] = "the following row"
    table = {"roles": roles | reading.absent, "categories": categories, ENDS: names.get(ENDS)}
    table |= {"percents": percents} if percents else {}
    if reading.is_series or (reading.is_single and not cells.as_is):
        table[SERIES] = reading.is_series
    if reading.formula:
        table[FORMULA] = shown["reward"] = reading.formula
    with writing(out) as writer:
        writer.state(NOTES, {"names": shown, "table": table})
        for name, array in arrays.items():
            writer.array(name, array)
    kept = {key: names.get(key) for key in (ENDS, AS_IS)}
    return kept | {"lengths": "lengths", MASK: MASK if MASK in roles else None}
