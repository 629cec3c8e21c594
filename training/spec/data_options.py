"""`--set data.KEY=VALUE`, for commands that read a file of steps with no spec."""

from collections.abc import Sequence
from pathlib import Path

from rlbuf.core.errors import InputError
from rlbuf.readers.settings import StepsFile

from .source import SpecSource, changes_option
from .validation import validate


def is_about_data(assignment: str) -> bool:
    return assignment.strip().startswith(("data.", "data="))


def data_source(assignments: Sequence[str]) -> SpecSource:
    source = SpecSource({"data": {}}, changes_option(), Path.cwd())
    source.override(list(filter(is_about_data, assignments)))
    return source


def file_with(path: Path, assignments: Sequence[str]) -> tuple[StepsFile, list[str]]:
    """A file, read as the `data.KEY=VALUE` among these say; and the other assignments."""
    source = data_source(assignments)
    data = dict(source.get("data") or {})
    if "path" in data:
        raise InputError(f"the file is {path}, so leave data.path out.")
    with source.locating():
        file = validate(StepsFile, data | {"path": str(path)}, ("data",), "a file of steps")
    return file, [text for text in assignments if not is_about_data(text)]
