"""The files that a resolved spec names."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rlbuf.core.errors import Key
from rlbuf.readers.steps.formats import file_in, form_of

from ..spec.sections import Mapped
from .directory import BEST, CHECKPOINT_FILE, LATEST, MANIFEST
from .places import leaves

_ARGUMENTS = {"kwargs", "reset_options", "wrappers"}
"""Under these, even a plain word may be a file's name."""
_NOT_INPUTS = {("name",), ("log",), ("data", "cache"), ("data", "map"), ("data", "columns")}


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
    named = [(key, text) for key, text in leaves(values) if text and is_code(key)]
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
    found: list[Path] = []
    map_texts(values, lambda key, text: found.extend(files_at(key, text)))
    return found
