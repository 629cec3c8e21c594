"""Checkpoints: a manifest, and the immutable files that it lists. See docs/formats.md.

Files are named after their contents and written first; the manifest is renamed into place last, and
only then are the files that it no longer lists removed. So a checkpoint is always whole.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy

from rlbuf.buffers import Buffer
from rlbuf.buffers.files import loader, saver
from rlbuf.buffers.files.archive import Archive, move_onto, writing
from rlbuf.core import privacy
from rlbuf.core.data import Array, State
from rlbuf.core.digests import digest_of
from rlbuf.core.errors import InputError

from ..spec import yaml_text
from ..spec.source import SpecSource, refuse_model
from . import migrations
from .directory import BEST, CHECKPOINT_FILE, KEPT, LATEST, MANIFEST, METRICS, PEAK, SPEC
from .migrations import FORMAT_VERSION
from .named_files import keys_of_places, located, shortened
from .outputs import write

MAX_MANIFEST_BYTES = 1 << 27
_OUR_FILE = re.compile(CHECKPOINT_FILE)
_version = functools.cache(importlib.metadata.version)


def _checksum(manifest: Mapping[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def length_of(values: Mapping[str, Any]) -> int:
    """A resolved spec's steps, or from a file, its updates. 0, if it has no budget."""
    train = values["train"]
    return int(train["updates" if "updates" in train else "steps"] or 0)


