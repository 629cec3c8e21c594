"""The spaces of a file's rows, where no env says what they are."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlbuf.agents.spaces.tree import space_from_json
from rlbuf.buffers import Field, FormatError
from rlbuf.buffers.audit.histograms import range_of
from rlbuf.buffers.data import Nested
from rlbuf.buffers.files.opening import FileRows


def spaces_of(rows: FileRows, notes: dict[str, Any]) -> tuple[Any, Any]:
    """Those that the file's run noted, or else those that the data shows."""
    assert rows.schema is not None
    wanted = {"observation_space": rows.schema.obs, "action_space": rows.schema.action}
    observations, actions = (
        space_from_json(notes[name]) if name in notes else _space_of(fields, rows)
        for name, fields in wanted.items()
    )
    return observations, actions


def _space_of(fields: Nested, rows: FileRows) -> Any:
    if isinstance(fields, dict):
        return spaces.Dict({key: _space_of(part, rows) for key, part in fields.items()})
    if not isinstance(fields, Field):
        return spaces.Tuple([_space_of(part, rows) for part in fields])
    span = range_of(rows.column(fields.name))
    if span.non_finite:
        raise FormatError(f"{fields.name} in {rows.archive.path} holds values that are not finite")
    if fields.dtype == np.uint8 and fields.name.startswith("obs"):
        return spaces.Box(0, 255, fields.shape, np.uint8)
    if fields.name.startswith("action") and fields.dtype.kind in "iu" and not fields.shape:
        start = min(int(span.low), 0)
        return spaces.Discrete(int(span.high) - start + 1, start=start)
    return spaces.Box(span.low, span.high, fields.shape, fields.dtype.type)
