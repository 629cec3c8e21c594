"""What a run came from, noted in its folder so that a later study can tell whether it still holds.

The settings and the files that they name are in the name of its variant's folder. This covers the
modules that it loaded, and the files that the user's code opened. Each has a name and a stamp:
`package:` has a version, `package:file` a digest, and so has a path from the spec's folder.
"""

import contextlib
import functools
import importlib.metadata
import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from rlbuf.core.digests import Version, present_digest, version_of

from ..cluster.code_bundle import CodeBundle, seen_from
from ..cluster.connection import Cluster
from ..cluster.footprint import Footprint, is_installed, places_of
from ..saved import outputs
from ..spec.sections import Mapped

CODE = "code.json"
# These packages, and any library of over 16 MB, take too long to read for each run.
_BY_VERSION = {"llvmlite", "numba", "numpy", "polars", "scipy", "sympy", "torch"}
_LARGEST_LIBRARY = 1 << 24
_MIXED = "changed during the run"


def release_of(top: str) -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(top)
    return None


def _stamp(file: str) -> str | None:
    if is_installed(file) and os.path.isfile(file) and os.path.getsize(file) > _LARGEST_LIBRARY:
        return f"{os.path.getsize(file)} bytes"
    return (digest := present_digest(file)) and digest[:16]


def _is_in_package(name: str) -> bool:
    return ":" in name and not os.path.isabs(name) and "/" not in name.partition(":")[0]


def package_stamps(names: Iterable[str], places: Mapping[str, list[str]]) -> dict[str, str | None]:
    """As they are on this machine. `places` are those of packages that the user's code finds."""
    find = functools.cache(lambda top: places.get(top) or places_of(top, sys.path))

    def stamp(top: str, inside: str) -> str | None:
        files = (os.path.normpath(os.path.join(place, inside)) for place in find(top))
        return next(filter(None, map(_stamp, files)), None) if inside else release_of(top)

    return {name: stamp(*name.split(":", 1)) for name in names}


def read(run: Path) -> Mapped:
    try:
        return dict(json.loads((run / CODE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def disown(run: Path) -> None:
    """For a run whose data changed while its study was under way."""
    outputs.write(run / CODE, json.dumps({"stamps": {"its data": _MIXED}}))


def _merge(stamps: Mapped, others: Mapping[str, object]) -> None:
    stamps |= {name: s if stamps.get(name, s) == s else _MIXED for name, s in others.items()}


class Recorder:
    """Made in the run's own process, before any of the user's code is loaded.

    `folder` is the spec's. On a worker, only what is under `root` came from the sender.
    """

    def __init__(self, run: Path, is_new: bool, folder: Path, root: Path | None) -> None:
        self._run, self._folder, self._root = run.absolute(), folder, root
        self._version = functools.cache(release_of)
        self._record = {} if is_new else read(run)
        self._footprint, self._seen, self._counts = Footprint(), set[str](), (0, 0, 0)

    def _name(self, file: str) -> str:
        is_own = self._root is None or Path(file).is_relative_to(self._root)
        return f"./{seen_from(self._folder, file)}" if is_own else file

    def _stamps(self, file: str, top: str, loaded: Version | None) -> dict[str, str | None]:
        place = self._footprint.place_of(file, top)
        stamps: dict[str, str | None] = {}
        if place and (version := self._version(top)):
            stamps[f"{top}:"] = version
        if (top in _BY_VERSION if place else is_installed(file)) or not os.path.isfile(file):
            return stamps
        name = f"{top}:{seen_from(Path(place), file)}" if place else self._name(file)
        return stamps | {name: _stamp(file) if loaded in (None, version_of(file)) else _MIXED}

    def update(self) -> None:
        """Adds what was loaded since the last time."""
        footprint, stamps = self._footprint, self._record.setdefault("stamps", {})
        counts = (len(sys.modules) + len(footprint.executed), len(footprint.opened))
        if (*counts, len(footprint.written)) == self._counts:
            return
        before, versions = dict(stamps), footprint.data() | footprint.executed
        for file, top in (dict.fromkeys(versions, "") | footprint.modules()).items():
            if file not in self._seen and not Path(file).is_relative_to(self._run):
                self._seen.add(file)
                _merge(stamps, self._stamps(file, top, versions.get(file)))
        for file in list(footprint.written):
            stamps.pop(self._name(file), None)
        if stamps != before:
            outputs.write(self._run / CODE, json.dumps(self._record, indent=1, sort_keys=True))
        self._counts = (*counts, len(footprint.written))


def changed_since(runs: Iterable[Path], bundle: CodeBundle, cluster: Cluster | None) -> set[str]:
    """What differs from their records, for people. A package may be as it was on a worker."""
    stamps: Mapped = {}
    for run in runs:
        if not isinstance(own := read(run).get("stamps"), dict):
            return {"the record of what made them"}
        _merge(stamps, own)
    packaged = set(filter(_is_in_package, stamps))
    now = {name: _stamp(os.path.join(bundle.folder, name)) for name in stamps.keys() - packaged}
    now |= package_stamps(packaged, bundle.usage.places)
    names = {name for name, stamp in stamps.items() if now[name] != stamp}
    if cluster is not None and names & packaged:
        for there in cluster.ask_workers(package_stamps, sorted(names & packaged), {}):
            names -= {name for name, stamp in there.items() if stamp == stamps[name]}
    return {n.partition(":")[0] if n in packaged else n.removeprefix("./") for n in names}
