"""The spaces of a file's rows, where no env says what they are."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from gymnasium import spaces

from rlbuf.agents.spaces.actions import MAX_INTEGER_CHOICES
from rlbuf.agents.spaces.tree import Space, space_from_json, space_to_json
from rlbuf.buffers import Field
from rlbuf.buffers.audit.actions import bounds_in
from rlbuf.buffers.audit.histograms import Range, range_of
from rlbuf.buffers.files.file_rows import FileRows
from rlbuf.buffers.storage.layout import flat
from rlbuf.core.data import Nested, State
from rlbuf.core.errors import FormatError
from rlbuf.core.notes import note
from rlbuf.envs.fields import fields_of

from .dataset import Dataset
from .support import levels_of


def spaces_of(rows: FileRows, notes: State) -> tuple[Space, Space]:
    """Those that the file's run noted, or else those that the data shows."""
    assert rows.schema is not None
    wanted = {"observation_space": rows.schema.obs, "action_space": rows.schema.action}
    observations, actions = (
        space_from_json(notes[name]) if name in notes else _space_of(fields, rows)
        for name, fields in wanted.items()
    )
    return observations, actions


def amounts_of(rows: FileRows, fields: Nested) -> Space:
    """Actions as amounts, such as prices: each has its own range, and whole ones are no choices."""
    if isinstance(fields, dict):
        return spaces.Dict({key: amounts_of(rows, part) for key, part in fields.items()})
    if not isinstance(fields, Field):
        return spaces.Tuple([amounts_of(rows, part) for part in fields])
    ends = np.array(
        [end for piece in rows.column(fields.name) for end in (piece.min(0), piece.max(0))]
    )
    return spaces.Box(
        np.asarray(ends.min(0)), np.asarray(ends.max(0)), fields.shape, fields.dtype.type
    )


def table_actions(rows: FileRows, table: State, integers_as_choices: bool) -> Space:
    """Text is a choice. So are whole numbers in a narrow range, for an agent that can choose."""

    def space(field: Field, is_text: bool) -> Nested:
        box: Nested = amounts_of(rows, field)
        start, stop = 0 if is_text else int(box.low.min()), int(box.high.max()) + 1
        is_choice = field.dtype.kind != "f" and integers_as_choices and not field.shape
        is_choice = is_text or (is_choice and stop - start <= MAX_INTEGER_CHOICES)
        return spaces.Discrete(stop - start, start=start) if is_choice else box

    assert rows.schema is not None
    texts = [column in table["categories"] for column in table["roles"]["action"]]
    if isinstance(fields := rows.schema.action, Field):
        return cast(Space, space(fields, texts[0]))
    return spaces.Tuple(list(map(space, fields, texts)))


def numbered(rows: FileRows, space: Nested, flags: int, integers_as_choices: bool) -> Nested:
    """Numbers are places among a mask's `flags`. Where they cannot be, they are amounts."""
    box: Nested = amounts_of(rows, rows.schema and rows.schema.action)
    if integers_as_choices and flags not in (0, space.n):
        start = int(box.high.max() == flags)
        return spaces.Discrete(flags, start=start) if start <= box.low <= box.high <= flags else box
    is_sparse = not flags and space.n > MAX_INTEGER_CHOICES and levels_of(rows, box)
    return box if is_sparse or not integers_as_choices else space


def refuse_text_actions(facts: Mapping[str, Any], env: str) -> None:
    """`facts` may tell of a table, whose categories are numbered as the alphabet has them."""
    table = facts.get("table", {})
    for column in table.get("roles", {}).get("action", ()):
        if column in table["categories"]:
            raise FormatError(
                f"the actions in the table's column {column!r} are text, and {env} takes numbers. "
                "Put those in the table"
            )


def refuse_scaled(
    seen: tuple[float, float], bounds: Nested, env: str, is_sb3: bool = False
) -> None:
    """Actions that fill [-1, 1], where the env has other bounds."""
    (least, most), (low, high) = seen, bounds
    is_unit = least >= -1 and most <= 1 and (is_sb3 or min(-least, most) > 0.9)
    if is_unit and ((low != -1) | (high != 1)).any():
        raise FormatError(
            f"the file's actions run from {least:g} to {most:g}, and {env} takes {low.min():g} to "
            f"{high.max():g}. If they are scaled, as in Stable-Baselines3's buffers, add the env's "
            "wrapper {kind: RescaleAction, min_action: -1, max_action: 1}. If not, map as_is: true"
        )


def check_actions(data: Dataset, space: Space, env: str) -> None:
    """Against the env's, which the policy's outputs are scaled to."""
    rows, is_sure = data.rows, data.as_is or "action_space" in data.notes
    kinds = {field.name: field.dtype.kind for field in flat(fields_of(space, "action"))}
    for name, low, high in bounds_in(space_to_json(space)):
        outside, span = 0, Range()
        for piece in rows.column(name):
            span.add(piece)
            values = piece.reshape(len(piece), -1)
            beyond = (values < low.ravel() - 1e-4) | (values > high.ravel() + 1e-4)
            outside += int(beyond.any(1).sum())
        seen = f"{name} runs from {span.low:g} to {span.high:g}"
        taken = f"{env} takes {low.min():g} to {high.max():g}"
        if outside and kinds[name] != "f":
            raise FormatError(f"{seen} in {rows.archive.path}, and {taken}")
        if kinds[name] == "f" and not is_sure:
            is_sb3 = {"pos", "full"} <= rows.archive.members.keys()
            refuse_scaled((span.low, span.high), (low, high), env, is_sb3)
        if outside:
            note(f"{outside:,} rows are out of bounds: {seen}, and {taken}.")


def _space_of(fields: Nested, rows: FileRows) -> Space:
    if isinstance(fields, dict):
        return spaces.Dict({key: _space_of(part, rows) for key, part in fields.items()})
    if not isinstance(fields, Field):
        return spaces.Tuple([_space_of(part, rows) for part in fields])
    span = range_of(rows.column(fields.name))
    if span.non_finite:
        raise FormatError(f"{fields.name} in {rows.archive.path} holds values that are not finite")
    if fields.dtype == np.uint8 and fields.name.startswith("obs"):
        return spaces.Box(0, 255, fields.shape, np.uint8)
    if (
        fields.name.startswith("action")
        and fields.dtype.kind in "iu"
        and fields.shape in ((), (1,))
    ):
        start = min(int(span.low), 0)
        return spaces.Discrete(int(span.high) - start + 1, start=start)
    return spaces.Box(span.low, span.high, fields.shape, fields.dtype.type)
