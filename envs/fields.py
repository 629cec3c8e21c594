"""Arrays with a row for each value of a space, and moving single values in and out of them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlbuf.core.data import MASK, Field, Nested, map_leaves
from rlbuf.core.errors import EnvError
from rlbuf.core.notes import note

Space = spaces.Space[object]


def fields_of(space: Space, name: str) -> Nested:
    if isinstance(space, spaces.Dict):
        return {key: fields_of(space[key], f"{name}/{key}") for key in sorted(space, key=str)}
    if isinstance(space, spaces.Tuple):
        return tuple(fields_of(part, f"{name}/{i}") for i, part in enumerate(space.spaces))
    if space.shape is None or space.dtype is None or space.dtype.kind not in "biuf":
        raise EnvError(
            f"{name} is a {type(space).__name__} space, which has no fixed size. Wrap the env to "
            "turn it into Box, Discrete, MultiDiscrete or MultiBinary, or to leave it out."
        )
    return Field(name, space.shape, space.dtype)


def without_text(space: Space) -> Space:
    """A Dict's parts of text, such as MiniGrid's mission, are left out where others remain."""
    if not isinstance(space, spaces.Dict):
        return space
    texts = [key for key, part in space.items() if getattr(part.dtype, "kind", "") == "U"]
    kept = {key: without_text(part) for key, part in space.items() if key not in texts}
    if not kept.keys() - {MASK} or all(kept.get(key) is part for key, part in space.items()):
        return space
    for key in texts:
        note(f"The observation's {key!r} is text, and is left out.")
    return spaces.Dict(kept)


def allocate(fields: Nested, rows: int) -> Nested:
    if type(fields) is Field:
        return np.zeros((rows, *fields.shape), fields.dtype)
    if type(fields) is dict:
        return {key: allocate(part, rows) for key, part in fields.items()}
    return tuple([allocate(part, rows) for part in fields])


def row_of(batch: Nested, row: int) -> Nested:
    """A copy, since an env may change the action that it is given."""
    return map_leaves(lambda leaf: leaf[row] if leaf.ndim == 1 else leaf[row].copy(), batch)


def write_row(fields: Nested, batch: Nested, row: int, value: Any) -> None:
    if type(fields) is Field:
        quick = type(value) is np.ndarray and value.shape == fields.shape
        if quick and (value.dtype is fields.dtype or value.dtype.kind == fields.dtype.kind == "f"):
            batch[row] = value
        else:
            is_bare = fields.shape == (1,) and np.ndim(value) == 0
            batch[row] = fields.fit([value] if is_bare else value)
        return
    for key, part in enumerate(fields) if type(fields) is tuple else fields.items():
        try:
            given = value[key]
        except (KeyError, IndexError, TypeError):
            raise ValueError(f"the observation has no part {key!r}") from None
        is_exact = type(part) is Field and type(given) is np.ndarray and given.dtype is part.dtype
        if is_exact and given.shape == part.shape:
            batch[key][row] = given
        else:
            write_row(part, batch[key], row, given)
