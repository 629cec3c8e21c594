"""The example specs that ship with the package."""

import functools
import re
from pathlib import Path

PATH = Path(__file__).parents[2] / "examples.yaml"


@functools.cache
def texts() -> dict[str, str]:
    """Each example as it is written, comments included, by name."""
    documents = re.split(r"^---\n", PATH.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {name: text for text in documents for name in re.findall(r"(?m)^name: (\S+)", text)}


def summary(name: str) -> str:
    """The comment on an example's first line."""
    return texts()[name].partition("\n")[0].removeprefix("# ")
