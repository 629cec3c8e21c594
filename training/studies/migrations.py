"""Going on with a study that 0.1.0 or 0.2.0 began. No other code of studies knows of those.

Its folders are named by a hash that cannot be made again, so they are known by their runs' specs.
If any of it still holds, the whole study keeps the defaults and the scoring of its day, so that
its variants differ only as they were meant to. A change to rlbuf and its libraries is allowed.
"""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import json
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlbuf.core.digests import present_digest
from rlbuf.core.errors import InputError, Key
from rlbuf.core.notes import note
from rlbuf.readers.steps.formats import file_in, form_of

from ..cluster.connection import Cluster
from ..cluster.footprint import places_of
from ..saved.directory import COMPARISON, LATEST, METRICS, read_metrics
from ..saved.migrations import SOURCES, upgraded_spec
from ..saved.named_files import code_of, files_in, leaves, map_texts, named_files
from ..spec.sections import Mapped
from . import folders, provenance
from .records import Record, begun_in
from .variants import Variant

_ENGINE = ("rlbuf", "numba", "numpy", "torch")
_NOT_SOURCE = ("pyvenv.cfg", METRICS, COMPARISON)  # folders that hold one
_SINCE_0_1 = ("band_penalty", "channels", "reset_every", "standardize")
"""A migration gives these the values of 0.1.0, and 0.2.0 had today's defaults for them."""
_KEPT = "An earlier rlbuf began {}, so it keeps the defaults of then. For today's, change --out."
_NOT_REUSED = "{} came from other or unknown code or files, so it is not reused."

Listing = set[tuple[str, str | None]]
"""The name and digest of each file that a variant's runs were thought to depend on."""


def _left_out(variant: Variant) -> list[Key]:
    """The settings that the user did not give."""
    given, settings = (leaves(v, in_lists=False) for v in (variant.source.values, variant.values))
    return [key for key in settings if not any(key[: len(own)] == own for own in given)]


def _section(values: Mapped, key: Key) -> Any:
    return functools.reduce(operator.getitem, key[:-1], values)


def as_begun(variant: Variant) -> Variant:
    """Each setting that the user left out has the value that a migration would give it, if any."""
    values = copy.deepcopy(variant.values)
    for key in (key for key in _left_out(variant) if key[-1] not in _SINCE_0_1):
        without = copy.deepcopy(values)
        with contextlib.suppress(KeyError, TypeError, AttributeError):
            del _section(without, key)[key[-1]]
            _section(values, key)[key[-1]] = _section(upgraded_spec(without), key)[key[-1]]
    data, upgraded = values.get("data", {}), upgraded_spec(values)
    if "map" in upgraded.get("data", {}):  # a map gains keys, where a setting only has a default
        data["map"] = upgraded["data"]["map"]
    for name in {"positive", "events"} & data.keys():  # which were not inferred
        data[name] = data[name] if variant.source.get("data", name) else None
    values["buffer"]["demonstrations"] = upgraded["buffer"]["demonstrations"]
    if data.get("kind") == "transitions" and form_of(file_in(Path(data["path"]))) == "table":
        values["env"]["normalize"] = variant.values["env"]["normalize"]  # as it was for tables
    if (start := values["train"]["init_from"]) and os.path.isdir(Path(start, LATEST)):
        values["train"]["init_from"] = os.path.join(start, LATEST)  # which is what a run meant
    return dataclasses.replace(variant, values=values)


def differences(run: Record, variant: Variant) -> set[Key]:
    """The settings in which it is not a run of this variant."""

    def name(key: Key, text: str) -> str:
        return os.path.basename(text.removesuffix(os.sep + LATEST)) if os.path.isabs(text) else text

    specs = map_texts([run.values or {}, variant.values], name)
    saved, wanted = (leaves(spec, in_lists=False) for spec in specs)
    if saved.get(("agent", "channels")) == "short_last":  # auto was saved only where they differ
        saved["agent", "channels"] = "auto"
    for key in [key for key in saved if key[0] in ("env", "agent", "buffer") and len(key) == 2]:
        if key[1] not in variant.values[str(key[0])]:  # it has no effect on this run
            del saved[key]
    lacking = wanted.keys() - saved.keys() - set(_left_out(variant))
    unequal = {key for key, value in saved.items() if (key, value) not in wanted.items()}
    return (lacking | unequal) - {("seed",)}


def _stamps(name: str, variant: Variant) -> Iterator[str]:
    """What 0.2.0 would note today of a package, or of a path from the working directory."""
    bundle, version = variant.bundle, ""
    choices = [[name], [os.path.join(bundle.folder, name)]]
    if os.sep not in name:
        choices = [bundle.usage.places.get(name) or places_of(name, sys.path)]
        version = provenance.release_of(name) or ""
    for places in choices:
        digest = hashlib.sha256()
        for top, file in sorted((Path(p), file) for p in places for file in files_in(Path(p))):
            inner = [top / folder for folder in file.relative_to(top).parents[:-1]]
            if any(os.path.exists(folder / mark) for folder in inner for mark in _NOT_SOURCE):
                continue
            if file.suffix == ".py":
                digest.update(str(present_digest(file)).encode())
            elif file.suffix in (".so", ".pyd"):
                digest.update(b"%d" % file.stat().st_size)
        yield f"{version} {digest.hexdigest()[:16]}".strip()


