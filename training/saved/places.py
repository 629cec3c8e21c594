"""The files that a spec names. A checkpoint, which people share, holds no absolute path.

It has each file's path from the working directory, or else just its name, beneath `ELSEWHERE`. The
run's spec.yaml has the whole path, and is asked first.
"""

import copy
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from rlbuf.core.errors import Key

from ..spec.sections import Mapped

ELSEWHERE = "..."
"""No such folder is there, since a file that only has the same name must not stand in."""


def leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, (*key, name))
    else:
        yield key, value


def _is_place(value: object) -> bool:
    """Other text may start with a slash too, such as the topic /robot/joints."""
    if not (isinstance(value, str) and os.path.isabs(value)):
        return False
    parts = PurePath(value).parts
    return len(parts) > 1 and _exists(os.path.join(*parts[:2]))


def _exists(place: str) -> bool:
    """It may be `file.py:Name`."""
    return os.path.exists(place) or os.path.exists(place.rpartition(":")[0])


def keys_of_places(values: Mapped) -> list[Key]:
    return [key for key, value in leaves(values) if _is_place(value)]


def _with(values: Mapped, changes: dict[Key, str]) -> Mapped:
    values = copy.deepcopy(values)
    for (*parents, name), value in changes.items():
        functools.reduce(lambda node, step: node[step], parents, values)[name] = value
    return values


def shortened(values: Mapped) -> Mapped:
    from rlbuf.envs.user_code import ROOT_MARK  # only now, as it imports gymnasium

    def short(place: str) -> str:
        if place.startswith(here := os.getcwd() + os.sep):
            return place.removeprefix(here)
        if ROOT_MARK in place:  # a module keeps its name within its package
            return ELSEWHERE + ROOT_MARK + place.rpartition(ROOT_MARK)[2]
        return os.path.join(ELSEWHERE, PurePath(place).name)

    return _with(values, {key: short(value) for key, value in leaves(values) if _is_place(value)})


def located(values: Mapped, keys: Sequence[Sequence[Any]], record: Mapped) -> Mapped:
    """With whole paths again: those in `record`, or else from the working directory."""
    stored, recorded = dict(leaves(values)), dict(leaves(record))

    def whole(key: Key) -> str:
        places = [os.path.join(os.getcwd(), stored[key])]
        if key[0] == "data":  # whose contents are checked
            places.append(os.path.abspath(stored[key].removeprefix(ELSEWHERE + os.sep)))
        if isinstance(known := recorded.get(key), str) and os.path.isabs(known):
            places.insert(0, known)
        return str(next(filter(_exists, places), places[0]))

    return _with(values, {key: whole(key) for key in map(tuple, keys)})
