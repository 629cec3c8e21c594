"""Going on with a study that 0.1.0 or 0.2.0 began. No other code of studies knows of those.

Its folders are named by a hash that cannot be made again, so they are known by their runs' specs.
If any of it still holds, the whole study keeps the defaults and the scoring of its day, so that
its variants differ only as they were meant to. A change to rlbuf and its libraries is allowed.
"""

import contextlib
import copy
import dataclasses
import hashlib
import importlib.metadata
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlbuf.core.digests import present_digest
from rlbuf.core.errors import InputError, Key
from rlbuf.core.notes import note
from rlbuf.readers.steps.formats import file_in, form_of

from ..cluster.code_bundle import Values
from ..cluster.footprint import places_of
from ..saved.checkpoints import Checkpoint
from ..saved.directory import LATEST, read_metrics
from ..saved.migrations import SOURCES, upgraded_spec
from ..saved.named_files import code_of, files_in, named_files
from ..saved.places import leaves
from . import provenance
from .provenance import Auditor
from .records import Record, begun_in
from .variants import Variant

_ENGINE = ("rlbuf", "numba", "numpy", "torch")
_NOT_SOURCE = ("pyvenv.cfg", "metrics.jsonl", "comparison.json")  # folders that hold one
_SINCE_0_1 = ("band_penalty", "channels", "reset_every", "standardize")
"""A migration gives these the values of 0.1.0, and 0.2.0 had today's defaults for them."""
_NOTE = "An earlier rlbuf began {}, so it keeps the defaults of then. For today's, change --out."


def _is_given(variant: Variant, key: Key) -> bool:
    node: Any = variant.source.values
    for name in key:
        if isinstance(node, dict) and name not in node:
            return False
        node = node[name] if isinstance(node, dict) else node
    return True


def _settings(node: object, key: Key = ()) -> Iterator[Key]:
    for name, part in node.items() if isinstance(node, dict) else ():
        yield (*key, name)
        yield from _settings(part, (*key, name))


def _parent(values: Values, key: Key) -> Any:
    for name in key[:-1]:
        values = values[name]
    return values


def as_begun(variant: Variant) -> Variant:
    """Each setting that the user left out has the value that a migration would give it, if any."""
    values = copy.deepcopy(variant.values)
    for key in _settings(variant.values):
        if len(key) > 1 and key[-1] not in _SINCE_0_1 and not _is_given(variant, key):
            without = copy.deepcopy(values)
            with contextlib.suppress(KeyError, TypeError, AttributeError):
                del _parent(without, key)[key[-1]]
                _parent(values, key)[key[-1]] = _parent(upgraded_spec(without), key)[key[-1]]
    data = values.get("data", {})
    if data.get("kind") == "transitions" and form_of(file_in(Path(data["path"]))) == "table":
        values["env"]["normalize"] = variant.values["env"]["normalize"]  # as it was for tables
    if (start := values["train"]["init_from"]) and os.path.isdir(Path(start, LATEST)):
        values["train"]["init_from"] = os.path.join(start, LATEST)  # which is what a run meant
    return dataclasses.replace(variant, values=values)


def differences(run: Record, variant: Variant) -> set[Key]:
    """The settings in which it is not a run of this variant."""

    def plain(values: Values) -> dict[Key, object]:
        return {
            key: os.path.basename(value.removesuffix(os.sep + LATEST))
            if isinstance(value, str) and os.path.isabs(value)
            else value
            for key, value in leaves(values | {"seed": None})
        }

    saved, wanted = plain(run.values or {}), plain(variant.values)
    if saved.get(("agent", "channels")) == "short_last":  # auto was saved only where they differ
        saved["agent", "channels"] = "auto"
    for key in [key for key in saved if key[0] in ("env", "buffer") and len(key) == 2]:
        if key[1] not in variant.values[str(key[0])]:  # it has no effect on this run
            del saved[key]
    lacking = {key for key in wanted.keys() - saved.keys() if _is_given(variant, key)}
    return lacking | {key for key, value in saved.items() if (key, value) not in wanted.items()}


def _stamp(name: str, variant: Variant) -> set[str]:
    """What 0.2.0 would note today of a package, or of a path from the working directory."""
    bundle, version, stamps = variant.bundle, "", set()
    choices = [[name], [os.path.join(bundle.folder, name)]]
    if os.sep not in name:
        choices = [bundle.usage.places.get(name) or places_of(name, sys.path)]
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            version = importlib.metadata.version(name)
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
        stamps.add(f"{version} {digest.hexdigest()[:16]}".strip())
    return stamps


