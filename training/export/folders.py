"""Writing a folder that is there whole or not at all."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from rlbuf.buffers.files.archive import move_onto
from rlbuf.core.errors import InputError

from ..saved import outputs


@contextlib.contextmanager
def creating(path: Path) -> Iterator[Path]:
    outputs.claim(path, "an empty folder", outputs.never)
    partial = path.absolute().with_name(f".{secrets.token_hex(4)}.partial")
    try:
        partial.mkdir(parents=True)
        yield partial
        move_onto(partial, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