def _sync(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every system can open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    content = json.loads(json.dumps(manifest))  # the checksum is of what a reader will see
    content["sha256"] = _checksum(content)
    _sync(folder)
    write(folder / MANIFEST, json.dumps(content, indent=1))
    _sync(folder)


def _entries(manifest: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Of the files that it lists."""
    fits = filter(None, (manifest, manifest["served"]))
    own = (fit[name] for fit in fits for name in ("weights", "state"))
    return list(filter(None, (*own, *manifest["segments"])))


@dataclass(frozen=True)
class Served:
    """Another fit than the one that is scored, which is the one to put to use."""

    facts: Mapping[str, Any]
    weights: Mapping[str, Array]
    state: State | None = None


class CheckpointWriter:
    def __init__(self, folder: Path, segments: list[dict[str, Any]] | None = None) -> None:
        self.folder, self._segments = folder, segments or []
        self._unnamed = folder / "unnamed.partial"

    def save(
        self,
        values: dict[str, Any],
        facts: Mapping[str, Any],
        weights: Mapping[str, Array],
        state: State | None = None,
        buffers: Sequence[Buffer] = (),
        served: Served | None = None,
    ) -> None:
        """`values` are the spec's. Without `state` and `buffers`, it cannot be resumed."""
        self.folder.mkdir(exist_ok=True)
        manifest = {"kind": "rlbuf checkpoint", **facts}
        manifest |= {"format": FORMAT_VERSION, "rlbuf": _version("rlbuf")}
        manifest["spec"] = yaml_text.dump(shortened(values))  # JSON has only text for keys
        manifest["places"] = keys_of_places(values)
        if state is not None:
            state = state | {"buffers": list(map(saver.state_of, buffers))}
        manifest |= self._add_fit(weights, state)
        manifest["served"] = served and {
            **served.facts,
            **self._add_fit(served.weights, served.state),
        }
        segments = [entry for pair in enumerate(buffers) for entry in self._add_rows(*pair)]
        manifest["segments"] = segments
        _write_manifest(self.folder, manifest)
        self._segments = segments

        listed = {entry["file"] for entry in _entries(manifest)}
        for path in self.folder.iterdir():
            is_ours = _OUR_FILE.fullmatch(path.name) or path.name.endswith(".partial")
            if is_ours and path.name not in listed:
                with contextlib.suppress(PermissionError):  # open on Windows: the next save will
                    path.unlink()

    def _add_fit(self, weights: Mapping[str, Array], state: State | None) -> dict[str, Any]:
        # safetensors saves wrong values for arrays that are not contiguous.
        write(self._unnamed, safetensors.numpy.save({k: v.copy("C") for k, v in weights.items()}))
        entry = self._name("weights", "safetensors")
        if state is not None:
            with writing(self._unnamed) as writer:
                writer.state("state", state)
        return {"weights": entry, "state": None if state is None else self._name("state", "npz")}

    def _name(self, stem: str, suffix: str) -> dict[str, Any]:
        """Names the file that was just written after its contents, and gives its entry."""
        digest = digest_of(self._unnamed)
        name = f"{stem}-{digest[:16]}.{suffix}"
        move_onto(self._unnamed, self.folder / name)
        return {"file": name, "sha256": digest}

    def _add_rows(self, index: int, buffer: Buffer) -> list[dict[str, Any]]:
        """Keep the segments that still hold a live row, and write one for the rows since."""
        ids = buffer.ids
        segments = [s for s in self._segments if s["buffer"] == index and s["stop_id"] > ids.start]
        new = range(segments[-1]["stop_id"] if segments else ids.start, ids.stop)
        if new:
            saver.save_segment(buffer, new, self._unnamed)
            span = {"buffer": index, "first_id": new.start, "stop_id": new.stop}
            segments.append(self._name("rows", "npz") | span)
        return segments


class Checkpoint:
    """A checkpoint folder or its manifest; a run directory means its latest checkpoint."""

    def __init__(self, path: Path) -> None:
        self.folder, self._is_in_use = self._find(path), False
        self._read_manifest()
        for file in self.folder.glob("*"):
            privacy.inherit(file)

    @classmethod
    def best_of(cls, path: Path) -> Checkpoint:
        """For using a policy: a run directory means its best weights, or else its last."""
        held = {name for name in (LATEST, BEST, PEAK) if os.path.isfile(path / name / MANIFEST)}
        if LATEST not in held:
            return cls(path / BEST if BEST in held else path)
        saved = functools.cache(lambda name: cls(path / name))
        latest = saved(LATEST).manifest
        # A crash may have come between a validation and the next checkpoint.
        with contextlib.suppress(InputError):
            best = saved(BEST).manifest
            if best["is_validated"] and best["step"] > latest["step"]:
                return saved(BEST)
        return saved(latest["stands_for"] if latest["stands_for"] in held else LATEST)

    def in_use(self) -> Checkpoint:
        """As the fit that it serves, where it holds one beside that which is scored."""
        other = Checkpoint(self.folder)
        other._is_in_use = True
        other._read_manifest()
        return other

    @staticmethod
    def _find(path: Path) -> Path:
        refuse_model(path)
        if not os.path.exists(path):
            raise InputError(f"there is no checkpoint or run directory {path}.")
        for folder in (path.parent,) if path.name == MANIFEST else (path, path / LATEST):
            if os.path.isfile(folder / MANIFEST):
                return folder
        hint = "Give a run directory, or the `checkpoint` or `best` folder in one."
        if path.suffix == ".npz":
            hint = "For a buffer, use `rlbuf inspect`."
        elif path.suffix in (".yaml", ".yml"):
            hint = "For a spec, use `rlbuf train`, and then give the run directory."
        reason = f"it has no {MANIFEST}" if path.is_dir() else "a checkpoint is a folder"
        raise InputError(f"{path} is not a checkpoint: {reason}. {hint}")

    def damaged(self, reason: str) -> InputError:
        return InputError(
            f"the checkpoint {self.folder} is damaged: {reason}. Restore it from a copy."
        )

    def _read_manifest(self) -> None:
        try:
            with open(self.folder / MANIFEST, "rb") as file:
                manifest = json.loads(file.read(MAX_MANIFEST_BYTES))
        except OSError as error:
            raise InputError(f"cannot read {self.folder / MANIFEST}: {error.strerror}.") from None
        except (ValueError, RecursionError):
            raise self.damaged(f"{MANIFEST} is not JSON") from None
        if not isinstance(manifest, dict) or manifest.get("kind") != "rlbuf checkpoint":
            raise InputError(
                f"{self.folder} is not a checkpoint: rlbuf did not write its {MANIFEST}."
            )
        version = manifest.get("format")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} has checkpoint format {version}, and this rlbuf reads up to "
                f"{FORMAT_VERSION}. Upgrade rlbuf."
            )
        if manifest.get("sha256") != _checksum(manifest):
            raise self.damaged(f"{MANIFEST} does not match its checksum")
        with self.interpreting():
            self.manifest: dict[str, Any] = migrations.upgraded_manifest(manifest)
            self.manifest |= (self._is_in_use and self.manifest["served"]) or {}

    @contextlib.contextmanager
    def interpreting(self) -> Iterator[None]:
        """What the checksums let through, and yet cannot be used, is damage too."""
        try:
            yield
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, IndexError, safetensors.SafetensorError) as error:
            raise self.damaged(f"{type(error).__name__}: {error}") from error

    def _verified(self, entry: Mapping[str, Any]) -> Path:
        name: str = entry["file"]
        if not _OUR_FILE.fullmatch(name):
            raise self.damaged(f"it lists the file {name!r}")
        if not (self.folder / name).is_file():
            raise self.damaged(f"{name} is missing")
        if digest_of(self.folder / name) != entry["sha256"]:
            raise self.damaged(f"{name} does not match its checksum")
        return self.folder / name

    def source(self) -> SpecSource:
        with self.interpreting():
            values = yaml_text.parse(self.manifest["spec"], str(self.folder), False)[0].value
            if keys := self.manifest["places"]:
                values = located(values, keys, self.record())
            source = SpecSource(values, str(self.folder), self.folder.absolute())
        source.is_saved = True
        return source

    def record(self) -> dict[str, Any]:
        """The spec.yaml of the run that it lies in. Empty, if there is none that can be read."""
        run = self.folder.resolve().parent
        run = run.parent if run.name == KEPT else run
        with contextlib.suppress(InputError, IndexError, TypeError, ValueError):
            if (run / METRICS).exists():
                return dict(yaml_text.parse(yaml_text.read_text(run / SPEC), SPEC, False)[0].value)
        return {}

    def planned_steps(self) -> int:
        with self.interpreting():
            return length_of(self.source().values)

    def weights(self) -> dict[str, Array]:
        return dict(self._weights)

    def weights_for(self, own: Mapping[str, Array]) -> dict[str, Array]:
        """For the agents that have `own`. What a migration adds is kept, so a copy is whole."""
        self._weights = migrations.upgraded_weights(self._weights, self.manifest, own)
        return self.weights()

    @functools.cached_property
    def _weights(self) -> dict[str, Array]:
        """If a run replaces the checkpoint meanwhile, this moves on to the new manifest."""
        while True:
            seen = self.manifest
            try:
                with self.interpreting():
                    return safetensors.numpy.load(self._verified(seen["weights"]).read_bytes())
            except (InputError, FileNotFoundError):
                self._read_manifest()
                if self.manifest == seen:
                    raise

    def verified_files(self) -> list[Path]:
        with self.interpreting():
            return list(map(self._verified, _entries(self.manifest)))

    def policy_files(self) -> list[Path]:
        """All but its rows."""
        names = [entry["file"] for entry in _entries(self.manifest | {"segments": []})]
        return [self.folder.absolute() / name for name in (*names, MANIFEST)]

    def copy_to(
        self,
        folder: Path,
        served: Served | None = None,
        values: State | None = None,
        **facts: object,
    ) -> None:
        """In today's format, of one that holds no rows and whose weights have been loaded."""
        state = self.training_state() if self.manifest["state"] else None
        writer, values = CheckpointWriter(folder), values or self.source().values
        writer.save(values, self.manifest | facts, self.weights(), state, (), served)

    def training_state(self) -> State:
        with self.interpreting(), Archive(self._verified(self.manifest["state"])) as archive:
            return migrations.upgraded_state(archive.state("state"), self.manifest)

    def restore_buffer(self, state: State, index: int, buffer: Buffer) -> None:
        """`buffer` is new, with its schema reserved. `index` is its seat."""
        with self.interpreting():
            entries = [entry for entry in self.manifest["segments"] if entry["buffer"] == index]
            loader.restore(buffer, state["buffers"][index], list(map(self._verified, entries)))


def relocate(run: Path, values: Mapping[str, Any]) -> None:
    """Point a run to where its code and data now lie, as a copy of its spec has them."""
    checkpoint = Checkpoint(run)
    moved = located(checkpoint.source().values, checkpoint.manifest["places"], dict(values))
    scoring = checkpoint.record().get("eval")  # which says whether the policy has come to sample
    if isinstance(scoring, dict) and "stochastic" in scoring:
        moved["eval"]["stochastic"] = scoring["stochastic"]
    write(run / SPEC, yaml_text.dump(moved))
