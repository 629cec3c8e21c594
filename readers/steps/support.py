"""What a file's rows support: the levels of their actions, and the ranges of their observations."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from rlbuf.agents.spaces.actions import MAX_INTEGER_CHOICES, Levels
from rlbuf.agents.spaces.tree import Space, categories, path_name, space_leaves
from rlbuf.buffers.files.file_rows import FileRows
from rlbuf.buffers.storage.layout import flat
from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, State, leaves

MOST_LEVELS, LEAST_REPEATS = 16, 5
MOST_VALUES = 2000
"""A larger part of an observation, such as an image, gets no range."""
SLACK = 0.25
"""The share of its range by which a value may lie beyond it."""
_CODES = (-99, -999, -999.25, -9999, -99999, 999, 9999, 99999, 32767, -32768, 65535)


def levels_of(rows: FileRows, space: Space, amounts_too: bool = True) -> Levels:
    """Of choices and narrow whole numbers with gaps, and of amounts with few, repeated values."""
    found, sizes = {}, {field.name: math.prod(field.shape) for field in rows.fields}
    for path, leaf in space_leaves(space, "the action"):
        name, is_box = path_name("action", path), isinstance(leaf, spaces.Box)
        if (is_box and not amounts_too) or sizes.get(name) != math.prod(leaf.shape):
            continue
        counts = [Counter[float]() for _ in range(sizes[name])]
        for piece in rows.column(name):
            for own, column in zip(counts, piece.reshape(len(piece), -1).T, strict=True):
                own.update(() if is_box and len(own) > MAX_INTEGER_CHOICES else column.tolist())
        spans = [math.inf] if leaf.dtype.kind == "f" else categories(leaf)[0].tolist()
        is_choice = not is_box or max(spans) <= MAX_INTEGER_CHOICES
        levels = [sorted(map(float, own)) if is_choice or _are_few(own) else [] for own in counts]
        if (lengths := list(map(len, levels))) != spans and max(lengths) > is_box:
            found[name] = levels
    return found


def _are_few(counts: Counter[float]) -> bool:
    return len(counts) <= MOST_LEVELS and bool(np.median([*counts.values()]) >= LEAST_REPEATS)


def ranges_of(rows: FileRows) -> State:
    """The least and the most values of each part of the observations, but for rare wild ones."""
    assert rows.schema is not None

    def ends(name: str) -> Iterator[Array]:
        for piece in rows.column(name):
            values = np.sort(piece.reshape(len(piece), -1), 0).astype(float)
            low, high = values[len(values) // 200], values[-1 - len(values) // 200]
            is_wild = (abs(values - values.clip(low, high)) > 5 * (high - low)) & (low < high)
            yield from np.percentile(np.where(is_wild, low, values), (0, 100), 0)

    fields = (f for f in flat(rows.schema.obs) if math.prod(f.shape) <= MOST_VALUES)
    found = {f.name: np.sort([*ends(f.name)], 0) for f in fields if f.name != f"obs/{MASK}"}
    return {_plain(name): np.nan_to_num(own[[0, -1]]).tolist() for name, own in found.items()}


def _plain(name: str) -> str:
    """A mask puts an observation one level down."""
    return name.removesuffix(f"/{OBSERVATION}")


def far_outside(data: State, obs: Nested) -> dict[str, Array]:
    """Flags rows for each column, by the `data` of a checkpoint. NaN is outside any range."""
    found, table = dict[str, Array](), data.get("table", {"roles": {"obs": []}})
    columns = table["roles"]["obs"]
    for name, leaf in leaves(obs, "obs"):
        values, name = leaf.reshape(len(leaf), -1).astype(float), _plain(name)
        low, high = np.array(data.get("ranges", {}).get(name, (-3e38, 3e38)))
        slack = SLACK * (high - low) * ~np.isin(values, _CODES) + 1e-6 * abs(high)
        flags = ~((low - slack <= values) & (values <= high + slack))
        widths = np.array([len(table["categories"].get(column, ())) for column in columns], int)
        widths[widths == 0] = (flags.shape[1] - widths.sum()) // max((widths == 0).sum(), 1)
        is_named = name == "obs" and widths.sum() == flags.shape[1]
        for k in np.flatnonzero(flags.any(0)):
            column = str(np.repeat(columns, widths)[k]) if is_named else f"{name}_{k}"
            found[column] = found.get(column, False) | flags[:, k]
    return found
