"""The files that each release wrote, which tests/released/record.py has packed."""

import functools
import io
import lzma
import tarfile
from pathlib import Path

import gymnasium
import pytest

RELEASED = Path(__file__).parents[1] / "released"


@functools.cache
def _archive(release):
    packed = (RELEASED / release / "files.tar.xz").read_bytes()
    return tarfile.TarFile(fileobj=io.BytesIO(lzma.decompress(packed)))


same_gymnasium = pytest.mark.skipif(
    gymnasium.__version__ != "1.4.0", reason="a study rightly reuses no run of another gymnasium"
)


def unpack(release, name):
    """Puts a run, a worker or a study in the working directory, with all its code and data."""
    archive = _archive(release)
    wanted = [
        m for m in archive if "/" not in m.name or m.name.split("/")[0] in (name, "installed")
    ]
    archive.extractall(members=[member for member in wanted if member.isfile()], filter="data")
    return Path(name)
