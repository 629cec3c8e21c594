"""What a run directory says of its run, read without the user's code or torch."""

import contextlib
import json
import math
import os
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlbuf.core.errors import InputError, dotted

from ..saved.checkpoints import Checkpoint, length_of
from ..saved.directory import BEST, BUFFER, BUFFER_AT_FAILURE, COMPARISON, LATEST, MANIFEST, METRICS
from ..saved.migrations import score_in_study
from ..saved.named_files import leaves
from ..spec.sections import Mapped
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


@dataclass
class Record:
    folder: Path
    values: Mapped | None = None
    data: str = ""
    """The start of the digest of the file that it was trained on."""
    is_finished: bool = False
    score: float = math.nan
    seconds: float = math.nan
    problem: str | None = None
    """Why there is no score."""
    has_failed: bool = False
    """Whether it ended with no score, as opposed to not having ended."""

    @classmethod
    def read(cls, folder: Path) -> "Record":
        record = cls(folder)
        try:
            checkpoint = Checkpoint(folder)
            record.values = values = checkpoint.source().values
        except InputError as error:
            record.problem = str(error) if (folder / METRICS).exists() else "it has not started."
        else:
            step, result = checkpoint.manifest["step"], score_in_study(folder, checkpoint.manifest)
            record.data = checkpoint.manifest.get("data", {}).get("fingerprint", "")[:8]
            metric = values["eval"]["metric"]
            is_over = step >= length_of(values) or checkpoint.manifest["stopped_early"]
            record.is_finished = is_over and result is not None
            score = (result or {}).get(metric)
            if not record.is_finished:
                record.problem = f"it is unfinished, at step {step:,} of {length_of(values):,}."
            elif score is None or not math.isfinite(score):
                record.problem = f"its evaluation gave no {metric}."
            else:
                record.score, record.seconds = score, checkpoint.manifest["seconds"]
        with contextlib.suppress(OSError):
            if not record.is_finished:
                record.problem = (folder / FAILURE).read_text("utf-8", "replace")
        is_over = record.is_finished or any(
            (folder / name).exists() for name in (FAILURE, BUFFER_AT_FAILURE)
        )
        record.has_failed = is_over and record.problem is not None
        return record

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
        return {
            str(name): [Record.read(folder / run) for run in runs] for name, runs in listing.items()
        }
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
        if (path / COMPARISON).is_file():
            found = [record for group in listed(path).values() for record in group]
        else:
            found = [Record.read(file.parent) for file in sorted(path.rglob(METRICS))]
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