def _listed(listing: Path | None) -> set[tuple[str, str | None]] | None:
    """The name and digest of each file that a variant's runs were thought to depend on."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return set(map(tuple, json.loads(listing.read_bytes()))) if listing else None
    return None


def _is_all_listed(listing: Path | None, variant: Variant) -> bool:
    """0.1.0 kept no record of what a run loaded, so the listing must be of all the user's code."""
    usage, listed = variant.bundle.usage, _listed(listing)
    if listed is None:
        return not code_of(variant.values)
    loaded = usage.code | usage.elsewhere
    near = {file for own in loaded for file in own.parent.glob("*.py")}
    for code in filter(lambda code: not os.path.isabs(code), code_of(variant.values)):
        near.update(*(files_in(Path(p)) for p in places_of(code.partition(".")[0], sys.path)))
    for places in usage.places.values():
        near.update(*(files_in(Path(place)) for place in places))
    sources = {entry for entry in listed if entry[0].endswith(".py")}
    now = {
        file: (file.name, present_digest(file)) for file in near | loaded if file.suffix == ".py"
    }
    return {now.get(file) for file in loaded} <= sources <= set(now.values())


def _code_holds(folder: Path, listing: Path | None, variant: Variant, auditor: Auditor) -> bool:
    records = {run: provenance.read(run) for run in begun_in(folder)}
    former = {
        (n, str(s)) for record in records.values() for n, s in record.items() if n != "stamps"
    }
    since = [run for run, record in records.items() if "stamps" in record]
    return (
        (all(records.values()) or _is_all_listed(listing, variant))
        and all(n.partition(".")[0] in _ENGINE or s in _stamp(n, variant) for n, s in former)
        and not auditor.changed_since(since, variant.bundle)
    )


def _sources(variant: Variant) -> set[tuple[str, str | None]]:
    """The name and digest of each file of data that is known to matter."""
    bundle = variant.bundle
    files = [*named_files(variant.values), *(f for path in bundle.extra for f in files_in(path))]
    return {(file.name, present_digest(file)) for file in (*files, *bundle.usage.data)}


def _files_hold(listing: Path, variant: Variant) -> bool:
    if (listed := _listed(listing)) is None:
        return False
    now, code = _sources(variant), variant.bundle.usage.code
    loaded, names = {(file.name, present_digest(file)) for file in code}, {n for n, _ in listed}
    unused = {entry for entry in listed if entry[0].endswith(".py") or entry[0].startswith("rows-")}
    return (
        listed - unused <= now <= listed
        and {entry for entry in loaded if entry[0] in names} <= listed
    )


def _folder_of(variant: Variant, out: Path, auditor: Auditor) -> Path | None:
    for listing in sorted(out.glob(f"*/{SOURCES}")):
        runs = (run for run in map(Record.read, begun_in(listing.parent)) if run.values)
        if (run := next(runs, None)) and not differences(run, variant):
            if _files_hold(listing, variant) and _code_holds(
                listing.parent, listing, variant, auditor
            ):
                return listing.parent
            note(f"{listing.parent} came from other or unknown code or files, so it is not reused.")
    return None


def continued(
    variants: Sequence[Variant], out: Path, auditor: Auditor, is_former: bool = False
) -> list[Variant]:
    """The variants as such a study has them, or else as they are."""
    if not (is_former or any(out.glob(f"*/{SOURCES}"))):
        return list(variants)
    former = [as_begun(variant) for variant in variants]
    folders = [_folder_of(variant, out, auditor) for variant in former]
    if not (is_former or any(folders)):
        return list(variants)
    note(_NOTE.format(out))
    return [
        dataclasses.replace(variant, folder=folder, prepare=_list_sources)
        for variant, folder in zip(former, folders, strict=True)
    ]


def _list_sources(variant: Variant, folder: Path) -> None:
    """So that a folder that is added to such a study is scored like the rest."""
    (folder / SOURCES).write_text(json.dumps(sorted(_sources(variant))))


def continued_search(
    out: Path, base: Variant, auditor: Auditor, trial_of: Callable[[Path], Variant | None]
) -> Path | None:
    """The folder of its trials. `trial_of` gives the variant that a run would be of this search."""
    folders = sorted(out.glob(f"trials-{'[0-9a-f]' * 8}"))
    for folder in folders:
        runs = [run for run in map(Record.read, begun_in(folder)) if run.values]
        if not runs or (trial := trial_of(runs[0].folder)) is None:
            continue
        if differences(runs[0], trial := as_begun(trial)) or runs[0].seed != trial.values["seed"]:
            continue
        # Its own hash alone had the files' digests. Its confirmation, if any, lists them too.
        listings = list(out.glob(f"as-given-*/{SOURCES}")) if len(folders) == 1 else []
        digests = {str(digest)[:8] for _, digest in _sources(trial)}
        listing = listings[0] if len(listings) == 1 else None
        has_same_files = digests <= {runs[0].data} or (
            listing is not None and _files_hold(listing, as_begun(base))
        )
        if has_same_files and _code_holds(folder, listing, base, auditor):
            note(_NOTE.format(out))
            return folder
        note(f"{folder} came from other or unknown code or files, so it is not reused.")
    return None


def folder_of_trial(facts: Values) -> str:
    """0.1.0 did not note it."""
    return str(facts.get("folder", f"trial-{facts.get('trial')}"))


def last_validation(run: Path) -> float | None:
    """What such a search judges a trial by."""
    with contextlib.suppress(InputError):
        metric = Checkpoint(run).source().get("eval", "metric")
        return read_metrics(run)[-1].get(f"eval/validation_{metric}")
    return None