def _read(listing: Path) -> Listing | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return set(map(tuple, json.loads(listing.read_bytes())))
    return None


def _listing(files: Iterable[Path]) -> Listing:
    return {(file.name, present_digest(file)) for file in files}


def _data(variant: Variant) -> Listing:
    bundle = variant.bundle
    return _listing([*named_files(variant.values), *bundle.extra_files, *bundle.usage.data])


def _files_hold(listed: Listing | None, variant: Variant) -> bool:
    if listed is None:
        return False
    unused = {entry for entry in listed if entry[0].endswith(".py") or entry[0].startswith("rows-")}
    loaded = _listing(file for file in variant.bundle.usage.code if file.name in dict(listed))
    return listed - unused <= _data(variant) <= listed and loaded <= listed


def _is_all_listed(listed: Listing | None, variant: Variant) -> bool:
    """0.1.0 kept no record of what a run loaded, so the listing must be of all the user's code."""
    if listed is None:
        return not code_of(variant.values)
    usage = variant.bundle.usage
    loaded = usage.code | usage.elsewhere
    tops = {code.partition(".")[0] for code in code_of(variant.values) if not os.path.isabs(code)}
    packages = [*usage.places.values(), *(places_of(top, sys.path) for top in tops)]
    near = {file for places in packages for place in places for file in files_in(Path(place))}
    near.update(*(own.parent.glob("*.py") for own in loaded))
    sources = {entry for entry in listed if entry[0].endswith(".py")}
    return _listing(loaded) <= sources <= _listing(file for file in near if file.suffix == ".py")


def _code_holds(
    folder: Path, listed: Listing | None, variant: Variant, cluster: Cluster | None
) -> bool:
    records = {run: provenance.read(run) for run in begun_in(folder)}
    former = {(n, str(s)) for own in records.values() for n, s in own.items() if n != "stamps"}
    since = [run for run, record in records.items() if "stamps" in record]
    return (
        (all(records.values()) or _is_all_listed(listed, variant))
        and all(n.partition(".")[0] in _ENGINE or s in _stamps(n, variant) for n, s in former)
        and not provenance.changed_since(since, variant.bundle, cluster)
    )


def _first_runs(candidates: Iterable[Path]) -> Iterator[tuple[Path, Record]]:
    """Each folder that has a run that can be read, and that run."""
    for folder in sorted(candidates):
        if run := next((run for run in map(Record, begun_in(folder)) if run.values), None):
            yield folder, run


def _folder_of(variant: Variant, out: Path, cluster: Cluster | None) -> Path | None:
    for folder, run in _first_runs(file.parent for file in out.glob(f"*/{SOURCES}")):
        if not differences(run, variant):
            listed = _read(folder / SOURCES)
            if _files_hold(listed, variant) and _code_holds(folder, listed, variant, cluster):
                return folder
            note(_NOT_REUSED.format(folder))
    return None


def continued(
    variants: Sequence[Variant], out: Path, cluster: Cluster | None, is_former: bool = False
) -> folders.Placed:
    """The variants as such a study has them. Nothing, if `out` holds none that goes on."""
    if not (is_former or any(out.glob(f"*/{SOURCES}"))):
        return []
    found = [(variant, _folder_of(variant, out, cluster)) for variant in map(as_begun, variants)]
    if not (is_former or any(folder for _, folder in found)):
        return []
    note(_KEPT.format(out))
    added = folders.place([variant for variant, folder in found if not folder], out, cluster)
    for variant, new in added:  # so that they are scored like the rest
        (new / SOURCES).write_text(json.dumps(sorted(_data(variant))))
    return [(variant, folder) if folder else added.pop(0) for variant, folder in found]


def continued_search(
    out: Path, base: Variant, cluster: Cluster | None, trial_of: Callable[[Path], Variant | None]
) -> Path | None:
    """The folder of its trials. `trial_of` gives the variant that a run would be of this search."""
    searches = list(out.glob(f"trials-{'[0-9a-f]' * 8}"))
    # Its own hash alone had the files' digests. Its confirmation, if any, lists them too.
    listings = list(out.glob(f"as-given-*/{SOURCES}"))
    listed = _read(listings[0]) if len(searches) == len(listings) == 1 else None
    for folder, run in _first_runs(searches):
        trial = as_begun(trial) if (trial := trial_of(run.folder)) else None
        if not trial or run.seed != trial.values["seed"] or differences(run, trial):
            continue
        is_only_data = {str(digest)[:8] for _, digest in _data(trial)} <= {run.data}
        has_same_files = is_only_data or _files_hold(listed, as_begun(base))
        if has_same_files and _code_holds(folder, listed, base, cluster):
            note(_KEPT.format(out))
            return folder
        note(_NOT_REUSED.format(folder))
    return None


def folder_of_trial(facts: Mapped) -> str:
    """0.1.0 did not note it."""
    return str(facts.get("folder", f"trial-{facts.get('trial')}"))


def last_validation(run: Path, metric: str) -> float | None:
    """What such a search judges a trial by."""
    with contextlib.suppress(InputError):
        return read_metrics(run)[-1].get(f"eval/validation_{metric}")
    return None
