"""The files that a resolved spec names, and how a checkpoint names them.

A checkpoint, which people share, holds no absolute path. It has each file's path from the working
directory, or else just its name, beneath `_ELSEWHERE`. The run's spec.yaml has the whole path.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlbuf.core.errors import Key
from rlbuf.readers.steps.formats import file_in, form_of

from ..spec.sections import Mapped
from .directory import BEST, CHECKPOINT_FILE, LATEST, MANIFEST

_ELSEWHERE = "..."
"""No such folder is there, since a file that only has the same name must not stand in."""
_ARGUMENTS = {"kwargs", "reset_options", "wrappers"}
"""Under these, even a plain word may be a file's name."""
_NOT_INPUTS = {("name",), ("log",), ("data", "cache"), ("data", "map"), ("data", "columns")}


def leaves(value: Any, in_lists: bool = True, key: Key = ()) -> dict[Key, Any]:
    """Each plain value, by its key."""
    if not (isinstance(value, dict) or (isinstance(value, list) and in_lists)):
        return {key: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, part in parts for k, v in leaves(part, in_lists, (*key, name)).items()}


def texts(values: Mapped) -> dict[Key, str]:
    return {key: text for key, text in leaves(values).items() if isinstance(text, str)}


def map_texts(value: Any, change: Callable[[Key, str], object], key: Key = ()) -> Any:
    """A copy, with each string changed."""
    if isinstance(value, dict):
        return {name: map_texts(part, change, (*key, name)) for name, part in value.items()}
    if isinstance(value, list):
        return [map_texts(part, change, (*key, index)) for index, part in enumerate(value)]
    return change(key, value) if isinstance(value, str) else value


def files_in(path: Path) -> list[Path]:
    """The file itself, or all in the folder that is not hidden."""
    found = [path]
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        found += (Path(folder, name) for name in names if not name.startswith("."))
    return sorted(filter(os.path.isfile, found))


def is_code(key: Key) -> bool:
    is_wrapper = key[-1] == "kind" and key[-3:-2] == ("wrappers",)
    return is_wrapper or key[:2] in (("env", "import"), ("env", "entry_point"))


def code_of(values: Mapped) -> list[str]:
    """The files and modules that a spec imports."""
    named = [(key, text) for key, text in texts(values).items() if text and is_code(key)]
    found = (text if key[1] == "import" else text.rpartition(":")[0] for key, text in named)
    return list(filter(None, found))


def _weights_in(path: Path) -> Iterator[Path]:
    """Those of a run or a checkpoint, without its rows."""
    for folder in (path.parent,) if path.is_file() else (path, path / BEST, path / LATEST):
        for file in sorted(folder.glob("*")):
            is_ours = file.name == MANIFEST or re.fullmatch(CHECKPOINT_FILE, file.name)
            if is_ours and not file.name.startswith("rows"):
                yield file


def files_at(key: Key, text: str) -> list[Path]:
    """The data that one string of a spec stands for."""
    if key[:1] in _NOT_INPUTS or key[:2] in _NOT_INPUTS or is_code(key):
        return []
    may_be_path = re.search(r"[./\\]", text) or _ARGUMENTS.intersection(key)
    if not may_be_path or not os.path.exists(text):
        return []
    path = Path(os.path.abspath(text))
    if key == ("train", "init_from"):
        return list(_weights_in(path))
    if key in (("data", "path"), ("buffer", "demonstrations", "path")):
        path = file_in(path)
        return files_in(path.parent if form_of(path) == "minari" else path)
    return [path] if path.is_file() else []


def named_files(values: Mapped) -> list[Path]:
    return [file for key, text in texts(values).items() for file in files_at(key, text)]


def _exists(place: str) -> bool:
    """It may be `file.py:Name`."""
    return os.path.exists(place) or os.path.exists(place.rpartition(":")[0])


def _is_place(text: str) -> bool:
    """Other text may start with a slash too, such as the topic /robot/joints."""
    parts = Path(text).parts
    return os.path.isabs(text) and len(parts) > 1 and _exists(os.path.join(*parts[:2]))


def keys_of_places(values: Mapped) -> list[Key]:
    return [key for key, text in texts(values).items() if _is_place(text)]


def shortened(values: Mapped) -> Any:
    from rlbuf.envs.user_code import ROOT_MARK  # only now, as it imports gymnasium

    def short(place: str) -> str:
        if place.startswith(here := os.getcwd() + os.sep):
            return place.removeprefix(here)
        if ROOT_MARK in place:  # a module keeps its name within its package
            return _ELSEWHERE + ROOT_MARK + place.rpartition(ROOT_MARK)[2]
        return os.path.join(_ELSEWHERE, Path(place).name)

    return map_texts(values, lambda key, text: short(text) if _is_place(text) else text)


def located(values: Mapped, keys: Sequence[Sequence[Any]], record: Mapped) -> Any:
    """With whole paths again: those in `record`, or else from the working directory."""
    recorded = texts(record)

    def whole(key: Key, stored: str) -> str:
        places = [recorded[key]] if os.path.isabs(recorded.get(key, "")) else []
        places.append(os.path.join(os.getcwd(), stored))
        if key[0] == "data":  # whose contents are checked
            places.append(os.path.abspath(stored.removeprefix(_ELSEWHERE + os.sep)))
        return next(filter(_exists, places), places[0])

    return map_texts(values, lambda key, t: whole(key, t) if key in map(tuple, keys) else t)
