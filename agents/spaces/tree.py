"""Walking nested gymnasium spaces, and writing them as JSON so that a policy needs no env."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from rlbuf.core.data import Array, Nested, State
from rlbuf.core.errors import SpaceError

Space: TypeAlias = spaces.Space[Any]
Path: TypeAlias = tuple[str | int, ...]

_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def _keys(space: spaces.Dict) -> list[str]:
    # Equal Dict spaces may order their keys differently.
    return sorted(space.spaces, key=str)


def space_leaves(space: Space, what: str, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: list[Any] = _keys(space) if isinstance(space, spaces.Dict) else [*range(len(space))]
        for key in keys:
            yield from space_leaves(space[key], what, (*path, key))
    elif isinstance(space, _LEAVES):
        yield path, space
    else:
        raise SpaceError(
            f"{path_name(what, path)} is a {type(space).__name__} space, which has no fixed size. "
            "Wrap the env to turn it into Box, Discrete, MultiDiscrete or MultiBinary."
        )


def brief(space: Space) -> str:
    """A space for a message: one line, without the bounds where those are long."""
    text = " ".join(str(space).split())
    if len(text) <= 100:
        return text
    if isinstance(space, spaces.Dict):
        return f"Dict({', '.join(f'{key}: {brief(part)}' for key, part in space.items())})"
    if isinstance(space, spaces.Tuple):
        return f"Tuple({', '.join(map(brief, space.spaces))})"
    return f"{type(space).__name__}({space.shape}, {space.dtype})"


def path_name(what: str, path: Path) -> str:
    return "/".join([what, *map(str, path)])


def pick(value: Nested, path: Path) -> Nested:
    for key in path:
        value = value[key]
    return value


def assemble(space: Space, values: Iterator[Nested]) -> Nested:
    """Nest values that come in the order of `space_leaves`."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(space[key], values) for key in _keys(space)}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, values) for part in space.spaces)
    return next(values)


def categories(space: Any) -> tuple[Array, Array]:
    """The count of choices and the first value, for each element of a discrete space."""
    if isinstance(space, spaces.MultiBinary):
        counts, starts = np.full(space.shape, 2), np.zeros(space.shape)
    elif isinstance(space, spaces.Box):
        starts = space.low.astype(np.int64)
        counts = space.high.astype(np.int64) - starts + 1
    else:
        counts, starts = space.n if isinstance(space, spaces.Discrete) else space.nvec, space.start
    return np.ravel(counts).astype(np.int64), np.ravel(starts).astype(np.int64)


def space_to_json(space: Any) -> State:
    if isinstance(space, spaces.Dict):
        return {"dict": [[key, space_to_json(space[key])] for key in _keys(space)]}
    if isinstance(space, spaces.Tuple):
        return {"tuple": [space_to_json(part) for part in space.spaces]}
    common = {"shape": [int(n) for n in space.shape], "dtype": space.dtype.name}
    if isinstance(space, spaces.Box):
        return {"box": common | {"low": _bound(space.low), "high": _bound(space.high)}}
    if isinstance(space, spaces.MultiBinary):
        return {"multi_binary": common}
    counts, starts = categories(space)
    kind = "discrete" if isinstance(space, spaces.Discrete) else "multi_discrete"
    return {kind: common | {"counts": counts.tolist(), "starts": starts.tolist()}}


def _bound(values: Array) -> list[float | str]:
    """One number if all are equal. JSON has no infinity, so that is text."""
    flat = values.ravel()
    flat = flat[:1] if (flat == flat[:1]).all() else flat
    return [str(x) if abs(x) == np.inf else x for x in flat.tolist()]


def space_from_json(data: State) -> Space:
    ((kind, body),) = data.items()
    if kind == "dict":
        return spaces.Dict({key: space_from_json(part) for key, part in body})
    if kind == "tuple":
        return spaces.Tuple([space_from_json(part) for part in body])
    shape, dtype = tuple(body["shape"]), np.dtype(body["dtype"])
    if kind == "box":
        low, high = (np.resize(np.array(body[end], dtype), shape) for end in ("low", "high"))
        return spaces.Box(low, high, shape, dtype.type)
    if kind == "multi_binary":
        return spaces.MultiBinary(shape)
    if kind == "discrete":
        space: Space = spaces.Discrete(body["counts"][0], start=body["starts"][0])
        space.dtype = dtype
        return space
    counts, starts = (np.reshape(body[name], shape) for name in ("counts", "starts"))
    return spaces.MultiDiscrete(counts, dtype.type, start=starts)
