"""Any file of steps, as an .npz."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import ValidationError

from rlbuf.buffers.files.archive import StandIn
from rlbuf.buffers.files.roles import Names
from rlbuf.core import privacy
from rlbuf.core.data import State
from rlbuf.core.errors import FormatError

from ..settings import Mapped, StepsFile
from . import minari_files

_HDF5 = (".h5", ".hdf5", ".hdf")
BUFFER = "buffer.npz"
"""A run's."""


def file_in(path: Path) -> Path:
    """Given a run directory, or any part of a Minari dataset. Other paths stay as they are."""
    return path / BUFFER if os.path.isfile(path / BUFFER) else minari_files.find(path) or path


def form_of(file: Path) -> str:
    """npz, minari, hdf5, or else table."""
    if file.parts[-2:] == ("data", minari_files.METADATA):
        return "minari"
    suffix, start = file.suffix.lower(), b""
    # The table reader says what to do with a workbook; and a look into a pipe would use it up.
    if suffix not in (".xlsx", ".ods", ".zip") and os.path.isfile(file):
        with contextlib.suppress(OSError), open(file, "rb") as stream:
            start = stream.read(4)
    if start == b"\x89HDF" or suffix in _HDF5:
        return "hdf5"
    return "npz" if suffix == ".npz" or start == b"PK\x03\x04" else "table"


@contextlib.contextmanager
def as_npz(
    file: StepsFile, trained: State | None = None, needs_obs: bool = True
) -> Iterator[tuple[Path | StandIn, Names]]:
    """The file or its stand-in, and the map by which to read that.

    A table is read with the columns and categories of the one that a policy was `trained` on.
    """
    path, names = file_in(Path(file.path)), dict(file.map)
    form = form_of(path)
    for part in path.parent.rglob("*") if form == "minari" else [path]:
        privacy.inherit(part)
    for key in ("separator", "header", "decimal"):
        if form != "table" and getattr(file, key) is not None:
            raise FormatError(
                f"{key} says how to read a table, and {path} is a buffer. Leave it out"
            )
    if form == "npz":
        yield path, names
        return
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "rows.npz")
        if form == "minari":
            minari_files.convert(path, out)
        elif form == "hdf5":
            from . import hdf5  # only now, as it imports h5py; and the next imports polars

            hdf5.convert(path, out, names)
        else:
            from . import steps_table

            names = dict(steps_table.convert(file, out, trained, needs_obs))
        yield StandIn(out, str(path.parent if form == "minari" else path)), names


def is_table_of_steps(data: Mapped, path: Path, recognizes: Callable[[list[str]], bool]) -> bool:
    """`data` is a spec's section, which may suit another kind of table that `recognizes` knows."""
    known = {name: value for name, value in data.items() if name != "held_out"}
    if form_of(path) != "table" or known.keys() - StepsFile.model_fields.keys():
        return False
    from . import steps_table

    try:
        file = StepsFile.model_validate(known | {"path": str(path)})
    except ValidationError:  # which is reported when the section is checked
        return bool(data.get("map"))
    return steps_table.holds_steps(file, recognizes)
