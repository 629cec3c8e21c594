"""The code that a run loaded, noted in its folder so that a later study can tell what changed.

The files that a spec leads to are in the name of its variant's folder. This covers the rest: rlbuf
itself, installed packages, and whatever is imported in ways that reading the source cannot show.
"""

import contextlib
import functools
import hashlib
import importlib.machinery
import importlib.metadata
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from rlbuf.buffers.files.archive import replacing

from ..cluster.code_bundle import files_of, places_of
from ..digests import digest_of

CODE = "code.json"
_BY_VERSION = ("numba", "numpy", "torch")  # too large to read for every run
_ALWAYS = {"gymnasium", *_BY_VERSION}
_MIXED = "changed during the run"


def _stamp(name: str) -> str | None:
    """The version and a digest of the code, or None if it is not here."""
    if not places_of(name):
        return None
    version, digest = "", hashlib.sha256()
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        version = "" if os.sep in name else importlib.metadata.version(name)
    if name in _BY_VERSION:
        return version
    for file in files_of(name):
        if file.suffix == ".py":
            digest.update(digest_of(file).encode())
        elif file.suffix in (".so", ".pyd"):
            digest.update(b"%d" % file.stat().st_size)
    return f"{version} {digest.hexdigest()[:16]}".strip()


def _read(folder: Path) -> dict[str, str | None] | None:
    try:
        return dict(json.loads((folder / CODE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


class Recorder:
    """Made in the run's own process, before any of the user's code is loaded."""

    def __init__(self, folder: Path, is_new: bool) -> None:
        self._folder, self._stamps = folder, {} if is_new else _read(folder)
        self._seen, self._path, self._cwd = sys.modules.keys() - _ALWAYS, [*sys.path], os.getcwd()
        self._seen -= {name for name in self._seen if name.startswith("rlbuf.")}

    def _is_installed(self, name: str) -> bool:
        ordinary = importlib.machinery.PathFinder
        return name.startswith("rlbuf.") or any(
            finder.find_spec(name, self._path if finder is ordinary else None)
            for finder in sys.meta_path
            if hasattr(finder, "find_spec")
        )

    def _names(self, modules: Iterable[str]) -> Iterable[str]:
        for name in modules:
            if "." not in name.removeprefix("rlbuf.") and name not in sys.stdlib_module_names:
                places = filter(os.path.exists, places_of(name))
                if self._is_installed(name):
                    yield name
                else:  # by a path that holds wherever the project lies
                    yield from (os.path.join(".", os.path.relpath(p, self._cwd)) for p in places)

    def update(self) -> None:
        """Adds what was loaded since the last time. A run that began with no record gets none."""
        new = set(sys.modules) - self._seen
        self._seen |= new
        if self._stamps is None or not new:
            return
        for name in self._names(new):
            stamp = _stamp(os.path.join(self._cwd, name) if os.sep in name else name)
            if self._stamps.setdefault(name, stamp) != stamp:
                self._stamps[name] = _MIXED
        with replacing(self._folder / CODE) as file:
            file.write(json.dumps(self._stamps, indent=1, sort_keys=True).encode())


class Auditor:
    """Compares runs' records with the code that is here now, reading each package once."""

    def __init__(self) -> None:
        self._stamp = functools.cache(_stamp)

    def doubt(self, folder: Path) -> str | None:
        """What to tell whoever is about to reuse this run."""
        cure = "They are reused all the same. For fresh runs, choose another --out."
        if (stamps := _read(folder)) is None:
            return f"Runs in {folder.parent} do not say what code made them. {cure}"
        changed = {
            "rlbuf" if name.startswith("rlbuf.") else os.path.normpath(name)
            for name, stamp in stamps.items()
            if self._stamp(name) not in (stamp, None)
        }
        if not changed:
            return None
        names = ", ".join(sorted(changed))
        return f"Runs in {folder.parent} were made by other code: {names} changed since. {cure}"
