"""What `rlbuf inspect` finds in a file of steps, a run, a checkpoint or a log."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rlbuf.buffers.audit import excerpts
from rlbuf.buffers.audit.summary import summarize
from rlbuf.buffers.files.archive import StandIn
from rlbuf.buffers.files.roles import Names
from rlbuf.core.errors import InputError, reading
from rlbuf.readers.steps.formats import BUFFER, as_npz, file_in, form_of, is_table_of_steps
from rlbuf.readers.tables.model import parts_of
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.saved.diagnosis import findings_of
from rlbuf.training.saved.directory import BEST, LATEST
from rlbuf.training.spec.data_options import file_with, is_about_data
from rlbuf.training.spec.source import SpecSource, refuse_model

from .terminal.progress import Display

Report = dict[str, Any]


def holds_steps(path: Path, assignments: Sequence[str], names: Sequence[str]) -> bool:
    refuse_model(path)
    if form_of(file_in(path)) != "table":
        return True
    if os.path.isdir(path):
        return bool(parts_of(path))
    from rlbuf.recsys.reading.names import is_header_of_a_log  # which imports polars

    source = SpecSource({"data": {"map": read_names(names)}}, "", Path())
    with contextlib.suppress(InputError):  # which whoever reads the file reports
        source.override(assignments)
    data = source.get("data")
    return isinstance(data, dict) and is_table_of_steps(data, path, is_header_of_a_log)


def _check_about_data(path: Path, assignments: Sequence[str]) -> None:
    if others := [text for text in assignments if not is_about_data(text)]:
        raise InputError(f"--set {others[0]} does not say how to read {path}. Leave it out.")


@contextlib.contextmanager
def steps_in(
    path: Path, assignments: Sequence[str], names: Sequence[str]
) -> Iterator[tuple[Path | StandIn, Names]]:
    """Any file of steps as an .npz, with the map to read it by."""
    _check_about_data(path, assignments)
    mapped = [f"data.map.{role}={json.dumps(own)}" for role, own in read_names(names).items()]
    file = file_with(path, [*assignments, *mapped])[0]
    with reading(file_in(path)), as_npz(file, needs_obs=False) as found:
        yield found


def read_names(options: Sequence[str]) -> dict[str, Any]:
    """obs=speed,angle,action=torque gives obs two names, and null says that there is none."""
    found: dict[str, list[str]] = {}
    for option in options:
        role = ""
        for part in option.split(","):
            head, name = re.findall(r"(?s)^(?:\s*([\w.]+)\s*=(?!=))?\s*(.*?)\s*$", part)[0]
            role = head or role
            if not (role and name):
                raise InputError("--map takes ROLE=ARRAY, as in --map obs=pixels.")
            found[role] = [name] if head else [*found[role], name]
    names: dict[str, Any] = {role: own if own[1:] else own[0] for role, own in found.items()}
    for role in found.keys() & {"reward", "reward.formula"}:  # whose commas part no names
        text = ",".join(found[role])
        inner = re.fullmatch(r"""{\s*formula:\s*(["']?)(.*?)\1\s*}""", text)
        names[role] = {"formula": inner[2]} if inner else text
    words = {"null": None, "true": True, "false": False}
    return {role: words.get(str(own), own) for role, own in names.items()}


def _bounds(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        low, high = map(float, text.split(","))
        if low <= high:
            return low, high
    raise InputError(f"--bounds takes LOW,HIGH, as in --bounds=-1,1, not {text!r}.")


def of_steps(
    path: Path, changes: Sequence[str], names: Sequence[str], bounds: str | None, plot: Path | None
) -> Report:
    """Of a whole run, the checkpoint and the other seats' findings too."""
    with steps_in(path, changes, names) as (file, roles):
        if plot is not None:
            from rlbuf.training.export import plots

            plots.claim(plot, "plot")
        summary = summarize(file, roles, _bounds(bounds))
        summary["path"] = str(path / BUFFER if os.path.isfile(path / BUFFER) else path)
        if plot is not None:
            plots.buffer_report(summary, excerpts.sample(file, roles), plot)
    report: Report = dict(summary)
    for other in sorted(path.glob("buffer-seat*.npz")):
        with reading(other):
            found = summarize(other, {}, _bounds(bounds))["findings"]
        report["findings"] += [f | {"message": f"{other.name}: {f['message']}"} for f in found]
    if os.path.isdir(path / LATEST):
        report |= {"kind": "run", "checkpoint": of_checkpoint(path)}
        report["findings"] += report["checkpoint"]["findings"]
    return report


def of_episode(path: Path, changes: Sequence[str], names: Sequence[str], number: int) -> Report:
    with steps_in(path, changes, names) as (file, roles):
        steps = excerpts.episode(file, roles, number)
    total, length = float(steps["reward"].sum(dtype=float)), len(steps["row"])
    facts = {"kind": "episode", "episode": number, "return": total, "length": length}
    return facts | {"steps": {name: column.tolist() for name, column in steps.items()}}


def of_other(path: Path, assignments: Sequence[str]) -> Report:
    """What holds no steps is a checkpoint, or else a log."""
    if any(os.path.isfile(path / name / "manifest.json") for name in ("", LATEST)):
        return of_checkpoint(path)
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder with no buffer.npz and no checkpoint in it.")
    from rlbuf.recsys.logs.summary import summary_of  # which imports polars

    _check_about_data(path, assignments)
    with Display():
        return summary_of(path, assignments)


def of_checkpoint(path: Path) -> Report:
    """Every file's checksum is verified. Nothing is imported."""
    checkpoint = Checkpoint.best_of(path)
    latest = Checkpoint(path) if (path / LATEST).exists() else checkpoint  # of a whole run
    weights, manifest, source = checkpoint.weights(), checkpoint.manifest, checkpoint.source()
    data = source.get("data", "path") or source.get("data", "kind")
    return {
        "kind": "checkpoint",
        "path": str(checkpoint.folder),
        **{key: manifest.get(key) for key in ("format", "rlbuf", "step", "updates", "eval")},
        **{key: latest.manifest[key] for key in ("changes", "imported")},
        "agent": source.get("agent", "kind"),
        "trained_on": data or source.get("env", "id"),
        "imports": source.get("env", "import") or [],
        "resumable": latest.manifest["state"] is not None and latest.folder.name != BEST,
        "bytes": sum(
            f.stat().st_size for f in {*checkpoint.verified_files(), *latest.verified_files()}
        ),
        "weights": {name: list(array.shape) for name, array in sorted(weights.items())},
        "findings": findings_of(latest) if latest.folder.name == LATEST else [],
    }
