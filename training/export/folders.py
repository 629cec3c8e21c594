"""Writing an output that is there whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rlbuf.buffers.files.archive import move_onto
from rlbuf.core.errors import InputError

from ..saved import outputs


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Where to write a file or a folder, which then takes the place of `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", path.absolute().parent) as stage:
            yield (partial := Path(stage, f"output{path.suffix}"))
            move_onto(partial, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from None


@contextlib.contextmanager
def creating(path: Path) -> Iterator[Path]:
    outputs.claim(path, "an empty folder", lambda _: False)
    with staged(path) as folder:
        folder.mkdir()
        yield folder
