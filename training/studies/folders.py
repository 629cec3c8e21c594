"""Which folder of a study holds a variant's runs, or a search's trials."""

import itertools
import os
from collections.abc import Collection
from pathlib import Path

from rlbuf.core.notes import note

from .provenance import Auditor
from .records import begun_in
from .variants import Variant


def choose(
    out: Path, stem: str, digest: str, variant: Variant, auditor: Auditor,
    taken: Collection[Path] = (),
) -> Path:  # fmt: skip
    """The first with this digest whose runs all still hold, or else a new one beside them."""
    changed: set[str] = set()
    known = {*out.glob(f"*-{digest}"), *out.glob(f"*-{digest}-[0-9]*")} - set(taken)
    for folder in sorted(known, key=lambda folder: (not begun_in(folder), folder)):
        if not (changed := auditor.changed_since(begun_in(folder), variant.bundle)):
            return folder
    if changed or any(out.glob(f"{stem}-{'[0-9a-f]' * 8}*")):
        names = ", ".join(sorted(changed)[:5]) or "something that it came from"
        note(f"{variant.name} starts afresh, as {names} has changed. The earlier runs are kept.")
    folders = (out / (f"{stem}-{digest}" + f"-{n}" * (n > 1)) for n in itertools.count(1))
    folder = next(folder for folder in folders if not os.path.lexists(folder))
    folder.mkdir()
    return folder
