"""The example specs that ship with the package."""

import functools
import importlib.util
import re
from pathlib import Path


def _find() -> Path:
    buffers = importlib.util.find_spec("rlbuf.buffers")  # finding it does not import numba
    assert buffers is not None and buffers.origin is not None
    return Path(buffers.origin).parent.parent / "examples.yaml"


PATH = _find()


@functools.cache
def texts() -> dict[str, str]:
    """Each example as it is written, comments included, by name."""
    documents = re.split(r"^---\n", PATH.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {name: text for text in documents for name in re.findall(r"(?m)^name: (\S+)", text)}


def summary(name: str) -> str:
    """The comment on an example's first line."""
    return texts()[name].partition("\n")[0].removeprefix("# ")
