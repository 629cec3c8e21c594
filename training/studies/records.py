"""What a run directory says of its run, read without the user's code or torch."""

import contextlib
import json
import math
import os
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlbuf.core.errors import InputError, dotted

from ..saved.checkpoints import Checkpoint, length_of
from ..saved.directory import BEST, BUFFER, BUFFER_AT_FAILURE, COMPARISON, LATEST, MANIFEST, METRICS
from ..saved.migrations import score_in_study
from ..saved.named_files import leaves
from ..spec.sections import Mapped
from ..spec.source import refuse_model
from .variants import flow

FAILURE = "failure.txt"

# Settings that change neither what is learned nor the final score.
_INCIDENTAL = re.compile(r"seed|log\..*|train\.checkpoint_every|eval\.every|data\.cache")


def has_begun(folder: Path) -> bool:
    """Whether it holds a checkpoint, or anything that a run writes only after its first."""
    if any(os.path.lexists(folder / name) for name in (Path(LATEST, MANIFEST), BEST, BUFFER)):
        return True
    return (folder / METRICS).is_file() and (folder / METRICS).stat().st_size > 0


def begun_in(folder: Path) -> list[Path]:
    return sorted(filter(has_begun, folder.glob("[!.]*")))


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder, self.is_finished = folder, False
        self.score = self.seconds = math.nan
        self.values: Mapped | None = None
        self.steps = 0
        """Its budget, or with none, how far it has come."""
        self.data = ""
        """The start of the digest of the file that it was trained on."""
        try:
            self.problem = self._read(Checkpoint(folder))
            """Why there is no score."""
        except InputError as error:
            self.problem = str(error) if (folder / METRICS).exists() else "it has not started."
        with contextlib.suppress(OSError):
            if not self.is_finished:
                self.problem = (folder / FAILURE).read_text("utf-8", "replace")
        has_crashed = (folder / FAILURE).exists() or (folder / BUFFER_AT_FAILURE).exists()
        self.has_failed = (self.is_finished or has_crashed) and self.problem is not None
        """Whether it ended with no score, as opposed to not having ended."""

    def _read(self, checkpoint: Checkpoint) -> str | None:
        self.values, manifest = checkpoint.source().values, checkpoint.manifest
        self.steps = length_of(self.values) or manifest["step"]
        self.data = manifest.get("data", {}).get("fingerprint", "")[:8]
        step, length = manifest["step"], length_of(self.values)
        metric, result = self.values["eval"]["metric"], score_in_study(self.folder, manifest)
        if manifest["imported"] and not step:
            result = manifest["eval"] or {}
        elif result is None or not (0 < length <= step or manifest["stopped_early"]):
            return f"it is unfinished, at step {step:,}{f' of {length:,}' * bool(length)}."
        self.is_finished = True
        if (score := result.get(metric)) is None or not math.isfinite(score):
            return f"its evaluation gave no {metric}."
        self.score, self.seconds = score, manifest["seconds"]
        return None

    def best_validation(self) -> float | None:
        """That of the weights that the run stands for, if it gave eval.metric."""
        cases = Checkpoint(self.folder).training_state()["selection"]["best"]
        figure = statistics.fmean(cases[0]) if cases else -math.inf
        return figure if figure > -1e308 else None

    @property
    def seed(self) -> int | None:
        if self.values is not None:
            return int(self.values["seed"])
        number = self.folder.name.removeprefix("seed-")
        return int(number) if number.isdecimal() else None


Groups = dict[str, list[Record]]
"""The runs of each variant, by its name."""


def specs_of(groups: Groups) -> list[tuple[str, Mapped]]:
    return [(name, run.values) for name, runs in groups.items() for run in runs if run.values]


def listed(folder: Path) -> Groups:
    try:
        listing = json.loads((folder / COMPARISON).read_bytes())
        return {str(name): [Record(folder / run) for run in runs] for name, runs in listing.items()}
    except (OSError, ValueError, AttributeError, TypeError):
        raise InputError(f"{folder / COMPARISON} is damaged. Run the comparison again.") from None


def _settings(record: Record) -> dict[str, str]:
    """Those that make its variant."""
    found = {dotted(k): flow(value) for k, value in leaves(record.values, in_lists=False).items()}
    if record.data:  # wherever it lay
        found["data.path"] = f"{Path(found['data.path']).name} ({record.data})"
    return {name: value for name, value in found.items() if not _INCIDENTAL.fullmatch(name)}


def _names(specs: Sequence[dict[str, str]]) -> Iterator[str]:
    """As few of the settings as tell the specs apart; a name or a kind, where that does."""

    def groups(keys: list[str]) -> int:
        return len({tuple(map(spec.get, keys)) for spec in specs})

    chosen: list[str] = []
    keys = dict.fromkeys(key for spec in specs for key in spec)
    for key in sorted(keys, key=lambda key: key.rpartition(".")[2] not in ("name", "kind", "id")):
        if groups([*chosen, key]) > groups(chosen):
            chosen.append(key)
    for spec in specs:
        told = (f"{key.removesuffix('.kind')}={spec[key]}" for key in chosen if key in spec)
        yield ", ".join(part.removeprefix("name=") for part in told) or spec["name"]


def gather(paths: Sequence[Path]) -> Groups:
    """The runs in these folders, grouped by their settings."""
    records: dict[Path, Record] = {}
    for path in paths:
        refuse_model(path)
        if (path / COMPARISON).is_file():
            found = [record for group in listed(path).values() for record in group]
        else:
            found = [Record(file.parent) for file in sorted(path.rglob(METRICS))]
        if not found:
            raise InputError(f"{path} is not a run directory, and holds none.")
        records |= {record.folder.resolve(): record for record in found}
    alike: dict[str, list[Record]] = {}
    for record in (record for record in records.values() if record.values):
        group = alike.setdefault(json.dumps(_settings(record), sort_keys=True), [])
        for twin in (other for other in group if other.seed == record.seed):
            raise InputError(
                f"{twin.folder} and {record.folder} have the same settings and seed, so they are "
                "not two samples. Leave one out."
            )
        group.append(record)
    names = _names([_settings(group[0]) for group in alike.values()])
    unreadable = {str(record.folder): [record] for record in records.values() if not record.values}
    return dict(zip(names, alike.values(), strict=True)) | unreadable
