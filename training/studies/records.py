"""What a run directory says of its run, read without the user's code or torch."""

import contextlib
import json
import math
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlbuf.core.errors import InputError, Key, dotted

from ..cluster.code_bundle import Values
from ..saved.checkpoints import Checkpoint, length_of
from ..saved.directory import BEST, BUFFER, BUFFER_AT_FAILURE, LATEST, MANIFEST, METRICS
from ..saved.migrations import score_in_study
from .files import COMPARISON
from .variants import flow

FAILURE = "failure.txt"

# Settings that change neither what is learned nor the final score.
_INCIDENTAL = {
    ("seed",),
    ("log",),
    ("train", "checkpoint_every"),
    ("eval", "every"),
    ("data", "cache"),
}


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
    values: Values | None = None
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


def specs_of(groups: Groups) -> list[tuple[str, Values]]:
    return [(name, run.values) for name, runs in groups.items() for run in runs if run.values]


def _listed(folder: Path) -> Groups:
    try:
        listing = json.loads((folder / COMPARISON).read_bytes())
        return {
            str(name): [Record.read(folder / run) for run in runs] for name, runs in listing.items()
        }
    except (OSError, ValueError, AttributeError, TypeError):
        raise InputError(f"{folder / COMPARISON} is damaged. Run the comparison again.") from None


def _flat(value: object, key: Key = ()) -> dict[Key, str]:
    if key in _INCIDENTAL:
        return {}
    if isinstance(value, dict):
        return {k: v for name, part in value.items() for k, v in _flat(part, (*key, name)).items()}
    return {key: flow(value)}


def _names(specs: Sequence[dict[Key, str]]) -> list[str]:
    """As few of the settings as tell the specs apart; a name or a kind, where that does."""
    keys = [k for k in {k: 0 for spec in specs for k in spec} if len({s.get(k) for s in specs}) > 1]
    chosen: list[Key] = []

    def groups(keys: list[Key]) -> int:
        return len({tuple(map(spec.get, keys)) for spec in specs})

    for key in sorted(keys, key=lambda key: key[-1] not in ("name", "kind", "id")):
        chosen += [key] * (groups([*chosen, key]) > groups(chosen))
    return [
        ", ".join(
            spec[key] if key == ("name",) else f"{dotted(key).removesuffix('.kind')}={spec[key]}"
            for key in chosen
            if key in spec
        )
        or spec["name",]
        for spec in specs
    ]


def gather(paths: Sequence[Path]) -> Groups:
    """The runs in these folders, grouped by their settings."""
    if len(paths) == 1 and (paths[0] / COMPARISON).is_file():
        return _listed(paths[0])
    records: dict[Path, Record] = {}
    for path in paths:
        if (path / COMPARISON).is_file():
            found = [record for group in _listed(path).values() for record in group]
        else:
            found = [Record.read(file.parent) for file in sorted(path.rglob(METRICS))]
        if not found:
            raise InputError(f"{path} is not a run directory, and holds none.")
        records |= {record.folder.resolve(): record for record in found}
    alike: dict[frozenset[tuple[Key, str]], tuple[dict[Key, str], list[Record]]] = {}
    unreadable: Groups = {}
    for record in records.values():
        if record.values is None:
            unreadable[str(record.folder)] = [record]
            continue
        spec = _flat(record.values)
        if record.data:  # wherever it lay
            spec["data", "path"] = f"{Path(spec['data', 'path']).name} ({record.data})"
        group = alike.setdefault(frozenset(spec.items()), (spec, []))[1]
        for twin in (other for other in group if other.seed == record.seed):
            raise InputError(
                f"{twin.folder} and {record.folder} have the same settings and seed, so they are "
                "not two samples. Leave one out."
            )
        group.append(record)
    names = _names([spec for spec, _ in alike.values()])
    return dict(zip(names, (group for _, group in alike.values()), strict=True)) | unreadable
